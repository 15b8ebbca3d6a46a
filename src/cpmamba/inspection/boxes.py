"""Read a few antennas and subcarriers of a band, and know beforehand what that costs.

A band gives whole frames. Where a file interleaves its samples and compresses them together, as
MATLAB's do, one whole sample can take gigabytes to unpack, so the array beneath is read instead.
"""

import math
from dataclasses import dataclass

import numpy as np

from cpmamba.csi import Band
from cpmamba.io.arrays import Array, Box, as_complex64, held
from cpmamba.io.bands import Joined, StoredBand


@dataclass(frozen=True)
class Cut:
    """The part of each frame that is read: its first `antennas`, and a range of subcarriers."""

    antennas: int
    subcarriers: range

    @property
    def size(self) -> int:
        return self.antennas * len(self.subcarriers)


@dataclass(frozen=True)
class Boxes:
    """`array` has the axes [sample, ..., time, antenna, ..., subcarrier]; `time` is its place."""

    array: Array
    time: int

    @classmethod
    def of(cls, band: Band) -> "Boxes":
        if isinstance(band, StoredBand):
            return cls(band.array, band.time)
        if isinstance(band, Joined):
            return cls.of(band.earlier)._followed_by(cls.of(band.later))
        if isinstance(band, np.ndarray):
            return cls(held(band), 1)

        def read(box: Box) -> np.ndarray:
            return band[np.arange(box[0].start, box[0].stop), box[1]][..., box[2], box[3]]

        return cls(Array(band.shape, band.dtype, (1, 1, *band.shape[2:]), read), 1)

    @property
    def grain(self) -> list[int]:
        """How many samples along each of their axes, and then frames, are unpacked together."""
        return np.minimum(self.array.grain, self.array.shape)[: self.time + 1].tolist()

    def cost(self, frames: int, cut: Cut) -> int:
        """Return the bytes unpacked for consecutive frames of one grain of samples."""
        *samples, together = self.grain
        values = math.prod(samples) * min(self.array.shape[self.time], frames + together - 1)
        inner = slice(self.time + 1, None)
        for part, step, length in zip(
            self._frame_box(cut), self.array.grain[inner], self.array.shape[inner], strict=True
        ):
            values *= min(length, -(-part.stop // step) * step) - part.start // step * step
        return values * self.array.dtype.itemsize

    def read(self, places: list[tuple[int, range]], cut: Cut) -> list[np.ndarray]:
        """Return [time, antenna, subcarrier] for each sample and its frames, from one box."""
        samples, frames = zip(*places, strict=True)
        cells = np.array(np.unravel_index(samples, self.array.shape[: self.time])).T
        low, high = cells.min(0), cells.max(0) + 1
        first, last = min(own.start for own in frames), max(own.stop for own in frames)
        box = (*map(slice, low.tolist(), high.tolist()), slice(first, last), *self._frame_box(cut))
        values, found = self.array.read(box), []
        for cell, own in zip(cells - low, frames, strict=True):
            part = values[tuple(cell)][own.start - first : own.stop - first]
            part = part if part.dtype.kind == "b" else as_complex64(part)
            found.append(part.reshape(len(own), -1, part.shape[-1])[:, : cut.antennas].copy())
        return found

    def _frame_box(self, cut: Cut) -> Box:
        lengths = self.array.shape[self.time + 1 : -1]
        ends = [
            min(length, -(-cut.antennas // math.prod(lengths[axis + 1 :])))
            for axis, length in enumerate(lengths)
        ]
        return (*(slice(0, end) for end in ends), slice(cut.subcarriers[0], cut.subcarriers.stop))

    def _followed_by(self, later: "Boxes") -> "Boxes":
        time, shape = self.time, list(self.array.shape)
        joint = shape[time]
        shape[time] += later.array.shape[time]

        def read(box: Box) -> np.ndarray:
            start, stop = box[time].start, box[time].stop
            spans = (start, min(stop, joint)), (max(0, start - joint), stop - joint)
            parts = [
                as_complex64(array.read((*box[:time], slice(*span), *box[time + 1 :])))
                for array, span in zip((self.array, later.array), spans, strict=True)
                if span[0] < span[1]
            ]
            return np.concatenate(parts, time)

        return Boxes(Array(tuple(shape), self.array.dtype, self.array.grain, read), time)
