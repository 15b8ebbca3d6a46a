import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import cpmamba
from cpmamba.cli import main
from cpmamba.training import loop, run_folder

CODE = """
from torch import nn
from cpmamba.classical.hold import Hold

class Filter(nn.Module):
    def __init__(self, frames, horizon, bias=True):
        super().__init__()
        self.taps = nn.Linear(frames, horizon, bias)

    def forward(self, x):
        return self.taps(x.mT).mT

def factory(frames, horizon):
    return Filter(frames, horizon)

def last(history):
    assert abs(history).max() < 1e-4  # at its physical scale
    return history[:, -1:].repeat(4, 1)

built = Filter(16, 4)
built.frames = 16
hold, number = Hold(), 3
"""
DATA = 1e-6 * np.exp(1j * (np.arange(60).reshape(30, 1, 2, 1) + np.arange(20)[:, None, None] / 2))


def over_time():
    return nn.Sequential(nn.Dropout(0.1), nn.Conv1d(16, 4, 1))


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """Work in a folder that holds `mine.py` and `a.npy`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(loop, "_FAST_VALIDATIONS", 2)
    monkeypatch.setattr(run_folder, "write_log", lambda *_: None)
    Path("mine.py").write_text(CODE)
    np.save("a.npy", DATA)
    yield
    sys.modules.pop("mine", None)


def test_a_module_learns_in_place_and_loads_as_a_copy(nmse):
    module, fresh = over_time(), over_time()
    predictor = cpmamba.train(module, DATA, "run", steps=60, learning_rate=0.05)
    assert nmse(predictor.predict(DATA[:, :16]), DATA[:, 16:]) < 0.1
    result = cpmamba.evaluate({"run": cpmamba.load("run", module=fresh), "module": module}, DATA)
    assert result.nmse("run") == result.nmse("module")
    assert cpmamba.evaluate(fresh, DATA).nmse("Sequential") > 0.1


def test_an_interrupted_run_resumes_to_the_same_weights(monkeypatch):
    whole = cpmamba.train(over_time, DATA, "whole", steps=6)
    take_step, steps = loop._step, iter(range(8))

    def interrupt(*arguments):
        if next(steps) == 4:
            raise KeyboardInterrupt
        return take_step(*arguments)

    monkeypatch.setattr(loop, "_step", interrupt)
    with pytest.raises(KeyboardInterrupt):
        cpmamba.train(over_time, DATA, "parts", steps=6)
    parts = cpmamba.train(over_time(), DATA, "parts", steps=6)
    np.testing.assert_array_equal(parts.predict(DATA), whole.predict(DATA))
    with pytest.raises(ValueError, match="another run"):
        cpmamba.train(nn.Sequential(nn.Conv1d(16, 4, 1)), DATA, "parts", steps=6)


def test_complex_tied_and_lazy_weights_train():
    class Unusual(nn.Module):
        def __init__(self):
            super().__init__()
            self.turn = self.same = nn.Parameter(torch.eye(16, dtype=torch.complex64))
            self.head = nn.LazyConv1d(4, 1)

        def forward(self, x):
            csi = self.turn @ torch.view_as_complex(x.unflatten(2, (-1, 2)))
            return self.head(torch.view_as_real(csi).flatten(2))

    assert np.isfinite(cpmamba.train(Unusual, DATA, "run", steps=2).predict(DATA)).all()


def test_a_run_folder_never_imports_the_code_that_made_it():
    cpmamba.train("mine:Filter", DATA, "run", steps=1)
    del sys.modules["mine"]
    with pytest.raises(ValueError, match="name its code too"):
        cpmamba.load("run")
    with pytest.raises(ValueError, match="give it as model"):
        cpmamba.train(None, DATA, "tuned", start_from="run", steps=1)
    path = Path("run/model.json")
    path.write_text(path.read_text().replace('"own"', '"mine:Filter"'))
    with pytest.raises(ValueError, match="unknown network"):
        cpmamba.load("run")
    with pytest.raises(ValueError, match="unknown network"):
        cpmamba.train(None, DATA, "tuned", start_from="run", steps=1)
    assert "mine" not in sys.modules


def test_the_command_line_trains_and_uses_a_module():
    for line in (
        "train a.npy --model mine:Filter --config bias=false --steps 2 --out run",
        "train a.npy --model mine:Filter --from run --steps 2 --out tuned",
        "evaluate a.npy --model mine:Filter@run --model mine:last --model mine:factory",
        "predict a.npy --model mine:Filter@tuned --out b.npy",
    ):
        assert main(shlex.split(line)) == 0, line
    tuned = cpmamba.load("tuned", module=sys.modules["mine"].Filter)
    assert tuned.network.module.taps.bias is None
    np.testing.assert_array_equal(np.load("b.npy"), tuned.predict(DATA))


@pytest.mark.parametrize("name", ["last", "hold", "Hold", "built", "Filter", "factory"])
def test_any_kind_of_code_predicts(name):
    future = cpmamba.load(f"mine:{name}").predict(DATA)
    assert (future.shape, future.dtype) == ((30, 4, 2, 1), np.complex64)
    if name in ("last", "hold", "Hold"):
        np.testing.assert_allclose(future[:, 3], DATA[:, -1], rtol=1e-5)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("predict --model yours:last", "No module named 'yours'"),
        ("predict --model mine:first", "mine has no first"),
        ("predict --model mine:number", "is no function"),
        ("predict --model mine:last --horizon 5", "must return complex values of shape"),
        ("predict --model mine:Filter@nowhere", "not a run folder"),
        ("train --model mine:last", "cannot build a torch.nn.Module"),
        ("train --model mine:hold", "no torch.nn.Module"),
        ("train --model mine:built --frames 8", "but failed"),
        ("train --model mine:built --horizon 2", "but returned torch.float32 [3, 4, 2]"),
        ("train --model mine:built --config bias=1", "already built"),
        ("train --model mine:Filter --config depth=1", "depth"),
        ("train --model mine:Filter --from cpmamba-small", "not of your own module"),
        ("train --model torch.nn:Identity --frames 4", "no weights to train"),
    ],
)
def test_bad_code_is_one_line_and_leaves_nothing(capsys, line, cause):
    assert main(shlex.split(f"{line} a.npy --out b.npy")) == 1
    assert cause in capsys.readouterr().err
    assert not Path("b.npy").exists()
