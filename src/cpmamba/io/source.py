"""An open file that a data set reads from for as long as it lives."""

import errno
import io
import mmap
import os
import struct
import weakref
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from tempfile import TemporaryFile
from typing import IO, Any
from zipfile import BadZipFile

import numpy as np

# What the parsers of h5py, zipfile and struct raise on bytes that they do not expect.
_DAMAGE = (
    BadZipFile,
    EOFError,
    KeyError,
    OverflowError,
    RuntimeError,
    TypeError,
    struct.error,
    zlib.error,
)


@contextmanager
def reading(path: object) -> Iterator[None]:
    """Turn whatever a bad file raises into one line that names it."""
    try:
        yield
    except (ValueError, OSError, *_DAMAGE) as error:
        cause = " ".join(str(error).split())
        if isinstance(error, _DAMAGE):
            cause = f"it is damaged ({cause})"
        elif getattr(error, "errno", None) == errno.ENOSPC:
            cause = "there is no room to unpack it; set TMPDIR to a folder with more space"
        raise ValueError(f"cannot read {path}: {cause}") from error


class Source:
    """Holds a descriptor of its own, so it stays valid when the file is replaced or deleted.

    It has no position, so threads and forked processes can share it.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._descriptor = os.dup(file.fileno())
        weakref.finalize(self, os.close, self._descriptor)

    @classmethod
    def temporary(cls, blocks: Iterable[bytes] = ()) -> "Source":
        """Return a file with no name in the system's temporary folder, which holds `blocks`."""
        with TemporaryFile() as file:
            file.writelines(blocks)
            return cls(file)

    @property
    def size(self) -> int:
        return os.fstat(self._descriptor).st_size

    def require(self, length: int) -> None:
        if (size := self.size) < length:
            raise ValueError(f"the file is truncated: it has {size:,} of {length:,} bytes")

    def read(self, offset: int, count: int) -> bytes:
        """Return up to `count` bytes."""
        return os.pread(self._descriptor, count, offset)

    def write(self, offset: int, values: np.ndarray) -> None:
        rest = values.reshape(-1).view(np.uint8).data
        while rest:
            done = os.pwrite(self._descriptor, rest, offset)
            rest, offset = rest[done:], offset + done

    def map(self, offset: int, count: int) -> memoryview:
        """Map bytes afresh: a lasting map would keep every page that it touched resident."""
        self.require(offset + count)
        lead = offset % mmap.ALLOCATIONGRANULARITY
        pages = mmap.mmap(
            self._descriptor, lead + count, access=mmap.ACCESS_READ, offset=offset - lead
        )
        return memoryview(pages)[lead:]

    def open(self) -> IO[bytes]:
        return io.BufferedReader(_Cursor(self))


class _Cursor(io.RawIOBase):
    def __init__(self, source: Source) -> None:
        self._source, self._position = source, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence:
            offset += self._position if whence == os.SEEK_CUR else self._source.size
        if offset < 0:
            raise OSError(errno.EINVAL, "the file is truncated")
        self._position = offset
        return offset

    def readinto(self, buffer: Any) -> int:
        found = self._source.read(self._position, len(buffer))
        buffer[: len(found)] = found
        self._position += len(found)
        return len(found)
