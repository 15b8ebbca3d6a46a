"""An inspection in words. Everything is plain text, so no name is ever read as markup."""

import math
import textwrap
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from cpmamba.conditioning.jumps import shows_jumps
from cpmamba.inspection.gaps import Places
from cpmamba.inspection.spreads import Span
from cpmamba.inspection.stored import Variable
from cpmamba.io.axes import STANDARD
from cpmamba.report.content import printable

if TYPE_CHECKING:
    from cpmamba.inspection.result import Coverage, Inspection

Row = tuple[str, str]

_WIDTH, _LABEL = 100, 16
_MOST_LISTED = 12  # variables, or runs of indices
_MOST_PLACES = 5
_RANDOM_PHASE = 90  # degrees RMS; uniform steps have 104


def as_text(found: "Inspection") -> str:
    lines = [title(found)]
    for heading, rows in sections(found).items():
        lines += ["", heading, *map(_line, rows)]
    lines += ["", "Verdict", textwrap.indent(textwrap.fill(verdict(found), _WIDTH - 2), "  ")]
    if found.next_command:
        lines += ["", "Next", f"  {printable(found.next_command)}"]
    return "\n".join(lines)


def listing(path: object, variables: Sequence[Variable]) -> str:
    """List a file that could not be opened as CSI."""
    return "\n".join([printable(str(path)), *map(_line, _holdings(variables, 100))])


def title(found: "Inspection") -> str:
    return "CSI in memory" if found.path is None else printable(found.path)


def sections(found: "Inspection") -> dict[str, list[Row]]:
    parts = {"Data": _data, "Channel": _channel, "Faults": _faults}
    return {name: rows for name, part in parts.items() if (rows := list(part(found)))}


def verdict(found: "Inspection") -> str:
    own, level = found.verdict, f"{found.verdict.level_db:g} dB"
    if own.kind == "empty":
        return "Nothing to predict: every value that was read is zero, NaN or masked."
    if own.kind == "too short":
        return (
            "Too little to predict from: a sample needs 2 frames and 8 values. "
            "Check which axis is time."
        )
    if own.kind == "noise":
        return (
            "Not predictable: this is noise, or changes too fast to tell from it. If it should be "
            "a channel, check the axes, and the type and byte order of raw I/Q."
        )

    def ahead(frames: int) -> str:
        interval = found.grid.interval_s
        return _count(frames, "frame") + (f" ({_si(frames * interval, 's')})" if interval else "")

    known = [step for step, value in enumerate(own.nmse_db, 1) if not math.isnan(value)]
    step = own.frames or known[0]
    error = f"{own.nmse_db[step - 1]:.1f} dB"
    if own.frames:
        how_far = f"{'at least' if step == known[-1] else 'up to'} {ahead(step)} ahead"
        said = f"spectral keeps the NMSE under {level} for {how_far}, where it is {error}."
    else:
        said = f"spectral does not reach an NMSE of {level}: {ahead(step)} ahead it has {error}."
    opening = {
        "predictable": "Predictable:",
        "static": f"Static: it hardly changes over {ahead(found.coverage.window_frames)}.",
        "too fast": "Too fast to predict:",
        "too noisy": "Too noisy to predict:",
    }
    said = f"{opening[own.kind]} {said}"
    if not own.measured:
        return f"{said} This is what spectral expects: there are too few frames to hold any back."
    reach = f"under {level} for {ahead(own.hold_frames)}" if own.hold_frames else ""
    return (
        f"{said} Without prediction (hold) it is {own.hold_nmse_db[step - 1]:.1f} dB there, and "
        f"{reach or f'over {level} from the start'}. Measured on the last "
        f"{_count(len(own.nmse_db), 'frame')} of each window, from the {own.history_frames} before"
        + (", aligned to each target's jumps" if own.aligned else "")
        + ("." if found.noise_free else ", without the targets' noise.")
    )


