"""Read bands from a file on demand, and walk through them in bounded memory."""

import math
import os
import weakref
from collections.abc import Iterator
from typing import IO, Literal

import numpy as np

from cpmamba.csi import Band

BLOCK_VALUES = 1 << 21  # complex values copied at once


class MappedBand:
    """An array stored as one run of bytes in an open file.

    It holds a descriptor of its own, so it stays valid when the file is replaced or deleted.
    Each read maps the file afresh: a lasting map would keep every page it touched resident.
    """

    def __init__(
        self,
        file: IO[bytes],
        offset: int,
        shape: tuple[int, ...],
        dtype: np.dtype,
        order: Literal["C", "F"] = "C",
    ) -> None:
        self.shape, self.dtype = shape, dtype
        self._offset, self._order = offset, order
        self._file = os.fdopen(os.dup(file.fileno()), "rb", buffering=0)
        weakref.finalize(self, self._file.close)
        self._check_length()

    def __getitem__(self, index: tuple[np.ndarray, slice], /) -> np.ndarray:
        self._check_length()
        mapped = np.memmap(self._file, self.dtype, "r", self._offset, self.shape, self._order)
        return np.asarray(mapped)[index]

    def _check_length(self) -> None:
        needed = self._offset + math.prod(self.shape) * self.dtype.itemsize
        if (length := os.fstat(self._file.fileno()).st_size) < needed:
            raise ValueError(f"the file is truncated: it has {length:,} of {needed:,} bytes")


def blocks(band: Band) -> Iterator[tuple[int, int, np.ndarray]]:
    """Yield the band in C order, as the first sample, first frame and complex64 values."""
    samples, frames, antennas, subcarriers = band.shape
    frame_step = max(1, BLOCK_VALUES // (antennas * subcarriers))
    sample_step = max(1, frame_step // frames)
    for sample in range(0, samples, sample_step):
        rows = np.arange(sample, min(sample + sample_step, samples))
        for frame in range(0, frames, frame_step):
            values = band[rows, slice(frame, frame + frame_step)]
            yield sample, frame, np.ascontiguousarray(values, np.complex64)
