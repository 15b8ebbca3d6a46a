"""Open any file of CSI. A format is one module, and one line in `CONTAINERS`."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from cpmamba.csi import CSI, Grid
from cpmamba.io import hdf5, hdf5_arrays, mat, npy, npz, pt, raw, variables, wifi
from cpmamba.io.arrays import Array
from cpmamba.io.axes import parse_axes
from cpmamba.io.choice import Contents, choose
from cpmamba.io.layouts import LAYOUTS
from cpmamba.io.source import Source, reading
from cpmamba.io.wifi_packets import CAPTURES
from cpmamba.settings import check_version, unknown_name

# Each lists a file's arrays, given the file and the name for an array that has none.
CONTAINERS: dict[str, Callable[[Source, str], Contents]] = {
    ".h5": hdf5_arrays.contents,
    ".hdf5": hdf5_arrays.contents,
    ".mat": mat.contents,
    ".npy": npy.contents,
    ".npz": npz.contents,
    ".pt": pt.contents,
    ".pth": pt.contents,
}


def read(
    path: str | os.PathLike[str],
    *,
    layout: str | None = None,
    axes: str | Sequence[str] | None = None,
    variable: str | None = None,
    shape: str | Sequence[int] | None = None,
    dtype: Any = None,
    mask: str | None = None,
    timestamps: str | None = None,
    interval_s: float | None = None,
    spacing_hz: float | None = None,
    carrier_hz: float | None = None,
) -> CSI:
    """Open a file of CSI, or a folder of LLM4CP's or CSI-4CAST's. Values are read on demand.

    `layout` names the tool that made it, or `axes` names its axes in order, from sample, time,
    user_antenna, antenna, subcarrier and complex. `variable` picks the array. Raw I/Q needs `shape`
    and `dtype`. `mask` and `timestamps` name arrays beside the CSI. The rest state the grid.
    """
    layout = layout and layout.lower()
    if layout is not None and layout not in (known := [*LAYOUTS, *CAPTURES]):
        raise unknown_name("layout", layout, known)
    if layout is not None and axes is not None:
        raise ValueError("give layout or axes, not both")
    names = None if axes is None else parse_axes(axes)
    stated = Grid(interval_s=interval_s, spacing_hz=spacing_hz, carrier_hz=carrier_hz)
    grid = stated.model_dump(exclude_defaults=True)
    options = {"axes": axes, "variable": variable, "shape": shape, "dtype": dtype}
    options |= {"mask": mask or None, "timestamps": timestamps or None}

    with reading(path):
        found = _open(Path(path).expanduser(), layout, names, shape, dtype)
        if isinstance(found, Contents):
            if version := found.variables.get("cpmamba_version"):
                check_version(int(version.load().item()), variables.VERSION)
            choice = choose(found, layout, names, variable)
            found = variables.assemble(found, choice, path, mask, timestamps, grid)
        else:
            options["layout"] = None if layout in CAPTURES else layout
            if needless := [name for name, value in options.items() if value is not None]:
                raise ValueError(f"it describes itself, so leave out --{needless[0]}")
            found = replace(found, mask=None) if mask == "" else found
            found = replace(found, timestamps_s=None) if timestamps == "" else found
    return replace(found, grid=found.grid.replace(**grid))


def _open(
    path: Path, layout: str | None, names: tuple[str, ...] | None, shape: Any, dtype: Any
) -> Contents | CSI:
    """Return a file's arrays, or its data set if the format says all there is to say."""
    if path.is_dir():
        return folder_contents(path)
    source, suffix = open_source(path), path.suffix.lower()
    if layout in CAPTURES:
        return wifi.read(source, layout, path)
    if shape is not None or dtype is not None:
        if suffix in CONTAINERS or shape is None or dtype is None:
            raise ValueError("--shape and --dtype go together, and only with raw I/Q")
        return raw.contents(source, shape, dtype, paired="complex" in (names or ()))
    if suffix in (".h5", ".hdf5") and (own := hdf5.read(source, path)) is not None:
        return own
    if suffix in CONTAINERS:
        return CONTAINERS[suffix](source, path.stem)
    if suffix == ".dat":
        return wifi.read(source, "intel5300", path)
    raise ValueError(f"its suffix is none of {', '.join(CONTAINERS)} and .dat; {wifi.OTHER_KINDS}")


def open_source(path: Path) -> Source:
    if not path.is_file():
        raise ValueError("it is not a file" if path.exists() else "it does not exist")
    if path.stat().st_size == 0:
        raise ValueError("it is empty")
    with path.open("rb") as file:
        return Source(file)


def folder_contents(folder: Path) -> Contents:
    """Gather the files that are named like the parts of a known layout."""
    arrays: dict[str, Array] = {}
    matlab = False
    for path in sorted(folder.iterdir()):
        suffix = path.suffix.lower()
        if suffix in CONTAINERS and any(layout.sets([path.stem]) for layout in LAYOUTS.values()):
            try:
                found = CONTAINERS[suffix](open_source(path), path.stem)
            except ValueError as error:
                raise ValueError(f"{path.name}: {error}") from error
            own = [path.stem] if path.stem in found.variables else list(found.variables)
            if len(own) != 1 or path.stem in arrays:
                raise ValueError(f"it needs exactly one array for {path.stem}")
            arrays[path.stem], matlab = found.variables[own[0]], found.matlab
    if not arrays:
        raise ValueError("it is a folder with no files of LLM4CP or CSI-4CAST; name a file in it")
    return Contents(arrays, matlab)
