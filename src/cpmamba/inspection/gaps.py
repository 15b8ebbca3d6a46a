"""What is missing: frames of zeros or NaN, stray NaN, and gaps between timestamps."""

from dataclasses import dataclass

import numpy as np

from cpmamba.csi import CSI
from cpmamba.inspection.sampling import Sample, evenly
from cpmamba.timeline import LONGEST_PAUSE, Clock, check_interval

NAMED = 20  # places of each kind
_MOST_TIMESTAMPS = 1 << 22
_RUN = 1 << 18  # consecutive timestamps, of a recording with more than the most


@dataclass(frozen=True)
class Places:
    """How many were found, and the first few as (sample, frame), in the data's own indices.

    A single value also has its antenna and subcarrier.
    """

    count: int = 0
    first: tuple[tuple[int, ...], ...] = ()

    def plus(self, found: np.ndarray, sample: int, *origin: int) -> "Places":
        """Add where `found` is true. `origin` holds the indices of its first element."""
        if not (count := int(np.count_nonzero(found))):
            return self
        named = (np.argwhere(found)[:NAMED] + origin).tolist() if len(self.first) < NAMED else []
        first = (*self.first, *((sample, *place) for place in named))
        return Places(self.count + count, first[:NAMED])


@dataclass(frozen=True)
class Blanks:
    """Among the frames that were read. Values that the mask leaves out do not count."""

    zero_frames: Places
    nan_frames: Places
    stray: Places  # NaN or infinity in any other frame


@dataclass(frozen=True)
class Timestamps:
    checked: int
    interval_s: float | None = None  # None if they never advance
    jitter_s: float | None = None  # RMS of the steps between frames
    gaps: Places = Places()  # the frame after each
    lost_frames: int = 0  # in the gaps that are no pauses
    pauses: int = 0  # gaps of over 64 frames
    longest_step_s: float = 0.0
    repeats: int = 0  # frames on the same tick as the one before


def find_blanks(sample: Sample) -> Blanks:
    zeros = nans = stray = Places()
    for own in sample.stretches:
        sounded = np.broadcast_to(True, own.values.shape) if own.sounded is None else own.sounded
        values = own.values if own.sounded is None else np.where(sounded, own.values, 0)
        due, start = sounded.any((1, 2)), (own.sample, own.frames.start)
        zeros = zeros.plus(due & ~(values != 0).any((1, 2)), *start)
        if (bad := ~np.isfinite(values)).any():
            whole = due & (np.isnan(values) == sounded).all((1, 2))
            nans = nans.plus(whole, *start)
            stray = stray.plus(bad & ~whole[:, None, None], *start, 0, sample.cut.subcarriers[0])
    return Blanks(zeros, nans, stray)


def check_timestamps(data: CSI) -> Timestamps | None:
    samples, total = data.shape[:2]
    if data.timestamps_s is None or total < 2:
        return None
    length = total if total <= _MOST_TIMESTAMPS else _RUN
    runs = total // length
    rows, run = np.divmod(evenly(samples * runs, min(4096, _MOST_TIMESTAMPS // length)), runs)
    starts = list(zip(rows.tolist(), (run * length).tolist(), strict=True))
    times = np.stack([data.timestamps_s[row, start : start + length] for row, start in starts])
    if not (longest := float(np.diff(times).max())):
        return Timestamps(times.size)
    check_interval(times, data.grid.interval_s)
    clock = Clock.of(times, data.grid.interval_s)
    lost, gaps = np.diff(clock.ticks) - 1, Places()
    for (row, start), own in zip(starts, lost, strict=True):
        gaps = gaps.plus(own > 0, row, start + 1)
    return Timestamps(
        checked=times.size,
        interval_s=clock.interval_s,
        jitter_s=clock.jitter * clock.interval_s,
        gaps=gaps,
        lost_frames=int(lost[(lost > 0) & (lost < LONGEST_PAUSE)].sum()),
        pauses=int((lost >= LONGEST_PAUSE).sum()),
        longest_step_s=longest,
        repeats=int((lost < 0).sum()),
    )
