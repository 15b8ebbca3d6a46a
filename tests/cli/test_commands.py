import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
import typer

import cpmamba
from cpmamba.bench.plan import Interface
from cpmamba.cli import app, main
from cpmamba.io.layouts import LAYOUTS
from cpmamba.io.wifi_packets import CAPTURES
from cpmamba.study.plan import PARTS
from cpmamba.study.scales import SCALES
from cpmamba.zoo.registry import SHIPPED


@pytest.fixture
def command(tmp_path, monkeypatch, capsys, users):
    """Run a command line in a folder that holds `a.npy`, and return its status and output."""
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", users(10)[:2])

    def run(line):
        return main(shlex.split(line)), *capsys.readouterr()

    return run


def test_help_imports_no_torch():
    script = (
        "import sys; from cpmamba.cli import app, main;"
        "[main([c.callback.__name__, '--help']) for c in app.registered_commands];"
        "main(['--help']);"
        "sys.exit('torch' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "--carrier-hz" in printed


def test_simulate_train_evaluate_predict(command):
    for line in (
        "simulate umi-nlos --out cell --samples 12 --columns 1 --subcarriers 8 --speeds-kmh 30,60",
        "train cell --model cpmamba-small --config width=16 --epochs 1 --out run",
        "evaluate cell --model run --model hold --snr 10,inf --by speed --out scores",
        "predict cell/test.h5 --model run --out future.npy",
    ):
        status, printed, _ = command(line)
        assert status == 0, line
        assert printed
    assert set(json.loads(Path("scores/results.json").read_text())["predictors"]) == {"run", "hold"}
    wanted = cpmamba.load("run").predict(cpmamba.read("cell/test.h5"))
    np.testing.assert_array_equal(np.load("future.npy"), wanted)


def test_predict_takes_bands_and_instants_and_gives_the_expected_error(command, shipped):
    line = "predict a.npy --subcarriers 8:32 --subcarrier-offset -8 --at 0,0.5 --out b.h5"
    assert command(line + " --expected-out e.npy")[0] == 0
    wanted = shipped("spectral").forecast(
        np.load("a.npy")[..., 8:32], at=[0, 0.5], subcarrier_offset=-8
    )
    np.testing.assert_array_equal(cpmamba.read("b.h5"), wanted.csi)
    np.testing.assert_array_equal(np.load("e.npy"), wanted.expected_nmse)


def test_evaluate_picks_the_models_that_fit(command):
    _, printed, _ = command("evaluate a.npy --subcarriers 0:24 --subcarrier-offset 24")
    assert "spectral" in printed
    assert "cpmamba-small" not in printed


def test_the_demo_can_run_twice(command):
    for name in ("demo.png", "demo-2.png"):
        _, printed, _ = command("demo --samples 10")
        assert "spectral" in printed
        assert Path(name).read_bytes().startswith(b"\x89PNG")


def test_an_unfinished_run_warns_in_one_line(command):
    description = shutil.copytree(SHIPPED["cpmamba-small"], "run") + "/model.json"
    fields = json.loads(Path(description).read_text())
    fields["training"]["unfinished"] = True
    Path(description).write_text(json.dumps(fields))
    status, _, error = command("predict a.npy --model run --out b.npy")
    assert status == 0
    assert re.fullmatch("warning: the training in run has not finished.*\n", error)


def test_a_module_that_onnx_cannot_hold_is_refused_in_one_line(command, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    Path("branching.py").write_text(
        "import torch\n"
        "class Net(torch.nn.Linear):\n"
        "    def __init__(self): super().__init__(16, 4)\n"
        "    def forward(self, x): return super().forward(x.mT if x.sum() > 0 else -x.mT).mT\n"
    )
    assert command("train a.npy --model branching:Net --steps 1 --out run")[0] == 0
    status, _, error = command("export branching:Net@run --out b.onnx")
    assert status == 1
    assert re.fullmatch("error: .* could not be converted to ONNX: .*data-dependent.*\n", error)
    assert not Path("b.onnx").exists()


@pytest.mark.parametrize(
    ("name", "choices"),
    [
        ("reproduce", [*PARTS, *SCALES]),
        ("bench", get_args(Interface)),
        ("convert", [*LAYOUTS, *(kind.partition("-")[0] for kind in CAPTURES)]),
    ],
)
def test_help_lists_every_choice(name, choices):
    options = typer.main.get_command(app).commands[name].params
    words = re.findall(r"[\w-]+", " ".join(each.help or "" for each in options))
    assert set(choices) <= {word.removesuffix("-CHIP") for word in words}


def test_models_lists_the_papers_size(command):
    assert "22,781,690" in command("models")[1]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("predict a.npy --out a.npy", "already exists"),
        ("predict a.npy --out b.txt", "suffix"),
        ("predict none.npy --out b.npy", "does not exist"),
        ("predict a.npy --out b.npy --model nope", "unknown model"),
        ("predict a.npy --out b.npy --model cpmamba-small --subcarriers 0:12", "48 subcarriers"),
        ("predict a.npy --out b.npy --subcarriers 12", "START:STOP"),
        ("predict a.npy --out b.npy --horizon x", "--horizon"),
        ("evaluate a.npy --snr high --out b", "--snr"),
        ("evaluate a.npy --by speed --model hold --out b", "speed"),
        ("evaluate a.npy --frames 32 --out b", "too few frames"),
        ("simulate --out b --rows 0", "rows"),
        ("simulate --out b --rowz 1", "--rowz"),
        ("simulate --out b.mat", "suffix"),
        ("train a.npy --out b", "name a model"),
        ("train a.npy --out b --model hold", "needs no training"),
        ("train mix --out b --model cpmamba-small", "spectral models"),
        ("train a.npy --out b --model lstm --config width", "KEY=VALUE"),
        ("train a.npy --out b --model lstm --recipe slow", "--recipe"),
        ("reproduce --out b --part tdd,speed", "unknown part 'speed'"),
        ("export spectral --out b.onnx", "cannot be exported"),
        ("frobnicate", "frobnicate"),
    ],
)
def test_bad_input_is_one_line_and_leaves_nothing(command, line, cause):
    status, printed, error = command(line)
    assert status != 0
    assert not printed
    assert cause in error
    assert error.count("\n") == 1
    assert [path.name for path in Path().iterdir()] == ["a.npy"]
