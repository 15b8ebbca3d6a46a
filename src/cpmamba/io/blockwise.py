"""Fill a .h5 data set block by block, from any number of ranks, and go on after a fault.

The file is laid out in full first, so that each block has its own bytes and needs no HDF5 library
to write. It gets HDF5's signature last, and until then no reader takes it for data.
"""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import h5py
import numpy as np

from cpmamba import ranks
from cpmamba.csi import CSI
from cpmamba.io import hdf5
from cpmamba.io.atomic import atomic_output, flush
from cpmamba.io.bands import blocks
from cpmamba.io.folder import shared_output

_SIGNATURE = b"\x89HDF\r\n\x1a\n"

Layout = dict[str, tuple[int, str]]  # each array's place in the file, and its type


def write_blockwise(
    path: str | os.PathLike[str],
    make: Callable[[int], Iterable[CSI]],
    starts: range,
    settings: Mapping[str, Any],
    overwrite: bool,
    show: Callable[[float], None],
) -> None:
    """Write `starts.stop` samples. `make(start)` gives the consecutive pieces of one block.

    `settings` is JSON that decides the data. `show` is told how many samples are done.
    """
    if Path(path).suffix.lower() not in (".h5", ".hdf5"):
        raise ValueError(f"cannot write {path}: its suffix must be one of .h5, .hdf5")
    if Path(path).expanduser().is_dir():
        raise ValueError(f"cannot write {path}: it is a folder")
    with shared_output(path, overwrite, {**settings, "format_version": hdf5.VERSION}) as draft:
        places, marks = draft.with_name("layout"), draft.with_name("done")  # a byte for each block

        def begin() -> None:
            if not (draft.exists() and places.exists()):
                places.unlink(missing_ok=True)
                layout = _lay_out(draft, next(iter(make(0)))[:1], starts.stop)
                marks.write_bytes(bytes(len(starts)))
                flush(marks)
                with atomic_output(places) as file:
                    file.write_text(json.dumps(layout), encoding="utf-8")

        ranks.on_first(begin)
        with ranks.together():
            layout, done = json.loads(places.read_bytes()), marks.read_bytes()
        missing = [number for number, mark in enumerate(done) if not mark]
        with ranks.together(), _patching(draft) as file, _patching(marks) as ticks:
            for turn, number in enumerate(ranks.share(missing)):
                show((len(starts) - len(missing) + turn * ranks.size()) * starts.step)
                sample = starts[number]
                for piece in make(sample):
                    _write_piece(file, layout, piece, sample)
                    sample += len(piece)
                _write_at(ticks, number, b"\1")
        ranks.on_first(lambda: _sign(draft, _SIGNATURE))


def _lay_out(draft: Path, sample: CSI, samples: int) -> Layout:
    """Make the file that `hdf5.write` makes of one sample, with room for all."""
    template, layout = draft.with_name("template"), {}
    hdf5.write(template, sample)
    with h5py.File(template, "r") as small, h5py.File(draft, "w") as root:

        def enlarge(name: str, member: Any) -> None:
            if isinstance(member, h5py.Group):
                root.create_group(name, track_order=True)
                return
            array = root.create_dataset(name, (samples, *member.shape[1:]), member.dtype)
            array[(0,) * array.ndim] = 0  # HDF5 gives an array its place at the first write
            layout[name] = array.id.get_offset(), member.dtype.str

        root.attrs.update(small.attrs)
        small.visititems(enlarge)
    template.unlink()
    _sign(draft, bytes(len(_SIGNATURE)))
    flush(draft)
    return layout


def _write_piece(file: IO[bytes], layout: Layout, piece: CSI, first: int) -> None:
    for name, (offset, dtype) in layout.items():
        fact = name.removeprefix("facts/")
        array = getattr(piece, name) if fact == name else piece.facts[fact]
        offset += first * int(np.prod(array.shape[1:])) * np.dtype(dtype).itemsize
        is_band = len(array.shape) == 4
        for values in (part for _, _, part in blocks(array)) if is_band else [array]:
            raw = np.ascontiguousarray(values, dtype)
            _write_at(file, offset, raw.data)
            offset += raw.nbytes


def _sign(draft: Path, signature: bytes) -> None:
    with _patching(draft) as file:
        _write_at(file, 0, signature)


@contextmanager
def _patching(path: Path) -> Iterator[IO[bytes]]:
    """Open for writes that reach the disk in order, and touch no other node's bytes of a page."""
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_DSYNC), "wb") as file:
        yield file


def _write_at(file: IO[bytes], offset: int, data: bytes | memoryview) -> None:
    file.seek(offset)
    file.write(data)
    file.flush()
