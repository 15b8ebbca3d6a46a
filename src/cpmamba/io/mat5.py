"""The arrays of MATLAB's formats 5, 6 and 7, which share one structure.

SciPy's reader would load each variable whole, and trust the sizes in its header.
"""

import math
import struct
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import count

import numpy as np

from cpmamba.io import limits
from cpmamba.io.arrays import Array, Box, deferred, held, mapped, of_parts, strides_of
from cpmamba.io.choice import Contents
from cpmamba.io.source import Source

HEADER_BYTES = 128
# Types of elements, and the classes of arrays.
_MATRIX, _COMPRESSED, _UTF8 = 14, 15, 16
_TYPES = {
    1: "i1",
    2: "u1",
    3: "i2",
    4: "u2",
    5: "i4",
    6: "u4",
    7: "f4",
    9: "f8",
    12: "i8",
    13: "u8",
}
_TYPES |= {17: "u2", 18: "u4"}  # UTF-16 and UTF-32
_STRUCT, _CHAR = 2, 4
_NUMBERS = dict(enumerate(["f8", "f4", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"], 6))
_IS_COMPLEX, _IS_LOGICAL = 0x800, 0x200


@dataclass(frozen=True)
class _Element:
    """A tagged run of bytes. `peek` reads those near its start; `source` may have to unpack."""

    kind: int
    start: int
    size: int
    end: int  # with its padding
    order: str
    peek: Callable[[int, int], bytes]
    source: Callable[[], Source]

    def at(self, offset: int) -> "_Element":
        """Return the element whose tag lies at `offset` in the same stream."""
        kind, size = struct.unpack(self.order + "II", self.peek(offset, 8))
        if kind >> 16:  # up to four bytes share the tag
            return replace(
                self, kind=kind & 0xFFFF, start=offset + 4, size=kind >> 16, end=offset + 8
            )
        padding = 0 if kind == _COMPRESSED else -size % 8
        return replace(
            self, kind=kind, start=offset + 8, size=size, end=offset + 8 + size + padding
        )

    def numbers(self) -> list[int]:
        return np.frombuffer(self.content(), self.order + "i4").tolist()

    def content(self) -> bytes:
        limits.check("bytes in a name or a text", self.size, 1 << 26)
        return self.peek(self.start, self.size)

    def unpacked(self) -> "_Element":
        return replace(self, peek=self.source().read)


def contents(source: Source, order: str) -> Contents:
    """`order` is the file's byte order, < or >."""
    arrays: dict[str, Array] = {}
    seen, unpacked = count(1), 0
    element = _Element(0, 0, 0, HEADER_BYTES, order, source.read, lambda: source)
    while element.end < source.size:
        source.require(element.end + 8)
        matrix = element = element.at(element.end)
        source.require(element.start + element.size)
        if element.kind == _COMPRESSED:
            matrix = _inflated(source, element)
        limits.check_packing(unpacked := unpacked + matrix.size, source.size)
        arrays.update(_arrays(matrix, None, seen, limits.DEPTH))
    return Contents(arrays, matlab=True)


def text_rows(codes: Array) -> Array:
    """Read a matrix of character codes as one string per row, less the spaces that pad it."""
    rows, width = codes.shape

    def read(box: Box) -> np.ndarray:
        lines = codes.load().astype("<u2")[box[0]]
        return np.array([row.tobytes().decode("utf-16-le", "replace").rstrip() for row in lines])

    return Array((rows,), np.dtype(f"U{width}"), (rows,), read)


def _inflated(source: Source, packed: _Element) -> _Element:
    """Return the matrix in a compressed element, having unpacked only its start."""

    def blocks(limit: int) -> Iterator[bytes]:
        stream, end = zlib.decompressobj(), packed.start + packed.size
        for offset in range(packed.start, end, 1 << 16):
            block = stream.decompress(source.read(offset, min(1 << 16, end - offset)), limit + 1)
            if (limit := limit - len(block)) < 0:
                raise ValueError("it is damaged: a variable is longer than its header says")
            yield block
        if not stream.eof:
            raise ValueError("it is damaged: a compressed variable ends early")

    start = zlib.decompressobj().decompress(source.read(packed.start, 1 << 13), 1 << 12)
    matrix = replace(packed, peek=lambda offset, size: start[offset : offset + size]).at(0)
    return replace(matrix, source=cache(lambda: Source.temporary(blocks(matrix.end))))


def _arrays(
    matrix: _Element, path: str | None, seen: Iterator[int], depth: int
) -> Iterator[tuple[str, Array]]:
    """Yield a matrix, or the fields of a struct. Cells, sparse arrays and objects give nothing."""
    limits.check("arrays", next(seen), limits.VARIABLES)
    if matrix.kind != _MATRIX:
        raise ValueError("it is damaged: it holds something other than variables")
    if not matrix.size:
        return
    flags = (tag := matrix.at(matrix.start)).numbers()[0]
    if (kind := flags & 0xFF) not in (_STRUCT, _CHAR, *_NUMBERS):
        return
    shape = tuple((tag := tag.at(tag.end)).numbers())
    name = (tag := tag.at(tag.end)).content().decode(errors="replace")
    if not (path := path or name):
        return
    if kind == _STRUCT:
        if math.prod(shape) == 1 and depth:
            (width,) = (tag := tag.unpacked().at(tag.end)).numbers()
            names = (tag := tag.at(tag.end)).content()
            for start in range(0, len(names), max(1, width)):
                field = names[start : start + width].partition(b"\0")[0].decode(errors="replace")
                yield from _arrays(tag := tag.at(tag.end), f"{path}/{field}", seen, depth - 1)
    elif min(shape, default=-1) < 0 or math.prod(shape) > matrix.size:
        raise ValueError(f"it is damaged: {path} is too short for its shape {shape}")
    elif kind != _CHAR:
        dtype = np.dtype(bool if flags & _IS_LOGICAL else _NUMBERS[kind])
        dtype = np.dtype(np.complex64) if flags & _IS_COMPLEX else dtype
        yield path, deferred(shape, dtype, True, lambda: _values(tag, shape, dtype))
    elif len(shape) == 2 and all(shape):
        codes = np.dtype(np.uint16)
        yield path, text_rows(deferred(shape, codes, True, lambda: _values(tag, shape, codes)))


def _values(name: _Element, shape: tuple[int, ...], dtype: np.dtype) -> Array:
    """Map what follows an array's name. Whole numbers may be stored in a smaller type."""
    first = name.unpacked().at(name.end)
    if first.kind == _UTF8:
        codes = np.frombuffer(first.content().decode().encode("utf-16-le"), "<u2")
        return held(codes.reshape(shape, order="F"))

    def plane(element: _Element) -> Array:
        stored = np.dtype(element.order + _TYPES[element.kind])
        if element.size != math.prod(shape) * stored.itemsize:
            raise ValueError(f"it is damaged: {element.size:,} bytes cannot have shape {shape}")
        strides = strides_of(shape, stored.itemsize, fortran=True)
        return mapped(element.source(), element.start, shape, stored, strides)

    if dtype.kind == "c":
        return of_parts(plane(first), plane(first.at(first.end)))
    return plane(first).through(lambda part: part.astype(dtype), dtype)
