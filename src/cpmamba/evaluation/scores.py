"""Pool per-window errors into scores, with intervals from resampling whole tracks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

RESAMPLES = 1000
WINDOWS_AT_ONCE = 4096
TAIL = 0.025  # of the resamples lie beyond each end of an interval
INTERVALS = (
    f"Brackets and bands are 95% intervals from {RESAMPLES:,} resamples of whole tracks, "
    "the same for every predictor."
)
ERROR_HEADINGS = {"nmse": "NMSE", "nmse_db": "NMSE (dB)", "rmse": "RMSE", "mae": "MAE"}

Interval = tuple[float, float]


class Terms(NamedTuple):
    """Arrays [window, step]. Every score is a ratio of two of their sums."""

    error: np.ndarray  # over `power`: NMSE
    power: np.ndarray
    squared: np.ndarray  # over `frames`: RMSE squared
    absolute: np.ndarray  # over `frames`: MAE
    expected: np.ndarray  # over `frames`: expected NMSE
    frames: np.ndarray


class Estimate(NamedTuple):
    """A value with its 95% interval, which is NaN with fewer than two tracks."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, draws: np.ndarray, tail: float = TAIL) -> "Estimate":
        """Summarise a statistic of the data itself, in draw 0, and of its resamples."""
        resampled = draws[1:][np.isfinite(draws[1:])]
        ends = np.quantile(resampled, [tail, 1 - tail]) if len(resampled) else [np.nan, np.nan]
        return cls(float(draws[0]), *map(float, ends))


@dataclass(frozen=True)
class Score:
    """Intervals hold 95% confidence. They are NaN with fewer than two tracks."""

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


class Bootstrap:
    """One set of resampled tracks, shared by all predictors. Draw 0 is the data itself."""

    def __init__(self, track: np.ndarray, group: np.ndarray, seed: int) -> None:
        names, self._track = np.unique(track, return_inverse=True)
        self._group, tracks = group, len(names)
        random = np.random.default_rng(seed)
        self._copies = np.ones((1 + RESAMPLES, tracks), np.uint8)
        for copies in self._copies[1:]:
            copies[:] = np.bincount(random.integers(tracks, size=tracks), minlength=tracks)

    def totals(self, terms: Sequence[np.ndarray]) -> np.ndarray:
        """Sum terms [window, step] over windows, as [term, draw, speed group, step]."""
        stacked = np.stack(terms, 1)
        totals = np.zeros((len(self._copies), self._group.max() + 1, *stacked.shape[1:]))
        for group in range(totals.shape[1]):
            members = np.flatnonzero(self._group == group)
            for part in np.array_split(members, 1 + len(members) // WINDOWS_AT_ONCE):
                copies = self._copies[:, self._track[part]].astype(float)
                totals[:, group] += np.tensordot(copies, stacked[part], 1)
        return np.moveaxis(totals, 2, 0)

    def count(self, groups: slice) -> tuple[int, int]:
        """Return the number of windows and of tracks in some speed groups."""
        inside = np.isin(self._group, range(self._group.max() + 1)[groups])
        return int(inside.sum()), len(np.unique(self._track[inside]))


def error_draws(sums: np.ndarray) -> dict[str, np.ndarray]:
    """Turn sums of `Terms` [term, draw, snr, group] into each metric's [draw]."""
    terms = Terms(*sums)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = {
            "nmse": terms.error / terms.power,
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
