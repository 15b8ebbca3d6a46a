import pytest
import torch

from cpmamba.bench import timing


def test_calls_take_turns_and_quick_ones_repeat(monkeypatch):
    order = []
    costs = {"quick": 1, "slow": 5}
    monkeypatch.setattr(timing, "TURN_S", 2)
    monkeypatch.setattr(timing, "perf_counter", lambda: sum(costs[name] for name in order))
    calls = {name: lambda name=name: order.append(name) for name in costs}
    assert timing.time_in_turns(calls, rounds=2) == {"quick": [1] * 4, "slow": [5] * 2}
    assert order == ["quick", "slow"] + ["quick", "quick", "slow"] * 2


def test_the_thread_count_is_restored_after_an_error():
    before = torch.get_num_threads()
    with pytest.raises(KeyError), timing.torch_threads(before + 1):
        raise KeyError
    assert torch.get_num_threads() == before
