"""Read and write data sets."""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from cpmamba.csi import CSI, as_csi
from cpmamba.io import hdf5, mat, npy, npz
from cpmamba.io.atomic import atomic_output, check_output
from cpmamba.io.opening import read

__all__ = [
    "atomic_output",
    "check_output",
    "check_writable",
    "read",
    "read_or_wrap",
    "write",
    "write_batches",
    "write_staged",
]

Handler = TypeVar("Handler")

WRITERS: dict[str, Callable[[Path, CSI], None]] = {
    ".h5": hdf5.write,
    ".hdf5": hdf5.write,
    ".mat": mat.write,
    ".npy": npy.write,
    ".npz": npz.write,
}


def read_or_wrap(data: Any) -> CSI:
    """Return a data set for a path, an array, a tensor or a data set."""
    return read(data) if isinstance(data, str | os.PathLike) else as_csi(data)


def check_writable(path: str | os.PathLike[str], overwrite: bool = False) -> None:
    """Refuse a path that `write` would refuse, before the work that makes the data."""
    _by_suffix(WRITERS, path, "write")
    if Path(path).expanduser().is_dir():
        raise ValueError(f"cannot write {path}: it is a folder")
    check_output(path, overwrite)


def write(path: str | os.PathLike[str], data: Any, overwrite: bool = False) -> None:
    """Write a data set or array as complex64. A .npy file keeps only the observed band."""
    check_writable(path, overwrite)
    data = as_csi(data)
    with atomic_output(path, overwrite) as draft:
        _by_suffix(WRITERS, path, "write")(draft, data)


def write_batches(
    path: str | os.PathLike[str], batches: Iterable[CSI], samples: int, overwrite: bool = False
) -> None:
    """Stream consecutive batches of one data set, `samples` in all, into a .h5 file."""
    _by_suffix(dict.fromkeys((".h5", ".hdf5")), path, "write")
    check_writable(path, overwrite)
    with atomic_output(path, overwrite) as draft:
        hdf5.write_batches(draft, batches, samples)


def write_staged(
    path: str | os.PathLike[str], batches: Iterable[CSI], samples: int, overwrite: bool = False
) -> None:
    """Like `write_batches`, in any format: the batches first gather in a hidden .h5 file."""
    check_writable(path, overwrite)
    writer = _by_suffix(WRITERS, path, "write")
    with atomic_output(path, overwrite) as draft:
        staged = draft if writer is hdf5.write else draft.with_suffix(".h5")
        hdf5.write_batches(staged, batches, samples)
        if staged != draft:
            writer(draft, read(staged))


def _by_suffix(handlers: Mapping[str, Handler], path: str | os.PathLike[str], verb: str) -> Handler:
    if (suffix := Path(path).suffix.lower()) not in handlers:
        raise ValueError(f"cannot {verb} {path}: its suffix must be one of {', '.join(handlers)}")
    return handlers[suffix]
