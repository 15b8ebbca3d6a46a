"""What real receivers and sounding signals do to CSI, applied to clean data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from cpmamba.csi import CSI, BandView, Grid, as_csi
from cpmamba.settings import Settings, check_seed, unknown_name
from cpmamba.timeline import on_even_clock

_LINES, _FRAMES, _BURST = range(1 << 20, 3 + (1 << 20))  # keep these draws apart from all others


class Impairments(Settings):
    """The defaults change nothing. A "share" of frames is each frame's chance."""

    random_phase: bool = False  # a new, uniform phase in every frame
    phase_jitter_deg: NonNegativeFloat = 0  # RMS, new in every frame
    timing_error_s: NonNegativeFloat = 0  # uniform within plus and minus this, new in every frame
    frequency_offset_hz: NonNegativeFloat = 0  # the same, but one for each sample
    gain_jitter_db: float = Field(default=0, ge=0, le=30)  # RMS, new in every frame
    gain_steps: float = Field(default=0, ge=0, le=1)  # the share of frames that take a new gain
    gain_step_db: float = Field(default=3, ge=0, le=60)  # which lies within plus and minus this
    dropped_frames: float = Field(default=0, ge=0, lt=1)  # their share; they hold zeros
    null_subcarriers: NonNegativeInt = 0  # these too, and they are the same in every sample
    dead_antennas: NonNegativeInt = 0  # likewise
    bursts: float = Field(default=0, ge=0, le=1)  # the share of frames with interference
    burst_db: float = Field(default=10, ge=-60, le=60)  # its power, over the frame's own
    burst_width: float = Field(default=0.25, gt=0, le=1)  # the share of the band that it covers
    comb: PositiveInt = 1  # one subcarrier in so many is sounded
    hops: PositiveInt = 1  # parts of the band, which are sounded in turn
    antenna_groups: PositiveInt = 1  # likewise, parts of the antenna axis

    @classmethod
    def parse(cls, wanted: "Impairments | Mapping[str, Any] | str") -> Self:
        """Take fields, or text of presets and fields such as "jumps,comb=2". The last one wins."""
        if isinstance(wanted, Impairments | Mapping):
            return cls(**dict(wanted))
        if not isinstance(wanted, str):
            raise ValueError(f"impairments must be text, a dict or Impairments, not {wanted!r}")
        fields: dict[str, Any] = {}
        for part in filter(None, map(str.strip, wanted.split(","))):
            name, equals, value = map(str.strip, part.partition("="))
            if equals:
                fields[name.replace("-", "_")] = value
            elif name in PRESETS:
                fields |= PRESETS[name].changes
            else:
                raise unknown_name("impairment", name, [*PRESETS, "FIELD=VALUE"])
        return cls(**fields)

    @property
    def changes(self) -> dict[str, Any]:
        """The fields that differ from their defaults."""
        return self.model_dump(exclude_defaults=True)

    def __str__(self) -> str:
        """Return text that `parse` reads."""
        return ",".join(f"{name}={value}" for name, value in self.changes.items())

    @property
    def turns_phase(self) -> bool:
        """Whether a frame's phase or slope is no longer the channel's own."""
        sizes = (self.phase_jitter_deg, self.timing_error_s, self.frequency_offset_hz)
        return self.random_phase or any(sizes)

    def check(self, shape: tuple[int, ...], grid: Grid) -> None:
        """Refuse data that is too small for these, or whose grid lacks a step that they need."""
        for name, step in {
            "timing_error_s": "spacing_hz",
            "frequency_offset_hz": "interval_s",
        }.items():
            if getattr(self, name) and getattr(grid, step) is None:
                raise ValueError(f"{name} needs the data's {step}, which is unknown")
        needs = {
            "antennas": (shape[2], (self.dead_antennas + 1) * self.antenna_groups),
            "subcarriers": (shape[3], (self.null_subcarriers + 1) * self.comb * self.hops),
        }
        for axis, (held, needed) in needs.items():
            if held < needed:
                raise ValueError(f"{self} needs at least {needed} {axis}, but the data has {held}")

    def live(self, shape: tuple[int, ...], seed: int) -> np.ndarray:
        """Mark what is neither dead nor null, as [antenna, subcarrier]."""
        random = np.random.default_rng([seed, _LINES])
        antennas = random.permutation(shape[2]) >= self.dead_antennas
        return antennas[:, None] & (random.permutation(shape[3]) >= self.null_subcarriers)


