"""NumPy's .npy: the observed band alone, in the standard axes."""

from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np
from numpy.lib import format as npy_format

from cpmamba.csi import CSI, Band
from cpmamba.io.bands import MappedBand, blocks


def read(file: IO[bytes]) -> CSI:
    return CSI(map_array(file))


def write(path: Path, data: CSI) -> None:
    with path.open("wb") as file:
        write_band(file, data.observed)


def map_array(file: IO[bytes]) -> MappedBand:
    """Map the .npy record that starts at the file's position."""
    start = file.tell()
    if file.read(len(npy_format.MAGIC_PREFIX)) != npy_format.MAGIC_PREFIX:
        raise ValueError("it is not a NumPy .npy array")
    file.seek(start)
    try:
        if npy_format.read_magic(file) == (1, 0):
            shape, fortran, dtype = npy_format.read_array_header_1_0(file)
        else:
            shape, fortran, dtype = npy_format.read_array_header_2_0(file)
    except (ValueError, SyntaxError, TokenError):
        raise ValueError("its header is truncated or damaged") from None
    if dtype.hasobject:
        raise ValueError("it holds pickled objects, which are never loaded")
    return MappedBand(file, file.tell(), shape, dtype, "F" if fortran else "C")


def write_band(file: IO[bytes], band: Band) -> None:
    """Write a band as one .npy record of complex64."""
    header = {
        "descr": np.dtype(np.complex64).str,
        "fortran_order": False,
        "shape": tuple(map(int, band.shape)),
    }
    npy_format.write_array_header_1_0(file, header)
    for _, _, values in blocks(band):
        file.write(values.data)
