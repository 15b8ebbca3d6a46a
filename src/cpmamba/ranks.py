"""One job split across the processes that `torchrun` starts.

Without `torchrun` there is one rank, and nothing here communicates. With it, every rank must make
the same calls, in the same order, to all that do: `queue`, `gather`, `gather_json`, `join`,
`unshare`, `total`, `require_same`, `together` and `on_first`. Nothing is pickled.
"""

import atexit
import itertools
import json
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from functools import cache
from typing import Any, TypeVar
from uuid import uuid4

import numpy as np
import torch
from torch import distributed

from cpmamba.settings import first_difference

Items = TypeVar("Items", list, tuple, range, np.ndarray, torch.Tensor)
Item = TypeVar("Item")
Result = TypeVar("Result")

# A rank may wait days for another's job. One that dies closes its sockets, which is seen at once.
_PATIENCE = timedelta(days=14)
_alone = ContextVar("alone", default=False)
_queues = itertools.count()


def size() -> int:
    return int(os.environ.get("WORLD_SIZE", 1)) if _launched() and not _alone.get() else 1


def rank() -> int:
    return int(os.environ["RANK"]) if size() > 1 else 0


def is_first() -> bool:
    return rank() == 0


def own_device(device: str | torch.device | None) -> str | torch.device | None:
    """Turn "cuda", or the default where there is a GPU, into this process's own GPU."""
    if not (_launched() and torch.cuda.is_available() and str(device or "cuda") == "cuda"):
        return device
    index, count = int(os.environ["LOCAL_RANK"]), torch.cuda.device_count()
    if index >= count:
        raise ValueError(f"this node has more ranks than its {count} GPUs; lower --nproc-per-node")
    torch.cuda.set_device(index)
    return torch.device("cuda", index)


@contextmanager
def alone() -> Iterator[None]:
    """Inside, this process is the only rank: its jobs are not split, and wait for nobody."""
    token = _alone.set(True)
    try:
        yield
    finally:
        _alone.reset(token)


def share(items: Items) -> Items:
    """Return this rank's items, which are dealt out in turn. It may get none."""
    return items[rank() :: size()]


def queue(items: Sequence[Item]) -> Iterator[Item]:
    """Hand each item to the rank that is free first. This suits long jobs of unequal length."""
    if size() == 1:
        return iter(items)
    store, key = group("cpu").get_group_store(), f"queue/{next(_queues)}"
    tickets = (store.add(key, 1) - 1 for _ in items)
    return (items[ticket] for ticket in tickets if ticket < len(items))


def unshare(rows: np.ndarray) -> np.ndarray:
    """Given a row for each item of this rank's `share`, return all items' rows in their order."""
    if size() == 1:
        return rows
    parts = gather(rows)
    whole = np.empty((sum(map(len, parts)), *parts[0].shape[1:]), parts[0].dtype)
    for first, part in enumerate(parts):
        if len(part):
            whole[first :: size()] = part
    return whole


def gather(array: np.ndarray) -> list[np.ndarray]:
    """Return every rank's array, by rank. Their shapes and types may differ."""
    if size() == 1:
        return [array]
    parts = []
    for source, (shape, dtype) in enumerate(gather_json([array.shape, array.dtype.str])):
        parts.append(array.copy() if source == rank() else np.empty(shape, dtype))
        _broadcast(parts[-1], source)
    return parts


def join(rows: np.ndarray) -> np.ndarray:
    """Return all ranks' rows, one rank's after another's."""
    if size() == 1:
        return rows
    ends = np.cumsum(gather_json(len(rows)))
    whole = np.empty((ends[-1], *rows.shape[1:]), rows.dtype)
    parts = np.split(whole, ends[:-1])
    parts[rank()][:] = rows
    for source, part in enumerate(parts):
        _broadcast(part, source)
    return whole


