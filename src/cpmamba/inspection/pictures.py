"""An inspection as a figure, and as a page."""

import os
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from cpmamba.csi import Grid
from cpmamba.inspection import text
from cpmamba.inspection.window import Signal
from cpmamba.io import atomic_output, check_output
from cpmamba.missing import fill_missing
from cpmamba.report import Chart, Report, Section, Table
from cpmamba.report.page import to_html

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from cpmamba.inspection.result import Inspection

SUFFIXES = (".png", ".pdf", ".html")
_RANGE_DB = 40
_SPECTRUM_ANTENNAS = 8
_MISSING = "#7fbf7f"  # in none of the colour maps


def check_picture(path: str | os.PathLike[str], overwrite: bool) -> None:
    """Refuse a path that `save` would refuse."""
    if Path(path).suffix.lower() not in SUFFIXES or Path(path).expanduser().is_dir():
        raise ValueError(f"cannot write {path}: it must be a file in {', '.join(SUFFIXES)}")
    check_output(path, overwrite)


def save(found: "Inspection", path: str | os.PathLike[str], overwrite: bool) -> None:
    check_picture(path, overwrite)
    figure, kind = draw(found), Path(path).suffix.lower()[1:]
    picture = BytesIO()
    figure.savefig(picture, format="pdf" if kind == "pdf" else "png", dpi=130)
    content = picture.getvalue()
    if kind == "html":
        content = to_html(_report(found, figure), {"channel": content}).encode()
    with atomic_output(path, overwrite) as draft:
        draft.write_bytes(content)


def draw(found: "Inspection") -> "Figure":
    from matplotlib.figure import Figure  # slow to import, and most inspections draw nothing

    if (signal := found._shown) is None:
        raise ValueError("there is nothing to draw: every value read is zero, NaN or masked")
    figure = Figure(figsize=(13, 7), layout="constrained")
    top, (spectrum, power, error) = figure.subplots(2, 3)
    _draw_window(list(top), signal, found.coverage.subcarriers[0])
    _draw_spectrum(spectrum, signal, found.grid)
    _draw_antennas(power, found)
    _draw_error(error, found)
    return figure


def _report(found: "Inspection", figure: "Figure") -> Report:
    sections = [Section("Pictures", [Chart("channel", "", figure)])]
    for title, rows in text.sections(found).items():
        sections.append(Section(title, [Table(title.lower(), "", ["", ""], rows)]))
    if found.next_command:
        sections.append(Section("Next", [found.next_command]))
    return Report(text.title(found), text.verdict(found), sections)


def _draw_window(panels: list["Axes"], signal: Signal, first: int) -> None:
    """Draw the strongest antenna over time and frequency."""
    window = signal.window
    antenna = signal.antennas[int(signal.values.abs().square().sum((0, 2)).argmax())]
    raw, conditioned = (
        np.ma.array(values[:, antenna].numpy(), mask=~seen[:, antenna].numpy())
        for values, seen in ((window.raw, window.observed), (window.conditioned, window.kept))
    )
    level = 20 * np.ma.log10((abs(raw) / abs(raw).max()).clip(1e-6))
    frames = window.stored[window.stored >= 0]
    place = f"sample {window.sample}, frames {frames[0]}-{frames[-1]}, antenna {antenna}"
    panels[0].figure.suptitle(f"One window: {place}. Missing values are green.")
    outcome = "" if window.jumps.any() else " (no jumps to remove)"
    phase = {"cmap": "twilight", "vmin": -180, "vmax": 180}
    magnitude = {"cmap": "magma", "vmin": max(min(level.min(), -3), -_RANGE_DB), "vmax": 0}
    images = [
        ("Magnitude", level, "dB", magnitude),
        ("Phase as stored", np.angle(raw, deg=True), "degrees", phase),
        (f"Phase after conditioning{outcome}", np.angle(conditioned, deg=True), "degrees", phase),
    ]
    extent = (-0.5, len(raw) - 0.5, first - 0.5, first + raw.shape[1] - 0.5)
    for axes, (title, values, unit, style) in zip(panels, images, strict=True):
        image = axes.imshow(
            values.T, origin="lower", aspect="auto", extent=extent, interpolation="nearest", **style
        )
        axes.set(xlabel="Frame of the window", ylabel="Subcarrier", facecolor=_MISSING)
        axes.set_title(title, fontsize="medium")
        axes.locator_params(integer=True)
        axes.figure.colorbar(image, ax=axes, label=unit)


