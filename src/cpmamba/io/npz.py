"""NumPy's .npz: a zip archive of .npy records."""

import math
import struct
from collections.abc import Iterator
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo, is_zipfile

import numpy as np
from numpy.lib import format as npy_format

from cpmamba.csi import CSI
from cpmamba.io import limits, npy, variables
from cpmamba.io.arrays import Array, deferred
from cpmamba.io.choice import Contents
from cpmamba.io.source import Source


def contents(source: Source, stem: str) -> Contents:
    if not is_zipfile(source.open()):
        raise ValueError("it is truncated, or not a NumPy .npz archive")
    archive = ZipFile(source.open())
    members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
    limits.check("arrays", len(members), limits.VARIABLES)
    limits.check_packing(sum(member.file_size for member in members), source.size)
    arrays = {m.filename.removesuffix(".npy"): _array(source, archive, m) for m in members}
    return Contents(arrays, standard=True)


def write(path: Path, data: CSI) -> None:
    bands, fields = variables.split(data, ".npz")
    with ZipFile(path, "w") as archive:
        for name, band in bands.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                npy.write_band(member, band)
        for name, value in fields.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                npy_format.write_array(member, np.asarray(value), allow_pickle=False)


def start_of(source: Source, member: ZipInfo) -> int:
    """Return where a member's bytes lie in its archive."""
    # Its 30-byte header ends in the lengths of two fields that precede them.
    lengths = struct.unpack("<HH", source.read(member.header_offset + 26, 4))
    return member.header_offset + 30 + sum(lengths)


def _array(source: Source, archive: ZipFile, member: ZipInfo) -> Array:
    if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
        raise ValueError(f"{member.filename} is compressed in a way that NumPy does not write")
    with archive.open(member) as stream:
        header, skipped = npy.read_header(stream), stream.tell()
    if member.file_size < skipped + math.prod(header.shape) * header.dtype.itemsize:
        raise ValueError(f"{member.filename} is truncated: it is too short for {header.shape}")
    if member.compress_type == ZIP_STORED:
        return header.at(source, start_of(source, member) + skipped)

    def unpack() -> Iterator[bytes]:
        with archive.open(member) as stream:
            yield from iter(lambda: stream.read(1 << 20), b"")

    return deferred(
        header.shape,
        header.dtype,
        header.fortran,
        lambda: header.at(Source.temporary(unpack()), skipped),
    )