def gather_json(value: Any) -> list[Any]:
    """Return every rank's value, by rank, as JSON gives it back."""
    text = json.dumps(value).encode()
    if size() == 1:
        return [json.loads(text)]
    longest = torch.tensor(len(text))
    _exchange(distributed.all_reduce, longest, distributed.ReduceOp.MAX)
    own = torch.frombuffer(bytearray(text.ljust(int(longest))), dtype=torch.uint8)
    texts = [torch.empty_like(own) for _ in range(size())]
    _exchange(distributed.all_gather, texts, own)
    return [json.loads(each.numpy().tobytes()) for each in texts]


def total(values: Any) -> np.ndarray:
    """Return the sum over ranks of real arrays of one shape, as float64."""
    summed = np.array(values, np.float64, order="C")
    if size() > 1:
        _exchange(distributed.all_reduce, torch.from_numpy(summed))
    return summed


def require_same(job: str, settings: Mapping[str, Any]) -> None:
    """Refuse to split a job whose JSON `settings` differ between ranks."""
    first, *others = gather_json(dict(settings))
    for number, other in enumerate(others, 1):
        if difference := first_difference(other, first):
            raise ValueError(
                f"the ranks split one {job}, but on rank {number} its {difference} as on rank 0; "
                "run separate jobs in ranks.alone()"
            )


@contextmanager
def together() -> Iterator[None]:
    """Wait for all ranks at the end. If any failed, all raise: the others a `ValueError`.

    The block itself must not communicate.
    """
    try:
        yield
    except Exception as error:
        gather_json(str(error) if isinstance(error, ValueError | OSError) else repr(error))
        raise
    for cause in gather_json(None):
        if cause is not None:
            raise ValueError(cause)


def on_first(job: Callable[[], Result]) -> Result | None:
    """Run `job` alone on the first rank, while the others wait and learn of its failure.

    They get `None`.
    """
    first = is_first()
    with together(), alone():
        return job() if first else None


@contextmanager
def explain_lost_rank() -> Iterator[None]:
    """Turn the failure of a connection, which gloo raises as a plain error, into one line."""
    try:
        yield
    except RuntimeError as error:
        if "gloo/transport" not in str(error):
            raise
        raise ConnectionError("another rank has stopped; the same command resumes") from error


@cache
def group(device_type: str) -> distributed.ProcessGroup:
    """Return all ranks as a process group, for tensors on "cpu" (gloo) or "cuda" (NCCL)."""
    if not distributed.is_initialized():
        store, number, count = next(distributed.rendezvous("env://"))
        store.set_timeout(_PATIENCE)  # another rank may have a job of its own to finish first
        # After a restart, torchrun's store still holds the dead ranks' addresses.
        store = distributed.PrefixStore(_agree_on_new_name(store, number, count), store)
        distributed.init_process_group("gloo", store=store, rank=number, world_size=count)
        atexit.register(_leave)
    if device_type == "cuda":
        return distributed.new_group(backend="nccl")
    return distributed.new_group(backend="gloo", timeout=_PATIENCE)


def _agree_on_new_name(store: distributed.Store, number: int, count: int) -> str:
    """The first rank answers each other's newest token with its own.

    torchrun's count of restarts will not do, since it differs between nodes.
    """
    token = uuid4().hex
    if number:
        store.set(f"cpmamba/{number}", token)
        name = store.get(token).decode()
        store.add(name, 1)
        return name
    while store.add(token, 0) < count - 1:
        for other in range(1, count):
            store.set(store.get(f"cpmamba/{other}").decode(), token)
        time.sleep(0.01)
    return token


def _leave() -> None:
    group.cache_clear()
    if distributed.is_initialized():
        distributed.destroy_process_group()


def _launched() -> bool:
    return "LOCAL_RANK" in os.environ and "MASTER_ADDR" in os.environ


def _broadcast(array: np.ndarray, source: int) -> None:
    if array.size:
        _exchange(distributed.broadcast, torch.from_numpy(array.reshape(-1).view(np.uint8)), source)


def _exchange(collective: Callable[..., object], *arguments: Any) -> None:
    everyone = group("cpu")
    with explain_lost_rank():
        collective(*arguments, group=everyone)
