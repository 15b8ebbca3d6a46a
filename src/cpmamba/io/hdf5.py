"""The project's own format: versioned HDF5 with everything that a data set has."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from cpmamba.csi import CSI, Band, Grid, check_layout
from cpmamba.io import hdf5_arrays
from cpmamba.io.axes import STANDARD, Axes
from cpmamba.io.bands import blocks, written_type
from cpmamba.io.source import Source
from cpmamba.io.variables import as_text, dates_as_text
from cpmamba.settings import check_version

FORMAT = "cpmamba-csi"
VERSION = 2  # a file with no mask and no timestamps is written as 1, which more releases read


def read(source: Source, path: object) -> CSI | None:
    """Open a data set, or return `None` for HDF5 in another layout."""
    with hdf5_arrays.opened(source) as root:
        if str(root.attrs.get("format")) != FORMAT:
            return None
        check_version(int(root.attrs["version"]), VERSION)
        grid, origin = (json.loads(root.attrs[name]) for name in ("grid", "origin"))
        offset = int(root.attrs["subcarrier_offset"])
    arrays = hdf5_arrays.contents(source, "").variables
    if "observed" not in arrays:
        raise ValueError("it is incomplete: observed is missing")

    def band(name: str) -> Any:
        if (array := arrays.get(name)) is None:
            return None
        check_layout(array.shape, array.is_complex, name)
        return Axes(STANDARD, array.shape, path).band(array)

    observed, mask, times = band("observed"), arrays.get("mask"), arrays.get("timestamps_s")
    axes = Axes(STANDARD, observed.shape, path)
    return CSI(
        observed=observed,
        grid=Grid(**grid),
        target=band("target"),
        subcarrier_offset=offset,
        facts={
            name.removeprefix("facts/"): as_text(array.load())
            for name, array in arrays.items()
            if name.startswith("facts/")
        },
        origin=origin,
        mask=None if mask is None else axes.mask("mask", mask, matlab=False),
        timestamps_s=None if times is None else times.load(),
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
            if batch.timestamps_s is not None:
                root["timestamps_s"][done : done + len(batch)] = batch.timestamps_s
            for name, values in batch.facts.items():
                facts.setdefault(name, []).append(values)
            done += len(batch)
        if done != samples:
            raise ValueError(f"the batches hold {done} of the {samples} samples announced")
        for name, parts in facts.items():
            root["facts"][name] = _encode(name, np.concatenate(parts))


def _bands(data: CSI) -> dict[str, Band]:
    bands = {"observed": data.observed, "target": data.target, "mask": data.mask}
    return {name: band for name, band in bands.items() if band is not None}


def _describe(batch: CSI) -> dict[str, Any]:
    """Return what all batches of one file share."""
    return {
        "shape": {name: band.shape[1:] for name, band in _bands(batch).items()},
        "timestamps": batch.timestamps_s is None,
        "grid": batch.grid,
        "subcarrier_offset": batch.subcarrier_offset,
        "facts": set(batch.facts),
        "origin": batch.origin,
    }


def _start(root: h5py.File, first: CSI, samples: int) -> None:
    root.attrs.update(
        format=FORMAT,
        version=1 if first.mask is None and first.timestamps_s is None else VERSION,
        grid=first.grid.model_dump_json(),
        subcarrier_offset=first.subcarrier_offset,
        origin=json.dumps(dict(first.origin)),
    )
    root.create_group("facts", track_order=True)
    for name, band in _bands(first).items():
        root.create_dataset(name, (samples, *band.shape[1:]), written_type(band))
    if first.timestamps_s is not None:
        root.create_dataset("timestamps_s", (samples, first.shape[1]), np.float64)


def _encode(name: str, values: np.ndarray) -> np.ndarray:
    values = dates_as_text(values)
    if "/" in name or values.dtype.kind not in "biufcU":
        raise ValueError(f"the fact {name!r} must hold numbers or text, with no / in its name")
    return np.char.encode(values, "utf-8") if values.dtype.kind == "U" else values
