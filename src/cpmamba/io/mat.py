"""MATLAB's .mat: `csi` is sample x time x antenna x subcarrier, as MATLAB shows it."""

import math
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from cpmamba.csi import CSI, Band
from cpmamba.io import hdf5_arrays, mat5, variables
from cpmamba.io.axes import STANDARD
from cpmamba.io.bands import SPARE_VALUES, blocks, written_type
from cpmamba.io.choice import Contents
from cpmamba.io.source import Source

# Version 5 opens everywhere, but is written from memory and ends at 2 GB.
VERSION_5_BYTES = 1 << 28
_HEADER_73 = b"MATLAB 7.3 MAT-file, Platform: cpmamba, HDF5 schema 1.00 .".ljust(116)
_HEADER_73 += bytes(8) + b"\x00\x02IM"
_CLASSES = {"float32": "single", "float64": "double", "bool": "logical"}


def contents(source: Source, stem: str) -> Contents:
    version = source.read(mat5.HEADER_BYTES - 4, 4)
    if version == _HEADER_73[-4:]:
        return hdf5_arrays.contents(source, stem)
    if version not in (b"\x00\x01IM", b"\x01\x00MI"):
        raise ValueError("it is truncated, or not a MATLAB file of version 5 to 7.3")
    return mat5.contents(source, "<" if version.endswith(b"IM") else ">")


def write(path: Path, data: CSI) -> None:
    from scipy.io import savemat

    bands, fields = variables.split(data, ".mat")
    for name, values in data.facts.items():
        if np.asarray(values).dtype.kind not in "biufcUMm":
            raise ValueError(f"the fact {name!r} must hold numbers or text")
    fields = {name: _field(value) for name, value in fields.items()}
    fields["csi_axes"] = np.array([" ".join(STANDARD)])
    size = sum(math.prod(band.shape) * written_type(band).itemsize for band in bands.values())
    if size > VERSION_5_BYTES:
        _write_73(path, bands, fields)
        return
    with path.open("wb") as file:
        savemat(
            file, {name: _whole(band) for name, band in bands.items()} | fields, oned_as="column"
        )


def _field(value: Any) -> np.ndarray:
    """A setting that is a whole number becomes a double, as MATLAB's users expect."""
    values = variables.dates_as_text(
        np.asarray(value, float if isinstance(value, int | tuple) else None)
    )
    return np.atleast_1d(values.astype(np.float32) if values.dtype == np.float16 else values)


def _whole(band: Band) -> np.ndarray:
    return np.asarray(band[np.arange(band.shape[0]), slice(None)], written_type(band))


def _write_73(path: Path, bands: dict[str, Band], fields: dict[str, np.ndarray]) -> None:
    with h5py.File(path, "w", userblock_size=512) as root:
        for name, band in bands.items():
            samples, frames, antennas, subcarriers = band.shape
            together = max(1, SPARE_VALUES // (antennas * subcarriers))  # frames in a chunk
            chunk = (min(samples, max(1, together // frames)), min(frames, together))
            dataset = _create(root, name, band.shape, written_type(band), chunk + band.shape[2:])
            for sample, frame, values in blocks(band):
                place = slice(frame, frame + values.shape[1]), slice(sample, sample + len(values))
                dataset[(..., *place)] = np.ascontiguousarray(values.T).view(dataset.dtype)
        for name, values in fields.items():
            if is_text := values.dtype.kind == "U":
                lines = [np.frombuffer(line.encode("utf-16-le"), "<u2") for line in values]
                width = max(1, *map(len, lines))
                values = np.array(
                    [np.pad(x, (0, width - len(x)), constant_values=32) for x in lines]
                )
            values = values.reshape(len(values), -1)
            dataset = _create(root, name, values.shape, values.dtype)
            dataset[...] = np.ascontiguousarray(values.T).view(dataset.dtype)
            if is_text:
                dataset.attrs.update(MATLAB_class=np.bytes_("char"), MATLAB_int_decode=np.int32(2))
    with path.open("r+b") as file:
        file.write(_HEADER_73)


def _create(
    root: h5py.File,
    name: str,
    shape: tuple[int, ...],
    dtype: np.dtype,
    chunk: tuple[int, ...] | None = None,
) -> h5py.Dataset:
    part = np.empty(0, dtype).real.dtype
    stored: Any = {"c": [("real", part), ("imag", part)], "b": np.uint8}.get(dtype.kind, dtype)
    dataset = root.create_dataset(name, shape[::-1], stored, chunks=chunk and chunk[::-1])
    dataset.attrs["MATLAB_class"] = np.bytes_(_CLASSES.get(part.name, part.name))
    if dtype.kind == "b":
        dataset.attrs["MATLAB_int_decode"] = np.int32(1)
    return dataset
