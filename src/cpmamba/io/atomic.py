"""Output that appears whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


def check_output(path: str | os.PathLike[str], overwrite: bool = False) -> None:
    """Refuse a target that cannot be made, or that exists unasked. An empty folder is free."""
    target = Path(path).expanduser().resolve()
    taken = any(target.iterdir()) if target.is_dir() else target.exists()
    if taken and not overwrite:
        raise ValueError(f"{path} already exists; pass overwrite=True or --overwrite to replace it")
    if target.exists() and not (target.is_file() or target.is_dir()):
        raise ValueError(f"cannot write {path}: it is neither a file nor a folder")
    home = next(folder for folder in (_home(target), *target.parents) if folder.exists())
    if not home.is_dir() or not os.access(home, os.W_OK):
        raise ValueError(f"cannot write {path}: {home} is not a writable folder")


@contextmanager
def atomic_output(path: str | os.PathLike[str], overwrite: bool = False) -> Iterator[Path]:
    """Yield a path at which to make a file or a folder, and move that to `path` on success.

    The yielded path has the target's name and file system. A folder that overwrites another
    replaces its own files one by one, and leaves all others alone.
    """
    check_output(path, overwrite)
    target = Path(path).expanduser().resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".partial-", dir=_home(target)) as staging:
        draft = Path(staging) / target.name
        yield draft
        for made in (draft, *draft.rglob("*")):
            _flush(made)
        # Planned in full first, so that a refusal moves nothing.
        for source, destination in list(_moves(draft, target, overwrite)):
            source.replace(destination)
            _flush(destination.parent)


def _home(target: Path) -> Path:
    """Return the folder to stage in. An existing folder may be a mount point, so it is its own."""
    return target if target.is_dir() else target.parent


def _moves(draft: Path, target: Path, overwrite: bool) -> Iterator[tuple[Path, Path]]:
    if draft.is_dir() and target.is_dir():
        for entry in sorted(draft.iterdir()):
            yield from _moves(entry, target / entry.name, overwrite)
        return
    if target.exists() and target.is_dir() != draft.is_dir():
        kind = "folder" if target.is_dir() else "file"
        raise ValueError(f"cannot write {target}: a {kind} of that name is in the way")
    check_output(target, overwrite)  # it may have appeared while the draft was made
    yield draft, target


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
