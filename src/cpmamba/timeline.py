"""Recordings in time: an even clock from timestamps, and parts to train and to test on."""

import hashlib
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from cpmamba.csi import CSI, Band, BandView

LONGEST_PAUSE = 64  # dropped frames that stand for any longer pause; no predictor reads further
PARTS = {"train": 0.7, "validation": 0.1, "test": 0.2}  # of a recording, in order of time
_LONGEST_BURST = 4  # frames. So few are no history, so they count as one frame
_BURST_GAP = 8  # times the steps within bursts, at least
_CROWDED = 0.25  # of the steps: if more fall short of a tick, that is no jitter


@dataclass(frozen=True, eq=False)
class _OnClock(BandView):
    """A band with one stored frame, or zeros, at each tick."""

    stored: np.ndarray  # [sample, tick]: the frame's index in `band`, or -1

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.stored.shape, *self.band.shape[2:])

    def __getitem__(self, index: tuple[np.ndarray, slice], /) -> np.ndarray:
        wanted = self.stored[index]
        values = np.zeros((*wanted.shape, *self.shape[2:]), self.dtype)
        for row, sample, frames in zip(values, index[0], wanted, strict=True):
            if len(there := frames[frames >= 0]):
                read = self.band[np.array([sample]), slice(there.min(), there.max() + 1)]
                row[frames >= 0] = read[0, there - there.min()]
        return values


@dataclass(frozen=True)
class Clock:
    interval_s: float
    ticks: np.ndarray  # [sample, time]: each frame's, counted back from the last one's 0
    jitter: float  # RMS of what rounding leaves of each step, in intervals

    @classmethod
    def of(cls, timestamps_s: np.ndarray, interval_s: float | None = None) -> "Clock":
        """Round steps between frames to whole intervals. The interval is the usual step."""
        if interval_s is None:
            interval_s = _usual_step(timestamps_s)
            steps, whole = _steps(timestamps_s, interval_s)
            near = whole <= LONGEST_PAUSE
            interval_s *= float(steps[near].sum() / whole[near].sum())
        steps, whole = _steps(timestamps_s, interval_s)
        left = (steps - whole)[(whole <= LONGEST_PAUSE) & (steps > 0)]
        ticks = np.pad(np.minimum(whole, LONGEST_PAUSE + 1).cumsum(1), ((0, 0), (1, 0)))
        jitter = float(np.sqrt(np.mean(left**2))) if left.size else 0.0
        return cls(interval_s, (ticks - ticks[:, -1:]).astype(np.int64), jitter)


def check_interval(timestamps_s: np.ndarray, interval_s: float | None) -> None:
    """Refuse a stated interval that the timestamps contradict."""
    if interval_s is None:
        return
    usual, steps = _usual_step(timestamps_s), np.diff(timestamps_s)
    ratio = max(usual / interval_s, interval_s / usual)
    even = np.median(np.abs(steps / usual - 1)) < 0.05
    if (
        (even and abs(ratio / round(ratio) - 1) > 0.1)
        or steps[steps > 0].min() > (LONGEST_PAUSE + 0.5) * interval_s
        or np.ptp(timestamps_s, 1).max() < interval_s / 2
    ):
        raise ValueError(
            f"the timestamps lie {usual:.4g} s apart, which does not fit an interval of "
            f'{interval_s:.4g} s; correct --interval-s or their unit, or add --timestamps ""'
        )


def _usual_step(timestamps_s: np.ndarray) -> float:
    steps = np.diff(timestamps_s)
    if not (forward := steps[steps > 0]).size:
        raise ValueError("the timestamps never advance")
    # Not the median, which is two intervals once half of the frames are lost.
    short = np.quantile(forward, 0.3, method="lower")
    between_bursts = forward[forward > _BURST_GAP * short]
    if between_bursts.size >= max(forward.size / (_LONGEST_BURST + 1), 3 * len(steps)):
        forward, short = between_bursts, np.quantile(between_bursts, 0.3, method="lower")
    # Not their median either: a coarse clock shows steps of 2.5 as 2 and 3.
    return float(forward[(short / 1.6 < forward) & (forward < 1.6 * short)].mean())


