import pytest
import torch

from cpmamba.bench import timing
from cpmamba.bench.timing import Call


@pytest.fixture
def spend(monkeypatch):
    """Return a maker of calls that advance a false clock."""
    spent = []
    monkeypatch.setattr(timing, "perf_counter", lambda: sum(spent))
    return lambda seconds: lambda: spent.append(seconds)


def test_only_timed_calls_count_and_they_stop_when_the_time_is_used(spend):
    calls = [Call(spend(100), False), Call(spend(1), False), *[Call(spend(2), True)] * 9]
    assert timing.time_calls(calls, seconds=5, warm_up_s=1, device="cpu") == [2, 2, 2]


def test_a_long_warm_up_is_given_up(spend):
    with pytest.raises(ValueError, match="time budget"):
        timing.time_calls([Call(spend(1), False)] * 9, seconds=5, warm_up_s=3, device="cpu")


def test_queued_gpu_work_counts_for_the_call_that_queued_it(spend, monkeypatch):
    queued = [50]
    monkeypatch.setattr(torch.accelerator, "synchronize", lambda device: spend(queued.pop())())
    assert timing.time_calls([Call(lambda: queued.append(3), True)], 1, 1, "cuda") == [3]


def test_calls_take_turns():
    order = []
    seconds = timing.time_in_turns({name: lambda n=name: order.append(n) for name in "ab"}, 2)
    assert order == list("abab")
    assert [len(runs) for runs in seconds.values()] == [2, 2]


def test_the_thread_count_is_restored_after_an_error():
    before = torch.get_num_threads()
    with pytest.raises(KeyError), timing.torch_threads(before + 1):
        raise KeyError
    assert torch.get_num_threads() == before
