from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import cpmamba
from cpmamba import ranks
from cpmamba.channels import simulation
from cpmamba.cli import main
from cpmamba.noise import generator_for
from cpmamba.request import Example, Request
from cpmamba.study import SCALES, reproduce, run
from cpmamba.study.costs import Stopwatch
from cpmamba.study.folder import StudyFolder
from cpmamba.training import loop, mix_examples, window_examples
from cpmamba.training.gradients import backward_for
from cpmamba.zoo.checkpoint import read_tensors

SMALL = {"columns": 2, "rows": 1, "subcarriers": 8}
TINY = {"conv_channels": 8, "res_blocks": 1, "width": 32, "mamba_layers": 1, "dropout": 0.1}


def test_shares_come_back_in_order_and_failures_reach_every_rank(launch):
    def refuse():
        raise ValueError("no room")

    def job():
        rank, causes = ranks.rank(), []
        for attempt in (
            lambda: ranks.on_first(refuse),
            lambda: ranks.require_same("job", {"seed": rank // 2}),
        ):
            with pytest.raises(ValueError) as caught:
                attempt()
            causes.append(str(caught.value))
        with ranks.alone():
            alone = ranks.rank(), ranks.size(), ranks.total(5).item()
        return {
            "rows": [
                ranks.unshare(ranks.share(np.arange(2 * count).reshape(-1, 2) * 1j)).imag.tolist()
                for count in (2, 4)
            ],
            "gathered": [part.tolist() for part in ranks.gather(np.ones(rank, bool))],
            "total": ranks.total([rank, 1]).tolist(),
            "queued": sorted("".join(ranks.gather_json("".join(ranks.queue("abcde"))))),
            "alone": alone,
            "causes": causes,
        }

    assert launch(job, 3) == 3 * [
        {
            "rows": [[[0, 1], [2, 3]], [[0, 1], [2, 3], [4, 5], [6, 7]]],
            "gathered": [[], [True], [True, True]],
            "total": [3, 3],
            "queued": list("abcde"),
            "alone": (0, 1, 5),
            "causes": [
                "no room",
                "the ranks split one job, but on rank 2 its seed is 1, not 0 as on rank 0; "
                "run separate jobs in ranks.alone()",
            ],
        }
    ]


def test_two_ranks_simulate_half_each_and_the_same_data(launch, monkeypatch, capfd):
    drawn, draw = [], simulation._Job._draw
    monkeypatch.setattr(
        simulation._Job, "_draw", lambda job, first: drawn.append(first) or draw(job, first)
    )
    line = "simulate --model cdl-c --samples 210 --split test --columns 1 --subcarriers 4 --out"

    def job(out):
        return main([*line.split(), out]), drawn

    assert launch(lambda: job("one")) == [(0, [0, 100, 200])]
    assert launch(lambda: job("two"), 2) == [(0, [0, 200]), (0, [100])]
    assert Path("two/test.h5").read_bytes() == Path("one/test.h5").read_bytes()
    assert capfd.readouterr().out.count("two/test.h5") == 1


def normalised(frames, horizon):
    layers = nn.Conv1d(frames, 8, 1), nn.BatchNorm1d(8), nn.Tanh(), nn.Conv1d(8, horizon, 1)
    return nn.Sequential(*layers)


def log_of(folder):
    log = read_tensors(Path(folder) / "state.safetensors")[1]["log"]
    return [[row[key] for row in log[1:]] for key in ("loss", "validation_db")]


def test_two_ranks_train_as_one_does(launch, monkeypatch, no_plots):
    monkeypatch.setattr(loop, "_FAST_VALIDATIONS", 2)
    monkeypatch.setattr(window_examples, "_POOL_VALUES", 8 * 20 * 4 * 8)
    monkeypatch.setattr(mix_examples, "_POOL", 2)
    values = np.asarray(cpmamba.simulate(samples=24, **SMALL))
    values[:, 16:] *= np.random.default_rng(0).uniform(
        0.2, 3, (24, 1, 1, 1)
    )  # rows weigh unequally

    def draw(scenarios, users, fdd, rng):
        pairs = [torch.from_numpy(1e6 * values[[rng.integers(24)], :, :n]) for n in (2, 4)]
        request = Request((1.0, 2.0, 3.0, 4.0))
        return [Example(pair[:, :16], {request: pair[:, 16:]}) for pair in pairs]

    monkeypatch.setattr(mix_examples, "_draw", draw)
    runs = {
        "odd": ("cpmamba-small", values, {"config": TINY, "batch_size": 15, "steps": 8}),
        "batch-norm": (normalised, values, {"batch_size": 7, "epochs": 1}),
        "one-row": ("spectral", values, {"batch_size": 1, "steps": 2}),
        "fast": ("spectral-fast", values, {"steps": 3}),
        "mix": ("spectral", "mix", {"batch_size": 5, "steps": 2}),
    }

    def job():
        for name, (model, data, settings) in runs.items():
            cpmamba.train(model, data, f"{name}-{ranks.size()}", **settings)
        cpmamba.train(normalised, values, f"timed-{ranks.size()}", minutes=0.002)

    assert launch(job) + launch(job, 2) == [None] * 3
    for name in runs:
        (loss, validation_db), wanted = log_of(f"{name}-2"), log_of(f"{name}-1")
        assert loss == pytest.approx(wanted[0], abs=1e-4), name
        assert validation_db == pytest.approx(wanted[1], abs=0.01), name
        if name != "batch-norm":
            assert log_of(f"{name}-2") == wanted, name
            one, two = (read_tensors(Path(f"{name}-{n}/state.safetensors"))[0] for n in (1, 2))
            torch.testing.assert_close(two, one, rtol=0, atol=0)
    assert read_tensors(Path("timed-2/state.safetensors"))[1]["seconds"] >= 0.12


@pytest.mark.parametrize("rows", [1, 5])
def test_the_portions_add_up_to_the_gradient_of_the_whole_batch(rows):
    network = cpmamba.build("cpmamba-small", **TINY | {"dropout": 0, "subcarriers": 4}).double()
    values = torch.randn(rows, 20, 1, 4, dtype=torch.complex128, generator=generator_for(0))
    values *= torch.arange(1, rows + 1).view(-1, 1, 1, 1)
    example = Example(values[:, :16], {Request.parse(): values[:, 16:]})
    loss = network.loss(example)
    wanted = torch.autograd.grad(loss, list(network.parameters()))
    with backward_for(network) as backward:
        assert backward([example], 0) == pytest.approx(loss.item(), rel=1e-12)
    torch.testing.assert_close([weight.grad for weight in network.parameters()], list(wanted))


def test_all_ranks_learn_of_bad_data_divergence_and_other_arguments(launch, no_plots):
    values = np.asarray(cpmamba.simulate(samples=12, **SMALL))
    spoilt = values.copy()
    spoilt[11, 3, 1, 2] = np.nan

    def cause(model, data, out, **settings):
        with pytest.raises(ValueError) as caught:
            cpmamba.train(model, data, out, steps=30, batch_size=2, **settings)
        return str(caught.value)

    def job():
        return [
            cause(normalised, spoilt, "a"),
            cause(normalised, values, "a", seed=ranks.rank()),
            cause("spectral", values, "b", learning_rate=1000),
            cause(normalised, values[: 12 - 3 * ranks.rank()], "a"),
            cause(normalised, values[..., ranks.rank() :], "a"),
            cause("spectral", "mix" if ranks.rank() else values, "a"),
        ]

    first, second = launch(job, 2)
    assert first == second
    assert "sample 11, frame 3" in first[0] and "ranks split one run" in first[1]
    assert "diverged" in first[2]
    assert all("on rank 1 its data.shape is" in each for each in first[3:])
    assert not Path("a").exists()


def test_ranks_take_whole_jobs_of_a_study_and_time_alone(launch, monkeypatch, no_plots):
    monkeypatch.setattr(run, "write_report", lambda _, draft: draft.mkdir())
    monkeypatch.setattr(run, "report_of", lambda *_: None)
    monkeypatch.syspath_prepend(Path.cwd())
    Path("rank_nets.py").write_text("import torch\ndef Net(): return torch.nn.Conv1d(16, 4, 1)")
    data = cpmamba.simulate(samples=2, split="test", **SMALL | {"subcarriers": 48})
    monkeypatch.setattr(run.Experiments, "_simulate", lambda *_: data)
    monkeypatch.setattr(Stopwatch, "_history", torch.from_numpy(np.asarray(data[:1])))
    kept, keep = [], StudyFolder.keep
    monkeypatch.setattr(StudyFolder, "keep", lambda *call: kept.append(call[1]) or keep(*call))
    scale = SCALES["smoke"].replace(budget={"steps": 1, "batch_size": 4}, timed_frames=(16, 20))

    def job():
        models = ["hold", "rank_nets:Net"]
        study = reproduce(f"out-{ranks.size()}", scale, parts=["fdd", "cost"], models=models)
        return kept, study.failures, study.verdicts

    ((all_jobs, failures, _),), (first, second) = launch(job), launch(job, 2)
    assert not failures and first[1:] == second[1:]
    assert sorted(map(str, first[0] + second[0])) == sorted(map(str, all_jobs))
    assert not [each for each in second[0] if each.kind == "time"]
    one, two = StudyFolder(Path("out-1")).records, StudyFolder(Path("out-2")).records
    for each in (each for each in all_jobs if each.kind == "score"):
        np.testing.assert_array_equal(two[each].arrays["nmse"], one[each].arrays["nmse"])
