"""The project's own format: versioned HDF5 with both bands, the grid, facts and origin."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

import h5py
import numpy as np

from cpmamba.csi import CSI, Band, Grid
from cpmamba.io.bands import MappedBand, blocks

FORMAT = "cpmamba-csi"
VERSION = 1


def read(file: IO[bytes]) -> CSI:
    try:
        root = h5py.File(file, "r")
    except OSError:
        raise ValueError("it is truncated, or not an HDF5 file") from None
    with root:
        if str(root.attrs.get("format")) != FORMAT:
            raise ValueError("it is HDF5, but not a cpmamba data set; save its CSI as .npy")
        if (version := int(root.attrs["version"])) > VERSION:
            raise ValueError(
                f"its format version {version} is newer than {VERSION}; upgrade cpmamba"
            )
        facts = _member(root, "facts")
        return CSI(
            observed=_map(file, root, "observed"),
            grid=Grid(**json.loads(root.attrs["grid"])),
            target=_map(file, root, "target") if "target" in list(root) else None,
            subcarrier_offset=int(root.attrs["subcarrier_offset"]),
            facts={name: _decode(_member(facts, name)[()]) for name in facts},
            origin=json.loads(root.attrs["origin"]),
        )


def write(path: Path, data: CSI) -> None:
    write_batches(path, [data], len(data))


def write_batches(path: Path, batches: Iterable[CSI], samples: int) -> None:
    if samples < 1:
        raise ValueError(f"samples must be at least 1, not {samples}")
    facts: dict[str, list[np.ndarray]] = {}
    done = 0
    with h5py.File(path, "w") as root:
        for batch in batches:
            if not done:
                first = _describe(batch)
                _start(root, batch, samples)
            if changed := [key for key, value in _describe(batch).items() if value != first[key]]:
                raise ValueError(f"the batch at sample {done} differs in its {changed[0]}")
            if done + len(batch) > samples:
                raise ValueError(f"the batches hold more than the {samples} samples announced")
            for name, band in _bands(batch).items():
                for sample, frame, values in blocks(band):
                    rows = slice(done + sample, done + sample + len(values))
                    root[name][rows, frame : frame + values.shape[1]] = values
            for name, values in batch.facts.items():
                facts.setdefault(name, []).append(values)
            done += len(batch)
        if done != samples:
            raise ValueError(f"the batches hold {done} of the {samples} samples announced")
        for name, parts in facts.items():
            root["facts"][name] = _encode(name, np.concatenate(parts))


def _bands(data: CSI) -> dict[str, Band]:
    bands = {"observed": data.observed, "target": data.target}
    return {name: band for name, band in bands.items() if band is not None}


def _describe(batch: CSI) -> dict[str, Any]:
    """Return what all batches of one file share."""
    return {
        "shape": [band.shape[1:] for band in _bands(batch).values()],
        "grid": batch.grid,
        "subcarrier_offset": batch.subcarrier_offset,
        "facts": set(batch.facts),
        "origin": batch.origin,
    }


def _start(root: h5py.File, first: CSI, samples: int) -> None:
    root.attrs.update(
        format=FORMAT,
        version=VERSION,
        grid=first.grid.model_dump_json(),
        subcarrier_offset=first.subcarrier_offset,
        origin=json.dumps(dict(first.origin)),
    )
    root.create_group("facts", track_order=True)
    for name, band in _bands(first).items():
        root.create_dataset(name, (samples, *band.shape[1:]), np.complex64)


def _member(group: h5py.Group, name: str) -> Any:
    """Open a member, unless that could lead to another file."""
    if name not in list(group):
        raise ValueError(f"it is incomplete: {name} is missing")
    if isinstance(group.get(name, getlink=True), h5py.HardLink):
        member = group[name]
        if not isinstance(member, h5py.Dataset) or not (member.is_virtual or member.external):
            return member
    raise ValueError(f"{name} is a link, and links are never followed")


def _map(file: IO[bytes], root: h5py.File, name: str) -> MappedBand:
    dataset = _member(root, name)
    if (offset := dataset.id.get_offset()) is None:
        raise ValueError(f"{name} is chunked or unwritten; h5repack -l CONTI undoes chunking")
    return MappedBand(file, offset, dataset.shape, dataset.dtype)


def _encode(name: str, values: np.ndarray) -> np.ndarray:
    if "/" in name or values.dtype.kind not in "biufcU":
        raise ValueError(f"the fact {name!r} must hold numbers or text, with no / in its name")
    return np.char.encode(values, "utf-8") if values.dtype.kind == "U" else values


def _decode(values: np.ndarray) -> np.ndarray:
    return np.char.decode(values, "utf-8") if values.dtype.kind == "S" else values
