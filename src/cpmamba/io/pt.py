"""PyTorch's .pt: a tensor, or dictionaries and lists of tensors and numbers."""

import pickle
import warnings
from collections.abc import Iterator
from itertools import count
from typing import Any
from zipfile import ZIP_STORED, ZipFile, is_zipfile

import numpy as np

from cpmamba.io import limits
from cpmamba.io.arrays import Array, as_complex64, held, mapped, span
from cpmamba.io.choice import Contents
from cpmamba.io.npz import start_of
from cpmamba.io.source import Source

_STAND_INS = {"complex32": np.dtype([("real", "f2"), ("imag", "f2")]), "bfloat16": np.dtype("u2")}
_NUMPY = {"bool", "uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64"}
_NUMPY |= {"float16", "float32", "float64", "complex64", "complex128"}


def contents(source: Source, stem: str) -> Contents:
    """Have PyTorch describe the tensors, and map their bytes here, where pages can be let go."""
    records = _records(source)
    import torch

    try:
        with warnings.catch_warnings(action="ignore"):
            tree = torch.load(source.open(), map_location="meta", weights_only=True)
    except pickle.UnpicklingError:
        raise ValueError(
            "it holds pickled objects other than tensors, which are never loaded"
        ) from None
    arrays = {}
    for name, leaf in _leaves(tree, "", count(1), limits.DEPTH):
        if isinstance(leaf, int | float | str | np.ndarray):
            arrays[name] = held(np.array(leaf))
        elif isinstance(leaf, torch.Tensor) and leaf.layout == torch.strided:
            arrays[name or stem] = _array(source, records, leaf)
    return Contents(arrays)


def _records(source: Source) -> dict[int, int]:
    """Return the start and length of each stored record."""
    if not is_zipfile(source.open()):
        raise ValueError("it is truncated, or not a file that torch.save 1.6 or later wrote")
    with ZipFile(source.open()) as archive:
        members = archive.infolist()
        limits.check("arrays", len(members), limits.VARIABLES)
        if any(member.compress_type != ZIP_STORED for member in members):
            raise ValueError("it is not a file as torch.save writes it")
        for member in members:
            if member.filename.endswith("/byteorder") and archive.read(member) != b"little":
                raise ValueError("it was saved on a big-endian machine; save it as .npy there")
    return {start_of(source, member): member.file_size for member in members}


def _leaves(tree: Any, path: str, seen: Iterator[int], depth: int) -> Iterator[tuple[str, Any]]:
    limits.check("arrays", next(seen), limits.VARIABLES)
    if not isinstance(tree, dict | list | tuple):
        yield path, tree
    elif not isinstance(tree, dict) and tree and all(type(x) in (int, float) for x in tree):
        yield path, np.array(tree)
    elif depth:
        for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from _leaves(value, f"{path}/{key}".lstrip("/"), seen, depth - 1)


def _array(source: Source, records: dict[int, int], tensor: Any) -> Array:
    kind = str(tensor.dtype).removeprefix("torch.")
    if kind not in (*_NUMPY, *_STAND_INS):
        raise ValueError(f"it holds a tensor of {kind}; convert that to float32 or complex64")
    dtype = _STAND_INS[kind] if kind in _STAND_INS else np.dtype(kind)
    shape, strides = tuple(tensor.shape), [step * dtype.itemsize for step in tensor.stride()]
    if not tensor.numel():
        return held(np.empty(shape, dtype))
    # Described under "Layout Control" in PyTorch's notes on serialization.
    start = tensor.untyped_storage()._checkpoint_offset
    skipped = tensor.storage_offset() * dtype.itemsize
    if skipped + span(shape, strides, dtype.itemsize) > records.get(start, 0):
        raise ValueError("a tensor's values are missing, or not where torch.save puts them")
    limits.check_packing(tensor.numel() * dtype.itemsize, source.size)  # it may be expanded
    array = mapped(source, start + skipped, shape, dtype, strides)
    if kind == "bfloat16":
        array = array.through(lambda part: (part.astype("u4") << 16).view("f4"), np.dtype("f4"))
    if tensor.is_conj():
        array = array.through(lambda part: as_complex64(part).conj(), np.dtype(np.complex64))
    return array.through(np.negative, array.dtype) if tensor.is_neg() else array