PRESETS = {
    "phase-jitter": Impairments(phase_jitter_deg=10),
    "random-phase": Impairments(random_phase=True),
    "jumps": Impairments(random_phase=True, timing_error_s=50e-9),
    "gain": Impairments(gain_jitter_db=0.5, gain_steps=0.1),
    "frequency-offset": Impairments(frequency_offset_hz=200),
    "drops": Impairments(dropped_frames=0.125),
    "nulls": Impairments(null_subcarriers=4, dead_antennas=2),
    "bursts": Impairments(bursts=0.1),
    "comb": Impairments(comb=2),
    "hopping": Impairments(hops=4),
    "switching": Impairments(antenna_groups=2),
    "capture": Impairments(
        random_phase=True,
        timing_error_s=50e-9,
        gain_jitter_db=0.3,
        gain_steps=0.05,
        dropped_frames=0.05,
        null_subcarriers=4,
        bursts=0.02,
    ),
}


def impair(
    data: Any,
    impairments: Impairments | Mapping[str, Any] | str,
    seed: int = 0,
    first_sample: int | np.ndarray = 0,
) -> CSI:
    """Return the data as a real receiver would give it. Values are made when they are read.

    A sample's draws depend on the seed and its number alone. Numbers count on from
    `first_sample`, unless that is an array of them all. A target band gets the same phase,
    timing and gain, and nothing else.
    """
    data, wanted = as_csi(data), Impairments.parse(impairments)
    if not wanted.changes:
        return data
    data, seed = on_even_clock(data), check_seed(seed)
    wanted.check(data.shape, data.grid)
    numbers = first_sample if np.ndim(first_sample) else first_sample + np.arange(len(data))
    receiver = _Receiver(data, wanted, seed, np.asarray(numbers))
    observed, target, mask = data.observed, data.target, data.mask
    if wanted.comb * wanted.hops * wanted.antenna_groups > 1:
        mask = _Changed(np.broadcast_to(True, data.shape) if mask is None else mask, receiver.sound)
    record = [*data.origin.get("impairments", []), {**wanted.changes, "seed": seed}]
    return replace(
        data,
        observed=_Changed(observed, receiver.receive),
        target=None if target is None else _Changed(target, receiver.receive_target),
        mask=mask,
        origin={**data.origin, "impairments": record},
    )


@dataclass(frozen=True, eq=False)
class _Changed(BandView):
    """A band that passes through `change(values, sample, frames)`; frames count back from 0."""

    change: Callable[[np.ndarray, int, np.ndarray], np.ndarray]

    def __getitem__(self, index: tuple[np.ndarray, slice], /) -> np.ndarray:
        values = np.array(self.band[index])
        frames = np.array(range(-self.shape[1], 0)[index[1]], int)
        for row, sample in zip(values, index[0], strict=True):
            row[:] = self.change(row, int(sample), frames)
        return values


class _Draws(NamedTuple):
    """What happens to one sample, frame by frame."""

    factor: np.ndarray  # complex gain at the observed band's middle
    slope: np.ndarray  # radians per subcarrier
    kept: np.ndarray
    burst: np.ndarray
    turn: np.ndarray  # the frame's place in the sounding pattern