def _data(found: "Inspection") -> Iterator[Row]:
    if stored := found.stored:
        yield from _holdings(stored.variables, _MOST_LISTED)
        yield "Stored axes", f"{stored.variable}: {_axes(stored.axes, stored.lengths)}"
    elif found.path:
        yield "Holds", f"{_count(found.shape[1], 'frame')} of Wi-Fi packets"
    if found.layout:
        yield "Layout", str(found.layout)
    yield "Read as", _axes(STANDARD, found.shape)
    if shape := found.target_shape:
        offset = found.subcarrier_offset
        yield "Target band", f"{_axes(STANDARD, shape)}, {offset:+,} subcarriers away"
    grid = found.grid
    steps = {
        "carrier": (grid.carrier_hz, "Hz", "--carrier-hz"),
        "spacing": (grid.spacing_hz, "Hz", "--spacing-hz"),
        "interval": (grid.interval_s, "s", "--interval-s"),
    }
    parts = [
        f"{name} {_si(value, unit, 4) if value else f'unknown ({option})'}"
        for name, (value, unit, option) in steps.items()
    ]
    if grid.array:
        parts.append("array {} x {} x {}".format(*grid.array))
    if grid.user_antennas > 1:
        parts.append(f"{grid.user_antennas} user antennas")
    yield "Grid", ", ".join(parts)
    if found.facts:
        yield "Per sample", ", ".join(found.facts)
    read, total = found.coverage.frames_read, math.prod(found.shape[:2])
    searched = f"{'all' if read == total else f'{read:,} of'} {total:,} frames for zeros and NaN"
    yield "Examined", f"{_windows(found.coverage)}, and {searched}{_cut(found, found.coverage)}"
    if (across := found.antenna_coverage) != found.coverage:
        yield "For antennas", _windows(across) + _cut(found, across)


def _windows(coverage: "Coverage") -> str:
    return f"{_count(coverage.windows, 'window')} of {_count(coverage.window_frames, 'frame')}"


def _cut(found: "Inspection", coverage: "Coverage") -> str:
    read = range(coverage.antennas), range(*coverage.subcarriers)
    parts = zip(("antennas", "subcarriers"), read, found.shape[2:], strict=True)
    cuts = [f"{name} {indices(own)}" for name, own, length in parts if len(own) < length]
    return f"; {' and '.join(cuts)} only" if cuts else ""


def _channel(found: "Inspection") -> Iterator[Row]:
    if found.snr_db is None:
        return
    yield "SNR", _span(found.snr_db, _snr)
    doppler, delay, windows = found.doppler, found.delay, found.coverage.windows
    for label, per_frame, hz, kmh in (
        ("Doppler spread", doppler.spread, doppler.spread_hz, doppler.spread_kmh),
        ("Doppler shift", doppler.shift, doppler.shift_hz, doppler.shift_kmh),
    ):
        if per_frame and hz:
            speed = f" = {kmh.median:.3g} km/h" if kmh else ""
            yield label, _span(hz, lambda value: _si(value, "Hz"), speed)
        elif per_frame:
            yield label, _span(per_frame, "{:.2g}".format, " cycles per frame")
        elif doppler.spread:
            yield label, "unknown, as the phase jumps at every frame"
    if doppler.aliasing_in_windows:
        yield (
            "Aliasing",
            f"the Doppler spectrum nears or passes half the sounding rate in "
            f"{doppler.aliasing_in_windows} of {_count(windows, 'window')}, so it may be wider "
            "than shown; sound more often",
        )
    if delay.spread_s:
        yield "Delay spread", _span(delay.spread_s, lambda value: _si(value, "s"))
    elif delay.spread:
        yield "Delay spread", _span(delay.spread, "{:.2g}".format, " cycles per subcarrier")
    if not shows_jumps((found.coverage.window_frames, *found.shape[2:])):
        yield "Phase", "too little data to tell jumps from motion"
    elif found.coherent:
        rare = found.jumps.keys() - {"gain"}
        yield "Phase", "coherent in most windows" if rare else "coherent"
    else:
        yield "Phase", "not coherent; predict removes these jumps, but cannot know the future's"
    for kind, jump in found.jumps.items():
        size = f"{jump.rms:.3g} {jump.unit} RMS from frame to frame, at most {jump.largest:.3g}"
        if kind == "phase" and jump.rms > _RANDOM_PHASE:
            size = "unrelated from frame to frame"
        yield (
            f"{kind.capitalize()} jumps",
            f"{size}, in {jump.windows} of {_count(windows, 'window')}",
        )


