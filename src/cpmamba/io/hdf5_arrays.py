"""The arrays of any HDF5 file, MATLAB's version 7.3 among them."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count

import h5py
import numpy as np

from cpmamba.csi import Grid
from cpmamba.io import limits
from cpmamba.io.arrays import Array, Box, held, mapped, page_grain, strides_of
from cpmamba.io.choice import Contents
from cpmamba.io.mat5 import text_rows
from cpmamba.io.source import Source


@contextmanager
def opened(source: Source) -> Iterator[h5py.File]:
    try:
        root = h5py.File(source.open(), "r", rdcc_nbytes=0)  # every read is of whole chunks
    except OSError:
        raise ValueError("it is truncated, or not an HDF5 file") from None
    with root:
        yield root


def contents(source: Source, stem: str) -> Contents:
    """List the data sets, and the root's attributes that state the grid or axes."""
    matlab, arrays = source.read(0, 6) == b"MATLAB", {}
    with opened(source) as root:
        for name in root.attrs:
            if name in Grid.model_fields or name.endswith("_axes"):
                arrays[name] = held(np.array(root.attrs[name]))
        for dataset in _walk(root, matlab, count(1), limits.DEPTH):
            array = _array(source, dataset)
            if array is not None and not dataset.attrs.get("MATLAB_empty"):
                arrays[dataset.name[1:]] = _as_in_matlab(array, dataset) if matlab else array
    unpacked = sum(array.size * array.dtype.itemsize for array in arrays.values())
    limits.check_packing(unpacked, source.size)
    return Contents(arrays, matlab)


def _walk(
    group: h5py.Group, matlab: bool, seen: Iterator[int], depth: int
) -> Iterator[h5py.Dataset]:
    for name in group:
        limits.check("arrays and groups", next(seen), limits.VARIABLES)
        link = group.get(name, getlink=True)
        # A soft link is a second name, and MATLAB keeps the contents of cells under #.
        if isinstance(link, h5py.SoftLink) or (matlab and name.startswith("#")):
            continue
        member = group[name] if isinstance(link, h5py.HardLink) else None
        is_array = isinstance(member, h5py.Dataset)
        if member is None or (is_array and (member.is_virtual or member.external)):
            raise ValueError(f"{name} is a link to another file, and links are never followed")
        if is_array:
            yield member
        elif isinstance(member, h5py.Group) and depth:
            yield from _walk(member, matlab, seen, depth - 1)


def _array(source: Source, dataset: h5py.Dataset) -> Array | None:
    name, shape, dtype = dataset.name, dataset.shape, dataset.dtype
    if shape == () and h5py.check_string_dtype(dtype) and dtype.hasobject:
        return held(np.array(dataset.asstr(errors="replace")[()]))
    if shape is None or dtype.hasobject or dtype.shape:
        return None
    offset = dataset.id.get_offset() if dataset.id.get_storage_size() else None
    if offset is not None and dataset.id.get_type() == h5py.h5t.py_create(dtype, logical=True):
        return mapped(source, offset, shape, dtype)
    grain = dataset.chunks or page_grain(shape, strides_of(shape, dtype.itemsize))
    limits.check("bytes in a chunk", math.prod(grain) * dtype.itemsize, limits.LOADED_BYTES)

    def read(box: Box) -> np.ndarray:
        with opened(source) as root:
            return np.asarray(root[name][box])

    return Array(shape, dtype, grain, read)


def _as_in_matlab(array: Array, dataset: h5py.Dataset) -> Array:
    """HDF5 shows MATLAB's axes in reverse, and its text and truth values as integers."""
    array = array.with_axes(range(len(array.shape))[::-1])
    kind = np.asarray(dataset.attrs.get("MATLAB_class", "")).astype(str)
    if kind == "char" and len(array.shape) == 2:
        return text_rows(array)
    return array.through(lambda part: part != 0, np.dtype(bool)) if kind == "logical" else array
