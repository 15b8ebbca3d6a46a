"""Read and write data sets. Each layout is one module and one line in `READERS` or `WRITERS`."""

import os
import struct
import zlib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import IO, Any, TypeVar
from zipfile import BadZipFile

from cpmamba.csi import CSI, as_csi
from cpmamba.io import hdf5, npy, npz
from cpmamba.io.atomic import atomic_output, check_output

__all__ = [
    "atomic_output",
    "check_output",
    "check_writable",
    "read",
    "read_or_wrap",
    "write",
    "write_batches",
]

Handler = TypeVar("Handler")

READERS: dict[str, Callable[[IO[bytes]], CSI]] = {
    ".h5": hdf5.read,
    ".hdf5": hdf5.read,
    ".npy": npy.read,
    ".npz": npz.read,
}
WRITERS: dict[str, Callable[[Path, CSI], None]] = {
    ".h5": hdf5.write,
    ".hdf5": hdf5.write,
    ".npy": npy.write,
    ".npz": npz.write,
}
# What the parsers of h5py and zipfile raise on bytes that they do not expect.
_DAMAGE = (BadZipFile, EOFError, KeyError, RuntimeError, TypeError, struct.error, zlib.error)


def read(path: str | os.PathLike[str]) -> CSI:
    """Open a .h5, .npy or .npz file. Its bands are read on demand."""
    source = Path(path).expanduser()
    if not source.is_file():
        cause = "it is not a file" if source.exists() else "it does not exist"
        raise ValueError(f"cannot read {path}: {cause}")
    reader = _by_suffix(READERS, path, "read")
    if source.stat().st_size == 0:
        raise ValueError(f"cannot read {path}: it is empty")
    try:
        with source.open("rb") as file:
            return reader(file)
    except (ValueError, OSError, *_DAMAGE) as error:
        cause = " ".join(str(error).split())
        if isinstance(error, _DAMAGE):
            cause = f"it is damaged ({cause})"
        raise ValueError(f"cannot read {path}: {cause}") from error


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


def _by_suffix(handlers: Mapping[str, Handler], path: str | os.PathLike[str], verb: str) -> Handler:
    if (suffix := Path(path).suffix.lower()) not in handlers:
        raise ValueError(f"cannot {verb} {path}: its suffix must be one of {', '.join(handlers)}")
    return handlers[suffix]