def _faults(found: "Inspection") -> Iterator[Row]:
    blanks, antennas = found.blanks, found.antennas
    dropped = [
        f"{places.count:,} all {what}: {_places(places, found)}"
        for places, what in ((blanks.zero_frames, "zero"), (blanks.nan_frames, "NaN"))
        if places.count
    ]
    yield from _labelled("Dropped frames", dropped or ["none as zeros or NaN"])
    if blanks.stray.count:
        yield (
            "NaN or infinity",
            f"{_count(blanks.stray.count, 'stray value')}, which other commands refuse unless a "
            f"mask leaves them out: {_places(blanks.stray, found)}",
        )
    yield from _labelled("Timestamps", list(_clock(found)))
    capture = ["it ends within a packet"] * found.cut_short
    if found.packets_left_out:
        capture.append(f"{_count(found.packets_left_out, 'packet')} of other links were left out")
    yield from _labelled("Capture", capture)
    if not found.coverage.windows:
        return

    odd = []
    if antennas.dead:
        total, where = found.antenna_coverage.windows, antennas.dead_in_windows
        odd.append(
            f"dead: {indices(antennas.dead)}" + f", in {where} of {total} windows" * (where < total)
        )
    if antennas.noise_only:
        odd.append(f"noise alone: {indices(antennas.noise_only)}")
    if levels := antennas.weak_db.values():
        below = " to ".join(dict.fromkeys(f"{-pick(levels):.0f}" for pick in (max, min)))
        odd.append(f"{below} dB below the strongest: {indices(list(antennas.weak_db))}")
    if groups := antennas.duplicates:
        odd.append(f"equal up to a factor: {_some([indices(group) for group in groups], '; ')}")
    yield from _labelled("Antennas", odd or ["none dead, duplicated or much weaker"])
    nulls, bursts = found.null_subcarriers, found.bursts
    yield "Subcarriers", f"{len(nulls):,} null: {indices(nulls)}" if nulls else "none null"
    found_bursts = f"{_count(bursts.count, 'burst')}: {_places(bursts, found)}"
    yield "Interference", found_bursts if bursts.count else "no bursts"
    yield from _labelled("Sounding", list(_sounding(found)))


def _clock(found: "Inspection") -> Iterator[str]:
    if (times := found.timestamps) is None:
        return
    if times.interval_s is None or times.jitter_s is None:
        yield "they never advance, which other commands refuse"
        return
    share = round(times.jitter_s / times.interval_s, 3)
    jitter = f"jitter {_si(times.jitter_s, 's')} RMS ({share:.1%})" if share else "no jitter"
    checked = f", among {times.checked:,}" * (times.checked < math.prod(found.shape[:2]))
    gapless = ", no gaps" * (not times.gaps.count)
    yield f"every {_si(times.interval_s, 's', 4)}, {jitter}{gapless}{checked}"
    if times.gaps.count:
        pauses = f", and {_count(times.pauses, 'long pause')}" * bool(times.pauses)
        yield (
            f"{_count(times.lost_frames, 'frame')} lost{pauses}; the longest step is "
            f"{_si(times.longest_step_s, 's')}; gaps before {_places(times.gaps, found)}"
        )
    if times.repeats:
        yield f"{_count(times.repeats, 'frame')} on the same tick as the one before"