def _draw_spectrum(axes: "Axes", signal: Signal, grid: Grid) -> None:
    """Draw the periodogram of the conditioned window, around the delays that hold its power."""
    some = slice(None, None, -(-len(signal.antennas) // _SPECTRUM_ANTENNAS))
    values = fill_missing(signal.values[None, :, some], signal.kept[None, :, some])[0].numpy()
    frames, _, width = values.shape
    values = values * np.hanning(frames + 2)[1:-1, None, None] * np.hanning(width + 2)[1:-1]
    rows, columns = 128, max(256, 2 * width)
    by_delay = np.fft.ifft(values.astype(np.complex64), columns, 2).transpose(1, 0, 2)
    power = np.fft.fftshift(sum(abs(np.fft.fft(own, rows, 0)) ** 2 for own in by_delay), 0)
    # Delays wrap around, so they are counted from a little before the strongest.
    peak = (int(power.max(0).argmax()) + columns // 2) % columns - columns // 2
    bins = peak - columns // 4 + np.arange(columns)
    level = 10 * np.log10(power[:, bins % columns] / power.max() + 1e-12)
    strong = bins[level.max(0) > max(-_RANGE_DB, np.median(level) + 10)]
    low, high = (strong[0], strong[-1]) if len(strong) else (bins[0], bins[-1])
    margin = max(high - low, 8 * columns / width) / 2

    ns, hz = grid.spacing_hz and 1e9 / grid.spacing_hz, grid.interval_s and 1 / grid.interval_s
    across, up = (ns or 1) / columns, (hz or 1) / rows
    left, right = (bins[0] - 0.5) * across, (bins[-1] + 0.5) * across
    extent = (left, right, (-rows - 1) / 2 * up, (rows - 1) / 2 * up)
    image = axes.imshow(
        level, "magma", origin="lower", aspect="auto", extent=extent, vmin=-_RANGE_DB, vmax=0
    )
    axes.set(
        xlim=(max(left, (low - margin) * across), min(right, (high + margin) * across)),
        xlabel=f"Delay ({'ns' if ns else 'cycles per subcarrier'})",
        ylabel=f"Doppler ({'Hz' if hz else 'cycles per frame'})",
    )
    axes.set_title("Delay-Doppler spectrum, conditioned", fontsize="medium")
    axes.figure.colorbar(image, ax=axes, label="dB")


def _draw_antennas(axes: "Axes", found: "Inspection") -> None:
    own = found.antennas
    level = np.maximum(own.power_db, -_RANGE_DB + 1)
    kinds = {
        "dead": own.dead,
        "noise alone": own.noise_only,
        "weak": tuple(own.weak_db),
        "duplicated": [antenna for group in own.duplicates for antenna in group],
    }
    axes.bar(range(len(level)), level + _RANGE_DB, bottom=-_RANGE_DB)
    for label, antennas in kinds.items():
        if antennas:
            axes.bar(antennas, level[list(antennas)] + _RANGE_DB, bottom=-_RANGE_DB, label=label)
    if any(kinds.values()):
        axes.legend(loc="upper center", ncols=2, fontsize="small")
    axes.set(xlabel="Antenna", ylabel="dB from the strongest", ylim=(-_RANGE_DB, 9))
    axes.set_title("Mean power", fontsize="medium")
    axes.locator_params("x", integer=True)


def _draw_error(axes: "Axes", found: "Inspection") -> None:
    own = found.verdict
    for label, curve in (("spectral", own.nmse_db), ("no prediction (hold)", own.hold_nmse_db)):
        if curve:
            axes.plot(range(1, len(curve) + 1), curve, marker="o", markersize=3, label=label)
    axes.axhline(own.level_db, color="grey", linestyle="--", label=f"{own.level_db:g} dB")
    axes.set(xlabel="Frames ahead", ylabel=f"{'Aligned ' * own.aligned}NMSE (dB)")
    how = "on frames held back" if own.measured else "as spectral expects it"
    axes.set_title(f"Forecast error {how}", fontsize="medium")
    axes.locator_params("x", integer=True)
    axes.grid(True, alpha=0.3)
    axes.legend(fontsize="small")
