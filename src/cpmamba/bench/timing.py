"""Time several calls in turn, so that a change in the machine's load touches them all alike."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from time import perf_counter

import torch

TURN_S = 0.2  # a quick call repeats for this long, so that it is timed with warm caches


def time_in_turns(calls: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, list[float]]:
    """Return the wall-clock seconds of each call's every run, after one that is not counted."""
    for call in calls.values():
        call()
    seconds: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            seconds[name] += _take_turn(call)
    return seconds


def _take_turn(call: Callable[[], object]) -> list[float]:
    seconds: list[float] = []
    began = end = perf_counter()
    while not seconds or end - began < TURN_S:
        start = perf_counter()
        call()
        end = perf_counter()
        seconds.append(end - start)
    return seconds


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