def _sounding(found: "Inspection") -> Iterator[str]:
    if (own := found.sounding) is None:
        return
    parts = [f"{own.share:.1%} of the values, by {'the mask' if own.from_mask else 'the blanks'}"]
    parts += [f"comb {own.comb}"] * bool(own.comb)
    parts += ["frequency hopping"] * own.hopping + ["antenna switching"] * own.antenna_switching
    parts += [f"nothing in {_count(own.empty_frames, 'frame')} of a window"] * bool(
        own.empty_frames
    )
    if own.period != 1:
        parts.append(f"repeats every {own.period} frames" if own.period else "does not repeat")
    yield ", ".join(parts)
    if own.unsounded_antennas:
        yield f"never sounded: antennas {indices(own.unsounded_antennas)}"
    if own.unsounded_subcarriers:
        yield f"never sounded: subcarriers {indices(own.unsounded_subcarriers)}"


def indices(values: Sequence[int]) -> str:
    """Shorten rising indices, as in 0-3, 7, 10-20 step 2."""
    runs, start = [], 0
    while start < len(values):
        stop = start + 1
        step = values[stop] - values[start] if stop < len(values) else 0
        while stop < len(values) and values[stop] - values[stop - 1] == step:
            stop += 1
        if stop - start < (3 if step == 1 else 5):
            runs.append(str(values[start]))
            start += 1
        else:
            runs.append(f"{values[start]}-{values[stop - 1]}" + f" step {step}" * (step > 1))
            start = stop
    return _some(runs, ", ")


def _places(places: Places, found: "Inspection") -> str:
    skipped = int(found.shape[0] == 1)  # a lone sample needs no number
    names = ("sample", "frame", "antenna", "subcarrier")[skipped:]
    shown = [
        " ".join(f"{name} {index}" for name, index in zip(names, place[skipped:], strict=False))
        for place in places.first[:_MOST_PLACES]
    ]
    return ", ".join(shown) + f" and {places.count - len(shown):,} more" * (
        places.count > len(shown)
    )


def _holdings(variables: Sequence[Variable], most: int) -> Iterator[Row]:
    largest = sorted(variables, key=lambda own: -math.prod(own.shape))[:most]
    lines = [f"{own.name}: {own.type} {own.shape or ''}" for own in largest]
    more = [f"and {len(variables) - most:,} smaller arrays"] * (len(variables) > most)
    return _labelled("Holds", lines + more)


def _labelled(label: str, texts: Sequence[str]) -> Iterator[Row]:
    return ((label * (index == 0), own) for index, own in enumerate(texts))


def _line(row: Row) -> str:
    first, later = f"  {row[0]:{_LABEL}}", " " * (_LABEL + 4)
    return textwrap.fill(
        printable(row[1]),
        _WIDTH,
        initial_indent=first,
        subsequent_indent=later,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _axes(names: Sequence[str], lengths: Sequence[int]) -> str:
    return " x ".join(f"{name} {length:,}" for name, length in zip(names, lengths, strict=True))


def _span(span: Span, show: Callable[[float], str], suffix: str = "") -> str:
    low, high = show(span.low), show(span.high)
    return show(span.median) + suffix + f"; most windows {low} to {high}" * (low != high)


def _snr(level_db: float) -> str:
    return "noise-free" if level_db == math.inf else f"{level_db:.1f} dB"


def _some(texts: Sequence[str], between: str) -> str:
    return between.join([*texts[:_MOST_LISTED], *["..."] * (len(texts) > _MOST_LISTED)])


def _count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _si(value: float, unit: str, digits: int = 3) -> str:
    """Write seconds with the prefixes below 1, and hertz with those above."""
    prefixes = {0: "", -1: "m", -2: "u", -3: "n"} if unit == "s" else dict(enumerate(" kMG"))
    value = float(f"{value:.{digits}g}")
    power = math.floor(math.log10(abs(value)) / 3) if value else 0
    power = min(max(power, min(prefixes)), max(prefixes))
    return f"{round(value / 1000**power, digits):g} {prefixes[power].strip()}{unit}"
