"""SNR, and the mean and RMS width of the Doppler and delay spectra."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from scipy.constants import speed_of_light

from cpmamba.conditioning.jumps import EVERY
from cpmamba.csi import Grid
from cpmamba.inspection.window import Signal
from cpmamba.missing import fill_missing
from cpmamba.models.spectral.beams import MIN_NOISE
from cpmamba.models.spectral.subspace import Subspace, find_subspace

_WIDE = 0.08  # cycles per step; the correlation of neighbours understates a wider spread
NEAR_ALIASING = 0.24  # RMS cycles per step; a spectrum that fills the whole range has 0.29
_LONGEST_STEP = 16  # between sounded frames or subcarriers


@dataclass(frozen=True)
class Span:
    """The median over windows, and their 10th and 90th percentiles."""

    median: float
    low: float
    high: float

    @classmethod
    def of(cls, values: Sequence[float], factor: float | None = 1.0) -> "Span | None":
        if not len(values) or factor is None:
            return None
        with np.errstate(invalid="ignore"):
            found = np.quantile(values, [0.5, 0.1, 0.9], method="inverted_cdf")
        return cls(*(factor * found).tolist())


@dataclass(frozen=True)
class Doppler:
    """`spread` (RMS) and `shift` (mean) are in cycles per frame, and `None` where unknown.

    Speeds are those along a path that give the same frequency.
    """

    spread: Span | None
    spread_hz: Span | None
    spread_kmh: Span | None
    shift: Span | None  # a phase that jumps at every frame hides it
    shift_hz: Span | None
    shift_kmh: Span | None
    aliasing_in_windows: int


@dataclass(frozen=True)
class Delay:
    spread: Span | None  # RMS, in cycles per subcarrier
    spread_s: Span | None


class Moments(NamedTuple):
    """Of a spectrum, in cycles per frame or subcarrier. Sounded values lie `step` apart."""

    mean: float
    spread: float
    step: int = 1


class Measured(NamedTuple):
    signal: Signal
    doppler: Moments | None
    delay: Moments | None

    @property
    def has_shift(self) -> bool:
        return self.signal.window.jumps[0] != EVERY

    @property
    def motion(self) -> float:
        """The RMS Doppler frequency, in cycles per frame."""
        mean, spread, _ = self.doppler or Moments(0, 0)
        return math.hypot(mean * self.has_shift, spread)


def measure(signal: Signal) -> Measured:
    @cache
    def space() -> Subspace:
        unit = signal.values[None] / signal.power**0.5
        filled = unit if signal.kept.all() else fill_missing(unit, signal.kept[None])
        return find_subspace(filled[0], max(signal.noise / signal.power, MIN_NOISE))

    def along(axis: int) -> Moments | None:
        found = _from_correlation(signal, axis)
        if found is None or found.spread * found.step < _WIDE:
            return found
        spectrum = space().delay if axis else space().doppler
        share, frequency = spectrum.share.double(), spectrum.frequency
        mean = float(share @ frequency)
        return Moments(mean, float(share @ (frequency - mean).square()) ** 0.5, found.step)

    return Measured(signal, along(0), along(2))


def snr_db(signals: list[Signal]) -> Span | None:
    ratios = [own.noise_ratio for own in signals]
    return Span.of([-10 * math.log10(ratio) if ratio else math.inf for ratio in ratios])


def doppler(measured: list[Measured], grid: Grid, speed_kmh: np.ndarray | None) -> Doppler:
    hz = grid.interval_s and 1 / grid.interval_s
    kmh = hz and grid.carrier_hz and 3.6 * hz * speed_of_light / grid.carrier_hz
    spreads, shifts, aliasing = [], [], 0
    for own in measured:
        if own.doppler:
            spreads.append(own.doppler.spread)
            shifts += [own.doppler.mean] * int(own.has_shift)
            stated = (
                0 if speed_kmh is None or not kmh else speed_kmh[own.signal.window.sample] / kmh
            )
            step = own.doppler.step
            aliasing += bool(own.motion * step > NEAR_ALIASING or stated * step > 0.5)
    spread, shift = ([Span.of(own, unit) for unit in (1, hz, kmh)] for own in (spreads, shifts))
    return Doppler(spread[0], spread[1], spread[2], shift[0], shift[1], shift[2], aliasing)


def delay(measured: list[Measured], grid: Grid) -> Delay:
    spreads = [own.delay.spread for own in measured if own.delay]
    return Delay(Span.of(spreads), Span.of(spreads, grid.spacing_hz and 1 / grid.spacing_hz))


def _from_correlation(signal: Signal, axis: int) -> Moments | None:
    """Use that |correlation| falls as 1 - 2 (pi spread lag)^2, which has no limit of resolution."""
    values = signal.values.to(torch.complex128).movedim(axis, 0).flatten(1)
    kept = signal.kept.movedim(axis, 0).flatten(1)
    total = len(values)

    def pairs(lag: int) -> int:
        return int((kept[lag:] & kept[:-lag]).count_nonzero())

    def correlation(lag: int) -> complex:
        later, earlier = (values[lag:] * kept[:-lag]).ravel(), (values[:-lag] * kept[lag:]).ravel()
        energies = [torch.vdot(part, part).real.item() for part in (later, earlier)]
        noise = signal.noise * pairs(lag)
        scale = math.prod(max(energy - noise, 0.01 * energy) for energy in energies) ** 0.5
        return torch.vdot(earlier, later).item() / (scale + 1e-300)

    enough = int(kept.count_nonzero()) / 4
    step = next((lag for lag in range(1, min(total, _LONGEST_STEP + 1)) if pairs(lag) > enough), 0)
    if not step:
        return None
    near = correlation(step)
    fall, squares = 1 - abs(near), step**2
    doubt = 0.3 * min(signal.noise_ratio, 1)
    if axis == 0:  # noise that a receiver smooths across the band is missed, yet new in each frame
        doubt = max(doubt, min(3 * signal.noise_ratio, 0.02))
    if fall < doubt:
        # The fall is within the doubt about the noise. A ratio of two lags does not depend on it.
        lag = 2 * step
        while lag <= 0.8 * total:
            if pairs(lag) > enough / 2:
                fall, squares = 1 - abs(correlation(lag)) / (abs(near) + 1e-300), lag**2 - step**2
                if fall > min(0.1, 0.5 * signal.noise_ratio):
                    break
            lag *= 2
    spread = math.sqrt(2 * max(fall, 0) / squares) / math.tau
    return Moments(float(np.angle(near)) / math.tau / step, spread, step)
