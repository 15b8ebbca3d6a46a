"""An array in a file, with any axes, of which parts are read on demand."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from cpmamba.io import limits
from cpmamba.io.source import Source

PAGE_BYTES = 1 << 12
MAPPED_BYTES = 1 << 26  # of a file that `read` maps at once
_PARTS = [("r", "i"), ("re", "im"), ("real", "imag"), ("i", "q")]  # fields of a complex compound

Box = tuple[slice, ...]  # a start and a stop on every axis


@dataclass(frozen=True)
class Array:
    """`grain` is the shape of the cells that the file gives whole: its chunks, or its pages.

    `view` maps the entire array, where it is stored as it is.
    """

    shape: tuple[int, ...]
    dtype: np.dtype
    grain: tuple[int, ...]
    read: Callable[[Box], np.ndarray]
    view: Callable[[], np.ndarray] | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_complex(self) -> bool:
        return self.dtype.kind == "c" or _parts(self.dtype) is not None

    def load(self) -> np.ndarray:
        limits.check("bytes in a side array", self.size * self.dtype.itemsize, limits.LOADED_BYTES)
        if not self.size * self.dtype.itemsize:
            return np.zeros(self.shape, self.dtype)
        return np.asarray(self.read(tuple(slice(0, length) for length in self.shape)))

    def with_axes(self, order: Sequence[int | None]) -> "Array":
        """Reorder the axes. `None` adds one of length 1, and any left out must have length 1."""
        kept = [axis for axis in order if axis is not None]
        turn = kept + [axis for axis in range(len(self.shape)) if axis not in kept]

        def pick(lengths: tuple[int, ...]) -> tuple[int, ...]:
            return tuple(1 if axis is None else lengths[axis] for axis in order)

        def turned(values: np.ndarray) -> np.ndarray:
            return values.transpose(turn).reshape(pick(values.shape))

        def read(box: Box) -> np.ndarray:
            parts = dict(zip(order, box, strict=True))
            own = tuple(parts.get(axis, slice(0, 1)) for axis in range(len(self.shape)))
            return turned(self.read(own))

        whole = self.view
        view = None if whole is None else lambda: turned(whole())
        return Array(pick(self.shape), self.dtype, pick(self.grain), read, view)

    def through(self, convert: Callable[[np.ndarray], np.ndarray], dtype: np.dtype) -> "Array":
        """Return the array whose values are `convert` of this one's."""
        return replace(self, dtype=dtype, read=lambda box: convert(self.read(box)), view=None)


def held(values: np.ndarray) -> Array:
    """Wrap an array that is in memory."""
    grain = (1,) * values.ndim
    return Array(values.shape, values.dtype, grain, values.__getitem__, lambda: values)


def strides_of(shape: Sequence[int], itemsize: int, fortran: bool = False) -> tuple[int, ...]:
    faster = (shape[:axis] if fortran else shape[axis + 1 :] for axis in range(len(shape)))
    return tuple(itemsize * math.prod(lengths) for lengths in faster)


def page_grain(shape: Sequence[int], strides: Sequence[int]) -> tuple[int, ...]:
    pairs = zip(shape, strides, strict=True)
    return tuple(max(1, min(length, PAGE_BYTES // max(1, stride))) for length, stride in pairs)


def span(shape: Sequence[int], strides: Sequence[int], itemsize: int) -> int:
    """Return the bytes from an array's first value to the end of its last."""
    reach = sum((length - 1) * stride for length, stride in zip(shape, strides, strict=True))
    return reach + itemsize if all(shape) else 0


def mapped(
    source: Source,
    offset: int,
    shape: tuple[int, ...],
    dtype: np.dtype,
    strides: Sequence[int] | None = None,
) -> Array:
    """An array stored as it is. `strides` are in bytes; the default is C order."""
    steps = strides_of(shape, dtype.itemsize) if strides is None else strides
    source.require(offset + span(shape, steps, dtype.itemsize))

    def view(start: int = offset, lengths: tuple[int, ...] = shape) -> np.ndarray:
        pages = source.map(start, span(lengths, steps, dtype.itemsize))
        return np.ndarray(lengths, dtype, pages, strides=tuple(steps))

    def read(box: Box) -> np.ndarray:
        lengths = [part.stop - part.start for part in box]
        slowest_first = np.argsort([-step for step in steps], kind="stable")
        values = np.empty([lengths[axis] for axis in slowest_first], dtype)
        values = values.transpose(np.argsort(slowest_first))
        _copy(
            view, offset + sum(p.start * s for p, s in zip(box, steps, strict=True)), steps, values
        )
        return values

    return Array(shape, dtype, page_grain(shape, steps), read, view)


def _copy(
    view: Callable[..., np.ndarray], start: int, strides: Sequence[int], out: np.ndarray
) -> None:
    """Fill `out` a stretch of the file at a time, since scattered values map all between them."""
    if span(out.shape, strides, 0) <= MAPPED_BYTES:
        out[...] = view(start, out.shape)
        return
    axis = max(range(out.ndim), key=lambda axis: (out.shape[axis] > 1, strides[axis]))
    half = out.shape[axis] // 2
    for skipped, part in zip((0, half), np.split(out, [half], axis), strict=True):
        _copy(view, start + skipped * strides[axis], strides, part)


def deferred(
    shape: tuple[int, ...], dtype: np.dtype, fortran: bool, unpack: Callable[[], Array]
) -> Array:
    """An array that has to be unpacked whole, which happens on its first read."""
    unpacked = cache(unpack)
    grain = page_grain(shape, strides_of(shape, dtype.itemsize, fortran))
    return Array(shape, dtype, grain, lambda box: unpacked().read(box))


def of_parts(real: Array, imaginary: Array) -> Array:
    def read(box: Box) -> np.ndarray:
        return _join(real.read(box), imaginary.read(box))

    return Array(real.shape, np.dtype(np.complex64), real.grain, read)


def of_pairs(pairs: Array) -> Array:
    """Join a last axis of real and imaginary parts."""

    def read(box: Box) -> np.ndarray:
        values = pairs.read((*box, slice(0, 2)))
        return _join(values[..., 0], values[..., 1])

    return Array(pairs.shape[:-1], np.dtype(np.complex64), pairs.grain[:-1], read)


def as_complex64(values: np.ndarray) -> np.ndarray:
    """Convert native or compound complex values."""
    if parts := _parts(values.dtype):
        return _join(values[parts[0]], values[parts[1]])
    return values.astype(np.complex64, copy=False)


def _join(real: np.ndarray, imaginary: np.ndarray) -> np.ndarray:
    values = np.empty_like(real, np.complex64)
    values.real, values.imag = real, imaginary
    return values


def _parts(dtype: np.dtype) -> tuple[str, str] | None:
    """Name the real and the imaginary field, if this is a compound of those two."""
    names = {name.lower(): name for name in dtype.names or ()}
    for real, imaginary in _PARTS:
        if names.keys() == {real, imaginary} and all(dtype[i].kind in "iuf" for i in (0, 1)):
            return names[real], names[imaginary]
    return None
