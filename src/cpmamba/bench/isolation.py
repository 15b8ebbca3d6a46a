"""Run a job in a fresh process, whose memory is its own and which can be stopped."""

import multiprocessing
import os
import resource
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from time import monotonic
from typing import TypeVar

Answer = TypeVar("Answer")

_WATCH_S = 0.05


def isolated(job: Callable[[], Answer], max_seconds: float, max_gb: float) -> Answer:
    """Return `job()`. A refusal, a crash or a passed budget raises `ValueError` with its cause."""
    # Each process is forked from one that has only imported the package, which saves seconds.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["cpmamba.bench"])
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_answer, args=(job, sender))
    process.start()
    sender.close()
    assert process.pid is not None
    deadline = monotonic() + max_seconds
    try:
        while not receiver.poll(_WATCH_S):
            if monotonic() > deadline:
                raise ValueError("it was stopped at the time budget")
            if _resident_bytes(process.pid) > 1e9 * max_gb:
                raise ValueError(f"it was stopped at the memory budget of {max_gb:g} GB")
        answer = receiver.recv()
    except EOFError:
        process.join()
        raise ValueError(f"its process ended with status {process.exitcode}") from None
    finally:
        process.terminate()
        process.join(1)
        process.kill()  # if it is deep in native code
        process.join()
        receiver.close()
    if isinstance(answer, ValueError):
        raise answer
    return answer


def _answer(job: Callable[[], object], sender: Connection) -> None:
    # Under other start methods a lock, such as the one of tqdm in PyTorch's exporter, is a named
    # semaphore, which outlives a process that is stopped.
    multiprocessing.set_start_method("fork", force=True)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # unwinding stops a command that it runs
    try:
        answer = job()
    except ValueError as error:
        answer = ValueError(str(error))
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    sender.send(answer)


def _resident_bytes(pid: int) -> int:
    """Return 0 where the system does not tell; Linux does."""
    with suppress(OSError, IndexError):
        return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    return 0


def peak_bytes(of_children: bool = False) -> int:
    """Return the most memory that this process, or its largest ended child, has had resident."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN if of_children else resource.RUSAGE_SELF)
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