class _Receiver:
    """Its methods change one sample's [time, antenna, subcarrier]."""

    def __init__(self, data: CSI, wanted: Impairments, seed: int, numbers: np.ndarray) -> None:
        self._data, self._wanted, self._seed, self._numbers = data, wanted, seed, numbers
        self._live = wanted.live(data.shape, seed)
        self._draws = lru_cache(8)(self._draw)  # a long recording is read in many pieces

    def receive(self, values: np.ndarray, sample: int, frames: np.ndarray) -> np.ndarray:
        draws = self._draws(sample)
        values = self._jump(values, sample, frames, 0)
        for row in np.flatnonzero(draws.burst[frames]):
            self._interfere(values[row], [self._numbers[sample], -frames[row]])
        seen = self.sound(self._live & draws.kept[frames, None, None], sample, frames)
        return np.where(seen, values, 0)

    def receive_target(self, values: np.ndarray, sample: int, frames: np.ndarray) -> np.ndarray:
        return self._jump(values, sample, frames, self._data.subcarrier_offset)

    def sound(self, mask: np.ndarray, sample: int, frames: np.ndarray) -> np.ndarray:
        wanted, (_, antennas, subcarriers) = self._wanted, mask.shape
        hop, group = np.divmod(self._draws(sample).turn[frames, None, None], wanted.antenna_groups)
        antenna, subcarrier = np.arange(antennas)[:, None], np.arange(subcarriers)
        tones = (subcarrier * wanted.hops // subcarriers == hop) & (subcarrier % wanted.comb == 0)
        return mask & tones & (antenna * wanted.antenna_groups // antennas == group)

    def _jump(self, values: np.ndarray, sample: int, frames: np.ndarray, offset: int) -> np.ndarray:
        draws = self._draws(sample)
        position = offset + np.arange(values.shape[2]) - (self._data.shape[3] - 1) / 2
        factor = draws.factor[frames, None] * np.exp(1j * draws.slope[frames, None] * position)
        return values * factor[:, None].astype(values.dtype)

    def _interfere(self, frame: np.ndarray, key: list[int]) -> None:
        if not (held := np.isfinite(frame) & (frame != 0)).any():
            return
        random = np.random.default_rng([self._seed, _BURST, *key])
        width = max(1, round(self._wanted.burst_width * frame.shape[1]))
        start = random.integers(frame.shape[1] - width + 1)
        power = np.mean(np.abs(frame[held]).astype(float) ** 2) * 10 ** (self._wanted.burst_db / 10)
        noise = random.normal(0, np.sqrt(power / 2), (len(frame), 2 * width)).view(complex)
        frame[:, start : start + width] += noise * held[:, start : start + width]

    def _draw(self, sample: int) -> _Draws:
        """Every draw is always made, so that one impairment never changes another."""
        wanted, grid, total = self._wanted, self._data.grid, self._data.shape[1]
        random = np.random.default_rng([self._seed, _FRAMES, self._numbers[sample]])
        phase, timing, level = random.uniform(-1, 1, (3, total))
        step, drop, burst = random.random((3, total))
        phase_jitter, gain_jitter = random.normal(size=(2, total))
        cycles = random.uniform(-1, 1) * wanted.frequency_offset_hz * (grid.interval_s or 0)
        frame, turns = np.arange(total), wanted.hops * wanted.antenna_groups

        phase = np.pi * (wanted.random_phase * phase + 2 * cycles * (frame - frame[-1]))
        phase += np.radians(wanted.phase_jitter_deg) * phase_jitter
        # The last frame keeps the channel's own level, so that a clean future goes on from it.
        level = level[np.maximum.accumulate(frame * (step < wanted.gain_steps))]
        gain_db = wanted.gain_step_db * (level - level[-1]) + wanted.gain_jitter_db * gain_jitter
        return _Draws(
            factor=10 ** (gain_db / 20) * np.exp(1j * phase),
            slope=-2 * np.pi * timing * wanted.timing_error_s * (grid.spacing_hz or 0),
            kept=(drop >= wanted.dropped_frames) | (drop == drop.max()),
            burst=burst < wanted.bursts,
            turn=(frame + random.integers(turns)) % turns,
        )
