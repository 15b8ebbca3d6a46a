import pytest
import torch

from cpmamba import zoo
from cpmamba.bench import bench, models, suite, training
from cpmamba.bench.plan import Case, Plan
from cpmamba.bench.results import Timing
from cpmamba.bench.sweep import Sweep
from cpmamba.cli import main


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    """Few users, and a tiny network in the place of the paper's, in this process."""
    construct, config = zoo.NETWORKS["cpmamba"]
    tiny = config.replace(conv_channels=4, res_blocks=1, width=16, mamba_layers=1)
    monkeypatch.setitem(zoo.NETWORKS, "cpmamba", (construct, tiny))
    monkeypatch.setattr(suite, "SCORED_USERS", 4)
    monkeypatch.setattr(training, "ROUNDS", 1)


def test_each_case_is_timed_or_skipped(monkeypatch):
    monkeypatch.setattr(suite, "has_baseline", lambda: False)
    random_state = torch.get_rng_state()
    ways = ["predict", "stream", "onnx"]
    result = bench(
        models=["hold", "hold"], interfaces=ways, users=[2], sizes=[(2, 6)], seconds=0.01
    )
    assert torch.equal(torch.get_rng_state(), random_state)
    assert [row.case.interface for row in result.timings] == ["predict", "stream"]
    assert all(row.runs and row.memory_mb > 0 and not row.speedup for row in result.timings)
    assert ["cannot be exported" in skip.cause for skip in result.skips] == [True]
    (hold,) = result.models
    assert (hold.parameters, hold.flops) == (None, 0)
    assert hold.nmse_db is not None


def test_the_command_line_runs_an_untrained_network(tmp_path):
    sweep = Sweep(Plan(seconds=0.01), {"cpmamba": models.load("cpmamba")}, tmp_path)
    sweep.run(Case("cpmamba", "cli", size=(2, 48)))
    assert not sweep.skips
    assert (tmp_path / "future.npy").is_file()
    assert sweep.timings[0].memory_mb > 50


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        (Case("cpmamba", size=(64, 3276)), "48 subcarriers"),
        (Case("hold", users=1024, size=(64, 3276)), "memory budget"),
        (Case("hold", users=1024), "would pass 15 s"),
        (Case("cpmamba", "onnx", device="cuda"), "CPU only"),
    ],
)
def test_what_cannot_run_is_skipped_with_its_cause(tmp_path, case, cause):
    sweep = Sweep(Plan(), {case.model: models.load(case.model)}, tmp_path)
    sweep.timings.append(Timing.of(Case("hold"), [1.0], 0))
    sweep.run(case)
    assert cause in sweep.skips[0].cause


def test_flops_are_counted_behind_onnx_runtime_too():
    predictor = zoo.predictor_of("fast", zoo.build("spectral-fast"))
    assert models.count_flops(predictor, torch.randn(1, 16, 2, 6, dtype=torch.complex64)) > 0


def test_training_and_outputs_are_compared_with_the_baseline():
    pytest.importorskip("mambapy")
    result = bench(models=["cpmamba"], interfaces=["train"])
    assert result.comparisons[0].peer_ms
    assert [agreement.trained for agreement in result.agreements] == [False, True]
    for agreement in result.agreements:
        assert abs(agreement.nmse_change) < 0.01
        assert agreement.difference_db < -50


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--threads=0", "threads"),
        ("--users=1.5", "users"),
        ("--size=32", "32x48"),
        ("--size=0x48", "sizes"),
        ("--interface=steam", "stream"),
        ("--model=hodl", "hodl"),
        ("--model=baseline", "always timed"),
        ("--device=meta", "only cpu and cuda"),
        ("--seconds=nan", "seconds"),
    ],
)
def test_bad_options_are_refused_in_one_line(capsys, option, message):
    assert main(["bench", option]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
