"""Cut a data set into the histories and futures that training and scoring use."""

import math
from copy import copy

import numpy as np
from pydantic import PositiveInt

from cpmamba.csi import CSI, Band
from cpmamba.settings import Settings
from cpmamba.timeline import on_even_clock

_SCAN_VALUES = 1 << 20  # read at once


class Task(Settings):
    """What to observe and what to predict."""

    frames: PositiveInt = 16
    horizon: PositiveInt = 4
    subcarriers: tuple[int, int] | None = None  # observed start and stop; None is the whole band
    subcarrier_offset: int = 0  # of the predicted band; 0 is TDD


class Windows:
    """Every sample on an even clock, cut back from its last frame into windows.

    They start `stride` frames apart. By default they do not overlap.
    """

    def __init__(self, data: CSI, task: Task, stride: int | None = None) -> None:
        self.data, self.task = on_even_clock(data), task
        _, total, _, width = self.data.shape
        start, stop = task.subcarriers or (0, width)
        self._past = self.data.within(start, stop)
        self._future = self.data.within(
            start + task.subcarrier_offset, stop + task.subcarrier_offset
        )
        length = task.frames + task.horizon
        # Frames between each window's end and the sample's end, oldest window first.
        slack = min(self._past.shape[1] - length, self._future.shape[1] - task.horizon)
        if slack < 0:
            raise ValueError(
                f"too few frames: {task.frames} in and {task.horizon} out need {length} per "
                f"sample, but the data has {total}"
                + (f" ({self._future.shape[1]} in the predicted band)" if total >= length else "")
            )
        leads = np.arange(0, slack + 1, stride or length)[::-1]
        self.sample = np.repeat(np.arange(len(data)), len(leads))  # of each window
        self._lead = np.tile(leads, len(data))

    def __len__(self) -> int:
        return len(self.sample)

    @property
    def shape(self) -> tuple[int, ...]:
        """Of all histories."""
        return (len(self), self.task.frames, *self._past.shape[2:])

    def locate(self, window: int) -> tuple[int, int]:
        """Return a window's sample, and its first frame there."""
        length = self.task.frames + self.task.horizon
        return int(self.sample[window]), int(self._past.shape[1] - self._lead[window] - length)

    def take(self, windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Read the history and the future of the given windows, as complex64."""
        return self._read_both(self._past.observed, self._future.observed, windows, np.complex64)

    def masks(self, windows: np.ndarray) -> tuple[np.ndarray, np.ndarray] | tuple[None, None]:
        """Read the masks of what `take` reads, if the data has one."""
        if self._past.mask is None:
            return None, None
        future = self._future.mask
        if future is None:
            future = np.broadcast_to(True, self._future.shape)
        return self._read_both(self._past.mask, future, windows, np.bool_)

    def without_pauses(self) -> "Windows":
        """Leave out a recording's windows that lack most of their history, or all their future.

        Samples of one window each are kept as they are.
        """
        if len(self) == len(self.data):
            return self
        keep = np.empty(len(self), bool)
        size = max(1, _SCAN_VALUES // math.prod(self.shape[1:]))
        for chosen in np.array_split(np.arange(len(self)), -(-len(self) // size)):
            past, future = (
                ((values != 0) & ~np.isnan(values) & (True if mask is None else mask)).any((2, 3))
                for values, mask in zip(self.take(chosen), self.masks(chosen), strict=True)
            )
            keep[chosen] = (past.mean(1) >= 0.25) & future.any(1)
        if not keep.any():
            raise ValueError(f"all {len(self)} windows lack their future or most of their history")
        kept = copy(self)
        kept.sample, kept._lead = self.sample[keep], self._lead[keep]
        return kept

    def _read_both(
        self, past: Band, future: Band, windows: np.ndarray, dtype: type
    ) -> tuple[np.ndarray, np.ndarray]:
        def read(band: Band, frames: int, skip: int) -> np.ndarray:
            values: np.ndarray = np.empty((len(windows), frames, *self.shape[2:]), dtype)
            for lead in np.unique(self._lead[windows]):
                chosen = self._lead[windows] == lead
                stop = band.shape[1] - lead - skip
                values[chosen] = band[self.sample[windows[chosen]], slice(stop - frames, stop)]
            return values

        return read(past, self.task.frames, self.task.horizon), read(future, self.task.horizon, 0)
