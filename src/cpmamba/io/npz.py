"""NumPy's .npz: `csi` in the standard axes, with the grid and facts under their own names."""

import json
import shutil
import struct
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any
from zipfile import ZIP_STORED, ZipFile, ZipInfo, is_zipfile

import numpy as np
from numpy.lib import format as npy_format

from cpmamba.csi import CSI, Grid, check_layout
from cpmamba.io import npy
from cpmamba.io.bands import MappedBand

RESERVED = {"csi", "target", "subcarrier_offset", "origin", *Grid.model_fields}
KNOWN_FACTS = {"speed_kmh", "track"}


def read(file: IO[bytes]) -> CSI:
    if not is_zipfile(file):
        raise ValueError("it is truncated, or not a NumPy .npz archive")
    with ZipFile(file) as archive:
        members = {
            member.filename.removesuffix(".npy"): member
            for member in archive.infolist()
            if member.filename.endswith(".npy")
        }
        if "csi" not in members and len(members) != 1:
            held = ", ".join(members) or "no arrays"
            raise ValueError(f"it needs an array named csi, or only one array, but holds {held}")
        observed = _map(file, archive, members.pop("csi" if "csi" in members else min(members)))
        check_layout(observed.shape, observed.dtype.kind == "c")
        target = None
        if {"target", "subcarrier_offset"} <= members.keys():
            target = _map(file, archive, members.pop("target"))

        samples = observed.shape[0]
        fields: dict[str, Any] = {}
        facts = {}
        for name, member in members.items():
            shape = _map(file, archive, member).shape
            if name in RESERVED - {"target"}:
                fields[name] = _load(archive, member).squeeze().tolist()
            elif name in KNOWN_FACTS and not shape:
                facts[name] = np.full(samples, _load(archive, member))
            elif name in KNOWN_FACTS or shape == (samples,):
                facts[name] = _load(archive, member).ravel()
    offset = int(fields.pop("subcarrier_offset", 0))
    origin = json.loads(fields.pop("origin", "{}"))
    return CSI(observed, Grid(**fields), target, offset, facts, origin)


def write(path: Path, data: CSI) -> None:
    if clashes := RESERVED & data.facts.keys():
        raise ValueError(f"a fact cannot be named {min(clashes)!r} in .npz; rename it or use .h5")
    bands = {"csi": data.observed}
    fields = {**data.grid.model_dump(exclude_defaults=True), **data.facts}
    if data.target is not None:
        bands["target"] = data.target
        fields["subcarrier_offset"] = data.subcarrier_offset
    if data.origin:
        fields["origin"] = json.dumps(dict(data.origin))
    with ZipFile(path, "w") as archive:
        for name, band in bands.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                npy.write_band(member, band)
        for name, value in fields.items():
            with archive.open(f"{name}.npy", "w") as member:
                npy_format.write_array(member, np.asarray(value), allow_pickle=False)


def _load(archive: ZipFile, member: ZipInfo) -> np.ndarray:
    with archive.open(member) as stream:
        return npy_format.read_array(stream, allow_pickle=False)


def _map(file: IO[bytes], archive: ZipFile, member: ZipInfo) -> MappedBand:
    """Map a member in place or, if it is compressed, from an unpacked temporary copy."""
    if member.compress_type == ZIP_STORED:
        # A member's 30-byte header ends in the lengths of two fields that precede its data.
        file.seek(member.header_offset + 26)
        file.seek(sum(struct.unpack("<HH", file.read(4))), 1)
        return npy.map_array(file)
    with archive.open(member) as packed, TemporaryFile() as unpacked:
        shutil.copyfileobj(packed, unpacked)
        unpacked.seek(0)
        return npy.map_array(unpacked)
