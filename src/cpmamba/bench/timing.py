"""Wall-clock timing."""

import platform
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from time import perf_counter
from typing import NamedTuple

import torch

from cpmamba.nn.precision import has_native_bf16

MOST_RUNS = 3000  # enough for a 99th percentile; a quick call stops here


class Call(NamedTuple):
    run: Callable[[], object]
    timed: bool  # if not, it only warms up


def time_calls(calls: Iterable[Call], seconds: float, warm_up_s: float, device: str) -> list[float]:
    """Return the seconds of each timed call, until they add up to `seconds`.

    The calls before the first timed one may take `warm_up_s`. The very first is not held against
    that, since it may build a graph.
    """
    runs: list[float] = []
    for index, call in enumerate(calls):
        taken = _time(call.run, device)
        if call.timed:
            runs.append(taken)
            seconds -= taken
            if seconds <= 0 or len(runs) == MOST_RUNS:
                break
        elif index and not runs and (warm_up_s := warm_up_s - taken) < 0:
            raise ValueError("its warm-up passed the time budget")
    return runs


def time_in_turns(
    calls: Mapping[str, Callable[[], object]], rounds: int, device: str = "cpu"
) -> dict[str, list[float]]:
    """Alternate between the calls, so that a change in the machine's load touches all alike."""
    turns = [{name: _time(call, device) for name, call in calls.items()} for _ in range(rounds)]
    return {name: [turn[name] for turn in turns] for name in calls}


def _time(call: Callable[[], object], device: str) -> float:
    _wait_for(device)
    start = perf_counter()
    call()
    _wait_for(device)
    return perf_counter() - start


def _wait_for(device: str) -> None:
    if not device.startswith("cpu"):
        torch.accelerator.synchronize(device)


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def describe_machine(device: torch.device, threads: int) -> str:
    cpu = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
    gpu = f"{torch.cuda.get_device_name(device)} and " if device.type == "cuda" else ""
    return (
        f"{gpu}{cpu} ({'with' if has_native_bf16('cpu') else 'without'} bf16), "
        f"{threads} thread{'s' * (threads > 1)}, PyTorch {torch.__version__}"
    )
