import json

import pytest
import torch
from rich.console import Console

from cpmamba import zoo
from cpmamba.bench import Benchmark, Timing, bench, suite, timing


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    """One run per turn, and a tiny network in the place of the paper's."""
    construct, config = zoo.NETWORKS["cpmamba"]
    tiny = config.replace(conv_channels=4, res_blocks=1, width=16, mamba_layers=1)
    monkeypatch.setitem(zoo.NETWORKS, "cpmamba", (construct, tiny))
    monkeypatch.setattr(timing, "TURN_S", 0)


def printed(result):
    console = Console(width=100)
    with console.capture() as capture:
        console.print(result.table())
    return capture.get()


def test_it_times_models_and_training_beside_the_baseline():
    pytest.importorskip("mambapy")
    random_state = torch.get_rng_state()
    result = bench(["hold", "cpmamba", "hold"], rounds=2)
    assert torch.equal(torch.get_rng_state(), random_state)
    assert result.shape == (1, 16, 32, 48)
    assert [(row.task, row.model, row.runs) for row in result.timings] == [
        ("predict", "hold", 2),
        ("predict", "cpmamba", 2),
        ("predict", "baseline", 2),
        ("train step", "cpmamba", 2),
        ("train step", "baseline", 2),
    ]
    hold, ours, baseline, *_ = result.timings
    assert hold.parameters is None
    assert ours.parameters == baseline.parameters
    assert ours.speedup == pytest.approx(baseline.median_ms / ours.median_ms)
    assert result.agreements
    for agreement in result.agreements:
        assert abs(agreement.nmse_change) < 0.01
        assert agreement.difference_db < -35
    assert json.loads(result.to_json())["timings"][1]["median_ms"] == ours.median_ms
    assert "outputs differ" in printed(result)


def test_without_mambapy_it_says_how_to_get_the_baseline(monkeypatch):
    monkeypatch.setattr(suite, "has_baseline", lambda: False)
    result = bench("cpmamba", rounds=1)
    assert [(row.model, row.speedup) for row in result.timings] == [("cpmamba", None)] * 2
    assert not result.agreements
    assert "Install mambapy" in printed(result)


def test_a_folder_name_stays_text():
    row = Timing("predict", "runs/[/bold]", 1, 1, 1.0, None)
    assert "runs/[/bold]" in printed(Benchmark("cpu", False, "2", 1, (1, 16, 32, 48), (row,), ()))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"threads": 0}, "threads"), ({"rounds": 1.5}, "rounds"), ({"models": ["hodl"]}, "hodl")],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        bench(**arguments)
