"""What a file holds, from its headers alone."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cpmamba.io import hdf5, opening, raw
from cpmamba.io.arrays import Array
from cpmamba.io.axes import STANDARD, parse_axes
from cpmamba.io.choice import Contents, choose
from cpmamba.io.source import reading


@dataclass(frozen=True)
class Variable:
    name: str
    shape: tuple[int, ...]
    type: str


@dataclass(frozen=True)
class Stored:
    """`variable` holds the CSI, and `axes` names each of its `lengths`, in the file's order."""

    variables: tuple[Variable, ...]
    variable: str
    axes: tuple[str, ...]
    lengths: tuple[int, ...]


def variables_in(path: str | os.PathLike[str]) -> tuple[Variable, ...]:
    """List a file's arrays, whether or not they are CSI. A file that cannot be parsed has none."""
    try:
        with reading(path):
            contents = _contents(Path(path).expanduser(), {})
    except ValueError:
        return ()
    return _listed(contents) if contents else ()


def describe(path: str | os.PathLike[str], options: Mapping[str, Any]) -> Stored | None:
    """Describe a file that `read` opens with these options. A Wi-Fi capture has no arrays."""
    path = Path(path).expanduser()
    if (contents := _contents(path, options)) is None:
        return None
    if path.suffix.lower() in (".h5", ".hdf5") and hdf5.read(opening.open_source(path), path):
        return Stored(_listed(contents), "observed", STANDARD, contents.variables["observed"].shape)
    layout = options.get("layout") and options["layout"].lower()
    choice = choose(contents, layout, _names(options), options.get("variable"))
    return Stored(_listed(contents), choice.variable, choice.names, choice.parts[0].shape)


def _contents(path: Path, options: Mapping[str, Any]) -> Contents | None:
    if path.is_dir():
        return opening.folder_contents(path)
    if container := opening.CONTAINERS.get(path.suffix.lower()):
        return container(opening.open_source(path), path.stem)
    if options.get("dtype") is None:
        return None
    paired = "complex" in (_names(options) or ())
    return raw.contents(
        opening.open_source(path), options["shape"], options["dtype"], paired=paired
    )


def _names(options: Mapping[str, Any]) -> tuple[str, ...] | None:
    return None if options.get("axes") is None else parse_axes(options["axes"])


def _listed(contents: Contents) -> tuple[Variable, ...]:
    arrays = contents.variables.items()
    return tuple(Variable(name, array.shape, _type_of(array)) for name, array in arrays)


def _type_of(array: Array) -> str:
    if array.dtype.names:
        return f"complex {array.dtype[0].name}" if array.is_complex else "compound"
    return "text" if array.dtype.kind in "SU" else array.dtype.name