def _steps(timestamps_s: np.ndarray, interval_s: float) -> tuple[np.ndarray, np.ndarray]:
    """Return [sample, step] in intervals, and rounded. Frames that share a tick lie 0 apart."""
    times = (timestamps_s - timestamps_s[:, :1]) / interval_s
    steps = np.diff(times)
    if np.mean(steps < 0.6) <= _CROWDED:
        return steps, _round_steps(steps)
    steps = np.zeros_like(steps)
    for own, row in zip(times, steps, strict=True):
        kept = _one_per_tick(own)
        row[kept[:-1]] = np.diff(own[kept])
    return steps, np.floor(steps + 0.5)


def _one_per_tick(times: np.ndarray) -> list[int]:
    """Go back from the last frame, each time to the one that lies nearest to a tick earlier."""
    before, latest = (times.searchsorted(times - back, "right") - 1 for back in (1, 0.5))
    after = np.minimum(
        times.searchsorted(times[np.minimum(before + 1, latest)], "right") - 1, latest
    )
    nearer = (before < 0) | (times[after] - (times - 1) <= (times - 1) - times[before])
    earlier, kept = np.where(nearer, after, before).tolist(), [len(times) - 1]
    while earlier[kept[-1]] >= 0:
        kept.append(earlier[kept[-1]])
    return kept[::-1]


def _round_steps(steps: np.ndarray) -> np.ndarray:
    """Round [sample, step]. A frame off its tick lengthens one step and shortens another."""
    whole = steps.round()
    for long, short in ((whole[:, :-1], whole[:, 1:]), (whole[:, 1:], whole[:, :-1])):
        shifted = (long >= 2) & (long <= LONGEST_PAUSE) & (short == 0)
        long -= shifted
        short += shifted
    # A step that lies nearly between two whole numbers is settled by what its neighbours leave.
    left = np.pad(np.where(whole <= LONGEST_PAUSE, steps - whole, 0), ((0, 0), (1, 1)))
    doubt = 0.5 - np.abs(np.abs(left) - 0.5)
    pull = sum(left[:, n] * (doubt[:, n] < doubt[:, 1:-1]) for n in (np.s_[:-2], np.s_[2:]))
    return np.where(doubt[:, 1:-1] > 0.35, np.maximum(steps + pull / 2, 0).round(), whole)


def on_even_clock(data: CSI) -> CSI:
    """Return the data with evenly spaced frames, among which each lost one is all zero.

    Of several frames on one tick, the last is kept. A longer interval thus thins a recording.
    """
    if data.timestamps_s is None or data.shape[1] < 2:
        return data
    check_interval(data.timestamps_s, data.grid.interval_s)
    clock = Clock.of(data.timestamps_s, data.grid.interval_s)
    data = replace(data, grid=data.grid.replace(interval_s=clock.interval_s), timestamps_s=None)
    if (np.diff(clock.ticks) == 1).all():
        return data
    stored = np.full((len(data), 1 - clock.ticks.min()), -1)
    rows, frames = np.indices(clock.ticks.shape)
    np.maximum.at(stored, (rows, clock.ticks - 1), frames)

    def spread(band: Band | None) -> Band | None:
        if band is None:
            return None
        own = np.maximum(stored - (data.shape[1] - band.shape[1]), -1)
        return _OnClock(band, own[:, (own >= 0).any(0).argmax() :])

    observed = _OnClock(data.observed, stored)
    return replace(data, observed=observed, target=spread(data.target), mask=spread(data.mask))


def split_in_time(data: CSI) -> dict[str, CSI]:
    """Cut every sample into the `PARTS`, which share no frame."""
    total = data.shape[1]
    edges = np.round(np.cumsum([0, *PARTS.values()]) * total).astype(int).tolist()
    if len(set(edges)) < len(edges):
        raise ValueError(f"{total} frames are too few to split in time")
    return {name: data.between(*ends) for name, ends in zip(PARTS, pairwise(edges), strict=True)}


def fingerprint(data: CSI) -> str:
    """Identify a recording by some of its frames, whatever file it is in."""
    digest = hashlib.sha256(repr(data.shape).encode())
    for frame in np.linspace(0, data.shape[1] - 1, 16, dtype=int):
        values = data.observed[np.zeros(1, int), slice(frame, frame + 1)]
        digest.update(values.astype(np.complex64).tobytes())
    return digest.hexdigest()[:16]
