"""Read the windows of an evaluation, a batch at a time."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cpmamba import ranks
from cpmamba.evaluation.frames import Frames
from cpmamba.windows import Windows

BATCH_VALUES = 1 << 20  # complex values read at once


class Batch(NamedTuple):
    chosen: np.ndarray  # the windows' indices
    history: Frames
    target: Frames
    sounded: np.ndarray | None  # the data's own mask of the history


class Batches:
    """This rank's batches. They hold the same windows whatever the number of ranks.

    With several `users`, each batch is whole groups of them to serve. `silent` [antenna,
    subcarrier] is blanked in the observed band, and `unscored` in the target.
    """

    def __init__(
        self,
        windows: Windows,
        users: int = 1,
        silent: np.ndarray | None = None,
        unscored: np.ndarray | None = None,
    ) -> None:
        self.windows, self._silent, self._unscored = windows, silent, unscored
        self.tracks, task = windows.data.tracks[windows.sample], windows.task
        order = _serving_order(self.tracks) if users > 1 else np.arange(len(windows))
        size = BATCH_VALUES // ((task.frames + task.horizon) * math.prod(windows.shape[2:]))
        size = users * max(1, size // users)
        self.own = ranks.share(np.split(order, range(size, len(order), size)))

    def __iter__(self) -> Iterator[Batch]:
        return map(self._read, self.own)

    def _read(self, chosen: np.ndarray) -> Batch:
        windows, task = self.windows, self.windows.task
        (history, target), (past, future) = windows.take(chosen), windows.masks(chosen)
        if self._silent is not None:
            history[:, :, self._silent] = 0
            if not task.subcarrier_offset:
                target[:, :, self._silent] = 0
        if self._unscored is not None:
            target[:, :, self._unscored] = 0
        starts = list(map(windows.locate, chosen))
        ahead = [(sample, first + task.frames) for sample, first in starts]
        return Batch(
            chosen,
            Frames.checked(history, past, starts),
            Frames.checked(target, future, ahead, may_be_empty=True),
            past,
        )


def _serving_order(tracks: np.ndarray) -> np.ndarray:
    """Order windows so that their tracks take turns, and neighbours are different users."""
    by_track = np.argsort(tracks, kind="stable")
    turn = np.empty(len(tracks), int)
    turn[by_track] = np.arange(len(tracks)) - np.searchsorted(tracks[by_track], tracks[by_track])
    return np.argsort(turn, kind="stable")
