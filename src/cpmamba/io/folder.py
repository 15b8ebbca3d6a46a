"""A folder that one long job works in, and comes back to."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from cpmamba.io.atomic import check_output


@contextmanager
def hold_folder(folder: Path, marker: str, kind: str, activity: str) -> Iterator[None]:
    """Lock a folder that is new, empty, or has the file `marker` of an earlier job of this kind.

    `kind` and `activity` word the refusals, such as "a training run" and "training".
    """
    taken = folder.is_file() or any(folder.glob("[!.]*"))
    if taken and not (folder / marker).exists():
        raise ValueError(f"{folder} exists and is not {kind}; choose another folder")
    check_output(folder, overwrite=True)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise ValueError(f"another job is {activity} in {folder}") from None
    with lock:
        yield
