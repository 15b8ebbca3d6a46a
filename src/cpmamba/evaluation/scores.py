"""Pool per-window errors into scores, with intervals from resampling whole tracks."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

RESAMPLES = 1000
WINDOWS_AT_ONCE = 4096

Interval = tuple[float, float]


class Terms(NamedTuple):
    """Arrays [window, step]. Every score is a ratio of two of their sums."""

    error: np.ndarray  # over `power`: NMSE
    power: np.ndarray
    squared: np.ndarray  # over `frames`: RMSE squared
    absolute: np.ndarray  # over `frames`: MAE
    expected: np.ndarray  # over `frames`: expected NMSE
    frames: np.ndarray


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

    def totals(self, terms: Terms) -> np.ndarray:
        """Sum the terms over windows, as [term, draw, speed group, step]."""
        stacked = np.stack(terms, 1)
        totals = np.zeros((len(self._copies), self._group.max() + 1, *stacked.shape[1:]))
        for group in range(totals.shape[1]):
            members = np.flatnonzero(self._group == group)
            for part in np.array_split(members, 1 + len(members) // WINDOWS_AT_ONCE):
                copies = self._copies[:, self._track[part]].astype(float)
                totals[:, group] += np.tensordot(copies, stacked[part], 1)
        return np.moveaxis(totals, 2, 0)

    def score(
        self, totals: list[np.ndarray], groups: slice, steps: slice, average_speeds: bool
    ) -> Score:
        """Score some speed groups and steps, and average over the `totals` of several SNRs."""
        sums = np.stack([part[:, :, groups, steps].sum(3) for part in totals], 2)
        terms = Terms(*(sums if average_speeds else sums.sum(3, keepdims=True)))
        inside = np.isin(self._group, range(totals[0].shape[2])[groups])
        tracks = len(np.unique(self._track[inside]))
        drawn = terms.frames > 0  # [draw, snr, group]: a resample may miss a group

        def summarise(values: np.ndarray) -> tuple[float, Interval]:
            means = np.where(drawn, values, 0).sum((1, 2)) / drawn.sum((1, 2))
            resampled = means[1:][np.isfinite(means[1:])]
            if tracks < 2 or not len(resampled):
                return float(means[0]), (np.nan, np.nan)
            low, high = np.quantile(resampled, [0.025, 0.975]).tolist()
            return float(means[0]), (low, high)

        with np.errstate(divide="ignore", invalid="ignore"):
            nmse, interval = summarise(terms.error / terms.power)
            nmse_db, low_db, high_db = (10 * np.log10([nmse, *interval])).tolist()
            return Score(
                nmse,
                interval,
                nmse_db,
                (low_db, high_db),
                *summarise(np.sqrt(terms.squared / terms.frames)),
                *summarise(terms.absolute / terms.frames),
                expected_nmse=summarise(terms.expected / terms.frames)[0],
                windows=int(inside.sum()),
                tracks=tracks,
            )
