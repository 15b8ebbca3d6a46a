"""Output that appears whole or not at all.

The draft of `NAME` is made in a locked, hidden folder `.partial-NAME`. So a second writer is
refused, and the next one finds whatever a killed one left.
"""

import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from cpmamba.io.full_disk import explain_full_disk, raising_lost_writes
from cpmamba.settings import first_difference

_PARTIAL = ".partial-"
# Stands in a folder while its files are exchanged, and lists them.
INCOMPLETE = "INCOMPLETE.cpmamba"


def check_output(path: str | os.PathLike[str], overwrite: bool = False) -> None:
    """Refuse a target that cannot be made, or that exists unasked. An empty folder is free.

    A folder whose writer was killed while exchanging its files gets the earlier ones back first.
    """
    target = Path(path).expanduser().resolve()
    if (target / INCOMPLETE).exists():
        with _locked(target, path) as staging:
            _undo_exchange(target, staging)
    taken = target.exists()
    if target.is_dir():
        taken = any(not entry.name.startswith(_PARTIAL) for entry in target.iterdir())
    if taken and not overwrite:
        raise ValueError(f"{path} already exists; pass overwrite=True or --overwrite to replace it")
    if target.exists() and not (target.is_file() or target.is_dir()):
        raise ValueError(f"cannot write {path}: it is neither a file nor a folder")
    home = next(folder for folder in (_home(target), *target.parents) if folder.exists())
    if not home.is_dir() or not os.access(home, os.W_OK):
        raise ValueError(f"cannot write {path}: {home} is not a writable folder")


@contextmanager
def atomic_output(
    path: str | os.PathLike[str], overwrite: bool = False, resume: Mapping[str, Any] | None = None
) -> Iterator[Path]:
    """Yield a path at which to make a file or a folder, and move that to `path` on success.

    The yielded path has the target's name and file system. A folder that overwrites another
    exchanges its own files, and leaves all others alone.

    With `resume`, the job's settings as JSON, the draft outlives a fault, and so does anything
    beside it. A job with the same settings gets it back; another needs `overwrite` to discard it.
    """
    check_output(path, overwrite)
    target = Path(path).expanduser().resolve()
    with explain_full_disk(path), _locked(target, path) as staging:
        settings, draft = staging / "settings", staging / "new" / target.name
        if resume is None or not _resumes(settings, resume, path, overwrite):
            _clear(staging)
        try:
            draft.parent.mkdir(exist_ok=True)
            if resume is not None and not settings.exists():
                _write_json(settings, resume, staging)
            with raising_lost_writes():
                yield draft
            _publish(draft, target, staging, overwrite)
        except BaseException:
            _undo_exchange(target, staging)
            if resume is None or not any(made.is_file() for made in draft.parent.rglob("*")):
                _clear(staging)
            raise
        _clear(staging)


def discard_drafts(folder: Path) -> None:
    """Delete the drafts that killed writers left for the files in `folder`."""
    for staging in folder.glob(f"{_PARTIAL}*"):
        with suppress(Timeout), FileLock(staging / "lock", blocking=False):
            shutil.rmtree(staging, ignore_errors=True)


def flush(path: Path) -> None:
    """Wait until a file, or a folder's list of files, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _home(target: Path) -> Path:
    """Return the folder to stage in. An existing folder may be a mount point, so it is its own."""
    return target if target.is_dir() else target.parent


@contextmanager
def _locked(target: Path, shown_as: object) -> Iterator[Path]:
    """Hold the target's staging folder, and remove it at the end if it is empty."""
    # A folder's own name is left out, so that it may be renamed after a kill.
    name = "" if target.is_dir() else os.fsdecode(os.fsencode(target.name)[:200])
    staging = _home(target) / f"{_PARTIAL}{name}"
    staging.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(staging / "lock").acquire(blocking=False)
    except Timeout:
        raise ValueError(f"another job is writing {shown_as}") from None
    try:
        with lock:
            try:
                yield staging
            finally:
                (staging / "lock").unlink(missing_ok=True)
    finally:
        with suppress(OSError):
            staging.rmdir()


def _clear(staging: Path) -> None:
    for name in ("settings", "json"):  # first, so that half a draft is never resumed
        (staging / name).unlink(missing_ok=True)
    for name in ("new", "old"):
        with suppress(FileNotFoundError):
            shutil.rmtree(staging / name)


def _resumes(file: Path, settings: Mapping[str, Any], shown_as: object, overwrite: bool) -> bool:
    if not file.exists():
        return False
    difference = first_difference(json.loads(file.read_bytes()), json.loads(json.dumps(settings)))
    if difference and not overwrite:
        raise ValueError(
            f"{shown_as} was begun with other settings: its {difference}; "
            "pass overwrite=True or --overwrite to start afresh"
        )
    return not difference


def _write_json(file: Path, value: Any, staging: Path) -> None:
    draft = staging / "json"
    draft.write_text(json.dumps(value), encoding="utf-8")
    flush(draft)
    draft.replace(file)
    flush(file.parent)


def _publish(draft: Path, target: Path, staging: Path, overwrite: bool) -> None:
    for made in (draft, *draft.rglob("*")):
        flush(made)
    # Planned in full first, so that a refusal moves nothing.
    names = [str(made.relative_to(draft)) for made in _moved(draft, target, overwrite)]
    if len(names) == 1:
        (draft / names[0]).replace(target / names[0])
        flush((target / names[0]).parent)
        return
    # All old files leave before any new one enters, so the folder never holds a mix.
    (staging / "old").mkdir(exist_ok=True)
    _write_json(target / INCOMPLETE, {"draft": draft.name, "files": names}, staging)
    for source, destination in _exchange(draft, target, staging, names):
        if source.exists():
            source.replace(destination)
    for folder in {(target / name).parent for name in names}:
        flush(folder)
    (target / INCOMPLETE).unlink()
    flush(target)


def _moved(draft: Path, target: Path, overwrite: bool) -> Iterator[Path]:
    if draft.is_dir() and target.is_dir():
        for entry in sorted(draft.iterdir()):
            yield from _moved(entry, target / entry.name, overwrite)
        return
    if target.exists() and target.is_dir() != draft.is_dir():
        kind = "folder" if target.is_dir() else "file"
        raise ValueError(f"cannot write {target}: a {kind} of that name is in the way")
    check_output(target, overwrite)  # it may have appeared while the draft was made
    yield draft


def _exchange(
    draft: Path, target: Path, staging: Path, names: list[str]
) -> list[tuple[Path, Path]]:
    leaving = [(target / name, staging / "old" / str(number)) for number, name in enumerate(names)]
    return leaving + [(draft / name, target / name) for name in names]


def _undo_exchange(target: Path, staging: Path) -> None:
    if not (target / INCOMPLETE).exists():
        return
    plan = json.loads((target / INCOMPLETE).read_bytes())
    moves = _exchange(staging / "new" / plan["draft"], target, staging, plan["files"])
    inside = all(end.parent.resolve().is_relative_to(target) for move in moves for end in move)
    if not (inside and (staging / "old").is_dir()):
        raise ValueError(f"{target} is incomplete and cannot be restored; delete its {INCOMPLETE}")
    for source, destination in reversed(moves):
        if destination.exists() and not source.exists():
            destination.replace(source)
    (target / INCOMPLETE).unlink()
