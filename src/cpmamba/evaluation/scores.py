"""Pool per-window errors into scores, with intervals from resampling tracks or blocks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

RESAMPLES = 1000
WINDOWS_AT_ONCE = 4096
FEWEST_TRACKS = 5  # to resample; fewer are cut into blocks
FEWEST_BLOCKS = 10
TAIL = 0.025  # of the resamples lie beyond each end of an interval
ERROR_HEADINGS = {"nmse": "NMSE", "nmse_db": "NMSE (dB)", "rmse": "RMSE", "mae": "MAE"}
ALIGNED_HEADINGS = {"unaligned_nmse": "unaligned NMSE"}
MEASURED_HEADINGS = {"noise_floor": "floor", "net_nmse": "net NMSE"}

Interval = tuple[float, float]


def intervals_text(units: str) -> str:
    return (
        f"Brackets and bands are 95% intervals from {RESAMPLES:,} resamples of {units}, "
        "the same for every predictor."
    )


INTERVALS = intervals_text("whole tracks")


class Terms(NamedTuple):
    """Arrays [window, step]. Every score is a ratio of two of their sums."""

    error: np.ndarray  # over `power`: NMSE
    unaligned: np.ndarray  # over `power`: NMSE without any alignment
    noise: np.ndarray  # over `power`: the floor of measured data
    power: np.ndarray
    squared: np.ndarray  # over `frames`: RMSE squared
    absolute: np.ndarray  # over `frames`: MAE
    expected: np.ndarray  # over `frames`: expected NMSE
    frames: np.ndarray


class Estimate(NamedTuple):
    """A value with its 95% interval, which is NaN if there is nothing to resample."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, draws: np.ndarray) -> "Estimate":
        """Summarise a statistic of the data itself, in draw 0, and of its resamples."""
        resampled = draws[1:][np.isfinite(draws[1:])]
        ends = np.quantile(resampled, [TAIL, 1 - TAIL]) if len(resampled) else [np.nan, np.nan]
        return cls(float(draws[0]), *map(float, ends))


@dataclass(frozen=True)
class Score:
    """Intervals hold 95% confidence. They are NaN if there is nothing to resample."""

    nmse: float
    nmse_interval: Interval
    nmse_db: float
    nmse_db_interval: Interval
    rmse: float
    rmse_interval: Interval
    mae: float
    mae_interval: Interval
    expected_nmse: float  # NaN from a predictor that gives none
    windows: int
    tracks: int
    unaligned_nmse: float  # equals `nmse`, unless errors are aligned
    noise_floor: float  # these two are NaN, unless the data is measured
    net_nmse: float


class Bootstrap:
    """One set of resampled tracks, shared by all predictors. Draw 0 is the data itself.

    Of the windows, only those marked as `scored` are counted.
    """

    def __init__(self, track: np.ndarray, group: np.ndarray, seed: int, scored: np.ndarray) -> None:
        names, self._track = np.unique(track, return_inverse=True)
        self._group, self._scored = group, scored
        self._unit = _blocks(self._track) if len(names) < FEWEST_TRACKS else self._track
        units = int(self._unit.max()) + 1
        self.blocks = units if units > len(names) else 0
        random = np.random.default_rng(seed)
        self._copies = np.ones((1 + RESAMPLES, units), np.uint8)
        for copies in self._copies[1:]:
            copies[:] = np.bincount(random.integers(units, size=units), minlength=units)

    def totals(self, terms: Sequence[np.ndarray]) -> np.ndarray:
        """Sum terms [window, step] over windows, as [term, draw, speed group, step]."""
        stacked = np.stack(terms, 1)
        totals = np.zeros((len(self._copies), self._group.max() + 1, *stacked.shape[1:]))
        for group in range(totals.shape[1]):
            members = np.flatnonzero(self._group == group)
            for part in np.array_split(members, 1 + len(members) // WINDOWS_AT_ONCE):
                copies = self._copies[:, self._unit[part]].astype(float)
                totals[:, group] += np.tensordot(copies, stacked[part], 1)
        return np.moveaxis(totals, 2, 0)

    def count(self, groups: slice) -> tuple[int, int]:
        """Return the number of windows and of tracks in some speed groups."""
        inside = self._inside(groups)
        return int(inside.sum()), len(np.unique(self._track[inside]))

    def can_resample(self, groups: slice) -> bool:
        return len(np.unique(self._unit[self._inside(groups)])) > 1

    def _inside(self, groups: slice) -> np.ndarray:
        return self._scored & np.isin(self._group, range(self._group.max() + 1)[groups])


def _blocks(track: np.ndarray) -> np.ndarray:
    """Number runs of each track's windows. Long runs hold more of what neighbours share."""
    length = math.ceil(len(track) / max(FEWEST_BLOCKS, math.isqrt(len(track))))
    block, count = np.empty_like(track), 0
    for windows in (np.flatnonzero(track == each) for each in range(track.max() + 1)):
        for part in np.array_split(windows, max(1, round(len(windows) / length))):
            block[part], count = count, count + 1
    return block


def error_draws(sums: np.ndarray) -> dict[str, np.ndarray]:
    """Turn sums of `Terms` [term, draw, snr, group] into each metric's [draw]."""
    terms = Terms(*sums)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = {
            "nmse": (terms.error / terms.power).clip(min=0),  # a resample may hold noise alone
            "unaligned_nmse": terms.unaligned / terms.power,
            "noise_floor": terms.noise / terms.power,
            "net_nmse": ((terms.error - terms.noise) / (terms.power - terms.noise)).clip(min=0),
            "rmse": np.sqrt(terms.squared / terms.frames),
            "mae": terms.absolute / terms.frames,
            "expected_nmse": terms.expected / terms.frames,
        }
        draws = {metric: _mean(values, terms.frames) for metric, values in ratios.items()}
        return draws | {"nmse_db": 10 * np.log10(draws["nmse"])}


def mean_terms(values: np.ndarray) -> list[np.ndarray]:
    """Return the terms for means of `values` [metric, window, step] that leave out NaN."""
    return [*np.nan_to_num(values), *np.isfinite(values)]


def mean_draws(sums: np.ndarray) -> list[np.ndarray]:
    """Turn sums of `mean_terms` [term, draw, snr, group] into each metric's [draw]."""
    totals, counts = np.split(sums, 2)
    with np.errstate(divide="ignore", invalid="ignore"):
        return list(map(_mean, totals / counts, counts))


def _mean(values: np.ndarray, count: np.ndarray) -> np.ndarray:
    """Average [draw, snr, group] over SNRs and the groups that a draw did not miss."""
    return np.where(count > 0, values, 0).sum((1, 2)) / (count > 0).sum((1, 2))
