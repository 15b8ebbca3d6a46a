"""Raw I/Q: values in C order, with no header."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from cpmamba.io.arrays import mapped
from cpmamba.io.choice import UNSIGNED, Contents
from cpmamba.io.source import Source


def contents(source: Source, shape: str | Sequence[int], dtype: Any, paired: bool) -> Contents:
    """A real `dtype` means I and Q in turn, unless they are `paired` along an axis of `shape`."""
    lengths, stored = _lengths(shape), _type(dtype)
    if stored.kind != "c" and not paired:
        stored = np.dtype([("i", stored), ("q", stored)])
    needed = abs(math.prod(lengths)) * stored.itemsize
    repeats, rest = divmod(source.size, needed)
    if rest or (repeats != 1 and -1 not in lengths):
        raise ValueError(
            f"its {source.size:,} bytes do not fit the shape {lengths} at {stored.itemsize} bytes "
            f"a value, which needs {'a multiple of ' * (-1 in lengths)}{needed:,}; it is "
            "truncated, or --shape or --dtype is wrong"
        )
    lengths = tuple(repeats if length == -1 else length for length in lengths)
    return Contents({"csi": mapped(source, 0, lengths, stored)}, standard=True)


def _lengths(shape: str | Sequence[int]) -> tuple[int, ...]:
    try:
        if isinstance(shape, str):
            shape = [int(part) for part in shape.replace(",", " ").replace("x", " ").split()]
        lengths = tuple(map(operator.index, shape))
    except (ValueError, TypeError):
        lengths = ()
    if not lengths or [length for length in lengths if length < 1] not in ([], [-1]):
        raise ValueError(f"shape takes sizes such as -1,32,48, with at most one -1, not {shape!r}")
    return lengths


def _type(dtype: Any) -> np.dtype:
    try:
        stored = np.dtype(dtype)
    except (TypeError, ValueError, SyntaxError):
        stored = np.dtype(object)
    if stored.kind == "u":
        raise ValueError(UNSIGNED)
    if stored.kind not in "ifc":
        raise ValueError(f"dtype takes a type such as complex64, int16 or >i2, not {dtype!r}")
    return stored
