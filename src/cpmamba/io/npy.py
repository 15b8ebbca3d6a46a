"""NumPy's .npy: one array."""

from pathlib import Path
from tokenize import TokenError
from typing import IO, NamedTuple

import numpy as np
from numpy.lib import format as npy_format

from cpmamba.csi import CSI, Band
from cpmamba.io.arrays import Array, mapped, strides_of
from cpmamba.io.bands import blocks, written_type
from cpmamba.io.choice import Contents
from cpmamba.io.source import Source
from cpmamba.timeline import on_even_clock


class Header(NamedTuple):
    shape: tuple[int, ...]
    fortran: bool
    dtype: np.dtype

    def at(self, source: Source, offset: int) -> Array:
        strides = strides_of(self.shape, self.dtype.itemsize, self.fortran)
        return mapped(source, offset, self.shape, self.dtype, strides)


def contents(source: Source, stem: str) -> Contents:
    file = source.open()
    header = read_header(file)
    return Contents({stem: header.at(source, file.tell())}, standard=True)


def read_header(file: IO[bytes]) -> Header:
    """Read the start of a .npy record, and leave the file at its values."""
    start = file.read(npy_format.MAGIC_LEN)
    if not start.startswith(npy_format.MAGIC_PREFIX):
        raise ValueError("it is not a NumPy .npy array")
    try:
        if start.endswith(b"\x01\x00"):
            header = Header(*npy_format.read_array_header_1_0(file))
        else:
            header = Header(*npy_format.read_array_header_2_0(file))
    except (ValueError, SyntaxError, TokenError):
        raise ValueError("its header is truncated or damaged") from None
    if header.dtype.hasobject:
        raise ValueError("it holds pickled objects, which are never loaded")
    if min(header.shape, default=0) < 0:
        raise ValueError(f"its header is damaged: the shape is {header.shape}")
    return header


def write(path: Path, data: CSI) -> None:
    """Write the observed band. With no timestamps to show them, lost frames become zeros."""
    if data.mask is not None:
        raise ValueError("a .npy file cannot hold the data's mask; write .h5, .npz or .mat")
    with path.open("wb") as file:
        write_band(file, on_even_clock(data).observed)


def write_band(file: IO[bytes], band: Band) -> None:
    """Write a band as one .npy record."""
    header = {
        "descr": written_type(band).str,
        "fortran_order": False,
        "shape": tuple(map(int, band.shape)),
    }
    npy_format.write_array_header_1_0(file, header)
    for _, _, values in blocks(band):
        file.write(values.data)
