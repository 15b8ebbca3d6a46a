"""Make a full disk one plain error, however h5py reports it."""

import errno
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_NO_ROOM = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}


@contextmanager
def raising_lost_writes() -> Iterator[None]:
    """h5py buffers small writes until an array's finaliser, whose errors Python ignores."""
    lost, usual = [], sys.unraisablehook

    def keep(ignored: Any) -> None:
        if "file write failed" in str(ignored.exc_value):
            lost.append(str(ignored.exc_value))
        else:
            usual(ignored)

    sys.unraisablehook = keep
    try:
        yield
    finally:
        sys.unraisablehook = usual
    if lost:
        raise OSError(lost[0])


@contextmanager
def explain_full_disk(path: object) -> Iterator[None]:
    """Name the target when the disk is full. h5py may give that cause only in its text."""
    try:
        yield
    except (OSError, RuntimeError) as error:
        numbers = re.findall(r"(?i)errno (?:= )?(\d+)", f"{error} {error.__context__}")
        for number in _NO_ROOM.intersection(map(int, numbers)):
            raise OSError(number, os.strerror(number), str(path)) from error
        raise
