"""Read bands from a file on demand, and walk through them in bounded memory."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cpmamba.csi import Band
from cpmamba.io import limits
from cpmamba.io.arrays import Array, Box, as_complex64
from cpmamba.io.source import Source, reading

BLOCK_VALUES = 1 << 21  # complex values copied at once
PIECE_VALUES = 1 << 22  # unpacked at once
SPARE_VALUES = 1 << 16  # that a read may fetch in vain
SPARE_FRAMES = 64  # or this many frames of the same sample


class StoredBand:
    """An array with axes [sample, ..., time, antenna, ..., subcarrier], folded to the four.

    Many files cannot give a few frames without giving far more: MATLAB's interleave all samples,
    and compress them together. Such an array is cut into pieces along its grain. Each piece is
    unpacked once, when it is first needed, into a temporary file that keeps its samples apart.
    """

    def __init__(self, array: Array, sample_axes: int, path: object) -> None:
        self.array, self.time, self._path = array, sample_axes, path
        time, shape = sample_axes, array.shape
        frame = math.prod(shape[time + 1 :])
        self.shape = (
            math.prod(shape[:time]),
            shape[time],
            math.prod(shape[time + 1 : -1]),
            shape[-1],
        )
        self.dtype = np.dtype(bool if array.dtype.kind == "b" else np.complex64)
        limits.check_band(self.shape)

        grain = np.minimum(array.grain, shape).tolist()
        samples, frames = math.prod(grain[:time]), grain[time]
        apart = samples == 1 and frames <= SPARE_FRAMES
        self._view = array.view if apart or math.prod(grain[time + 1 :]) == frame else None
        self._keeps = not apart and samples * frames * frame > SPARE_VALUES
        budgets = [SPARE_VALUES] * time + [PIECE_VALUES if self._keeps else SPARE_VALUES]
        self._piece = _grow(grain, shape, budgets + [PIECE_VALUES] * (len(shape) - time - 1))
        self._counts = [-(-length // step) for length, step in zip(shape, self._piece, strict=True)]
        self._kept: set[int] = set()

    def __getitem__(self, index: tuple[np.ndarray, slice], /) -> np.ndarray:
        frames = range(self.shape[1])[index[1]]
        shape = (len(index[0]), len(frames), *self.shape[2:])
        if 0 in shape:
            return np.empty(shape, self.dtype)
        cells: tuple[Any, ...] = np.unravel_index(index[0], self.array.shape[: self.time])
        with reading(self._path):
            if self._view is not None:
                values = self._convert(self._view()[(*cells, index[1])])
            else:
                first, last = sorted((frames[0], frames[-1]))
                values = self._gather(np.array(cells), first, last + 1)[:, :: frames.step]
        return np.ascontiguousarray(values).reshape(shape)

    def _gather(self, cells: np.ndarray, start: int, stop: int) -> np.ndarray:
        """Read frames `start` to `stop` of the samples at `cells`, [sample axis, sample]."""
        time, piece = self.time, self._piece
        out = np.empty((cells.shape[1], stop - start, *self.array.shape[time + 1 :]), self.dtype)
        slabs, inside = np.divmod(cells, np.array(piece[:time])[:, None])
        keys = np.ravel_multi_index(tuple(slabs), self._counts[:time])
        order = np.argsort(keys, kind="stable")
        times = range(start // piece[time], (stop - 1) // piece[time] + 1)
        for rows in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
            for rest in itertools.product(times, *map(range, self._counts[time + 1 :])):
                box, values = self._fetch((*slabs[:, rows[0]].tolist(), *rest))
                first = box[time].start
                low, high = max(start, first), min(stop, box[time].stop)
                part = values[(*inside[:, rows], slice(low - first, high - first))]
                out[(slice(None), slice(low - start, high - start), *box[time + 1 :])][rows] = part
        return out

    def _fetch(self, place: tuple[int, ...]) -> tuple[Box, np.ndarray]:
        """Return where a piece lies in the array, and its values."""
        box = tuple(
            slice(index * step, min((index + 1) * step, length))
            for index, step, length in zip(place, self._piece, self.array.shape, strict=True)
        )
        if not self._keeps:
            return box, self._convert(self.array.read(box))
        number = int(np.ravel_multi_index(place, self._counts))
        offset = number * math.prod(self._piece) * self.dtype.itemsize
        if number not in self._kept:
            self._store.write(offset, np.ascontiguousarray(self._convert(self.array.read(box))))
            self._kept.add(number)
        shape = [part.stop - part.start for part in box]
        pages = self._store.map(offset, math.prod(shape) * self.dtype.itemsize)
        return box, np.ndarray(shape, self.dtype, pages)

    @cached_property
    def _store(self) -> Source:
        return Source.temporary()

    def _convert(self, values: np.ndarray) -> np.ndarray:
        return values if self.dtype.kind == "b" else as_complex64(values)


def _grow(grain: list[int], shape: Sequence[int], budgets: Sequence[int]) -> list[int]:
    """Take whole grains along each axis, the last first, while the values stay in its budget."""
    piece = list(grain)
    for axis in reversed(range(len(shape))):
        piece[axis] = min(shape[axis], piece[axis] * max(1, budgets[axis] // math.prod(piece)))
    return piece


@dataclass(frozen=True, eq=False)
class Joined:
    """The frames of one band, and then those of another."""

    earlier: Band
    later: Band

    @property
    def shape(self) -> tuple[int, ...]:
        samples, frames, *rest = self.earlier.shape
        return samples, frames + self.later.shape[1], *rest

    @property
    def dtype(self) -> np.dtype:
        return self.earlier.dtype

    def __getitem__(self, index: tuple[np.ndarray, slice], /) -> np.ndarray:
        rows, joint = index[0], self.earlier.shape[1]
        start, stop, step = index[1].indices(self.shape[1])
        if step != 1:
            return self[rows, slice(None)][:, index[1]]
        later = slice(max(0, start - joint), max(0, stop - joint))
        return np.concatenate([self.earlier[rows, slice(start, stop)], self.later[rows, later]], 1)


def blocks(band: Band) -> Iterator[tuple[int, int, np.ndarray]]:
    """Yield the band in C order, as the first sample, first frame and values."""
    samples, frames, antennas, subcarriers = band.shape
    frame_step = max(1, BLOCK_VALUES // (antennas * subcarriers))
    sample_step = max(1, frame_step // frames)
    for sample in range(0, samples, sample_step):
        rows = np.arange(sample, min(sample + sample_step, samples))
        for frame in range(0, frames, frame_step):
            values = band[rows, slice(frame, frame + frame_step)]
            yield sample, frame, np.ascontiguousarray(values, written_type(band))


def written_type(band: Band) -> np.dtype:
    return np.dtype(bool if band.dtype.kind == "b" else np.complex64)
