"""Where one long job works, with all its ranks, and comes back to."""

import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from cpmamba import ranks
from cpmamba.io.atomic import atomic_output, check_output, discard_drafts


@contextmanager
def hold_folder(folder: Path, marker: str, kind: str, activity: str) -> Iterator[None]:
    """Lock a folder that is new, empty, or has the file `marker` of an earlier job of this kind.

    `kind` and `activity` word the refusals, such as "a training run" and "training". The first
    rank holds the lock for all.
    """
    with ExitStack() as stack:
        ranks.on_first(lambda: stack.enter_context(_lock(folder, marker, kind, activity)))
        ranks.on_first(lambda: discard_drafts(folder))
        yield


@contextmanager
def shared_output(
    path: str | os.PathLike[str], overwrite: bool, settings: Mapping[str, Any]
) -> Iterator[Path]:
    """Like `atomic_output` with `resume=settings`, and one draft for all ranks."""
    ranks.require_same("output", {"path": str(path), **settings})
    with ExitStack() as stack:
        made = ranks.on_first(lambda: stack.enter_context(atomic_output(path, overwrite, settings)))
        draft = Path(ranks.gather_json(str(made))[0])
        check_shared(draft.parent)
        yield draft
        ranks.on_first(stack.close)


def check_shared(file: Path) -> None:
    """Refuse to go on unless every rank sees this file, which the first has made."""
    with ranks.together():
        if not file.exists():
            raise ValueError(f"rank {ranks.rank()} cannot see {file}; use a shared file system")


def _lock(folder: Path, marker: str, kind: str, activity: str) -> AbstractContextManager[object]:
    taken = folder.is_file() or any(folder.glob("[!.]*"))
    if taken and not (folder / marker).exists():
        raise ValueError(f"{folder} exists and is not {kind}; choose another folder")
    check_output(folder, overwrite=True)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        return FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise ValueError(f"another job is {activity} in {folder}") from None
