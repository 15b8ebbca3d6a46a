"""Cut a data set into the histories and futures that training and scoring use."""

import numpy as np
from pydantic import PositiveInt

from cpmamba.csi import CSI, Band
from cpmamba.settings import Settings


class Task(Settings):
    """What to observe and what to predict."""

    frames: PositiveInt = 16
    horizon: PositiveInt = 4
    subcarriers: tuple[int, int] | None = None  # observed start and stop; None is the whole band
    subcarrier_offset: int = 0  # of the predicted band; 0 is TDD


class Windows:
    """Every sample, cut back from its last frame into windows that do not overlap."""

    def __init__(self, data: CSI, task: Task) -> None:
        self.data, self.task = data, task
        _, total, antennas, width = data.shape
        start, stop = task.subcarriers or (0, width)
        self._past = data.band(start, stop)
        self._future = data.band(start + task.subcarrier_offset, stop + task.subcarrier_offset)
        length = task.frames + task.horizon
        # Frames between each window's end and the sample's end, oldest window first.
        slack = min(self._past.shape[1] - length, self._future.shape[1] - task.horizon)
        if slack < 0:
            raise ValueError(
                f"too few frames: {task.frames} in and {task.horizon} out need {length} per "
                f"sample, but the data has {total}"
                + (f" ({self._future.shape[1]} in the predicted band)" if total >= length else "")
            )
        leads = np.arange(0, slack + 1, length)[::-1]
        self.sample = np.repeat(np.arange(len(data)), len(leads))  # of each window
        self._lead = np.tile(leads, len(data))
        self.shape = (len(self.sample), task.frames, antennas, stop - start)  # of all histories

    def __len__(self) -> int:
        return len(self.sample)

    def locate(self, window: int) -> tuple[int, int]:
        """Return a window's sample, and its first frame there."""
        length = self.task.frames + self.task.horizon
        return int(self.sample[window]), int(self._past.shape[1] - self._lead[window] - length)

    def take(self, windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Read the history and the future of the given windows, as complex64."""
        frames, horizon = self.task.frames, self.task.horizon
        return (
            self._read(self._past, windows, frames, skip=horizon),
            self._read(self._future, windows, horizon, skip=0),
        )

    def _read(self, band: Band, windows: np.ndarray, frames: int, skip: int) -> np.ndarray:
        values = np.empty((len(windows), frames, *self.shape[2:]), np.complex64)
        for lead in np.unique(self._lead[windows]):
            chosen = self._lead[windows] == lead
            stop = band.shape[1] - lead - skip
            values[chosen] = band[self.sample[windows[chosen]], slice(stop - frames, stop)]
        return values
