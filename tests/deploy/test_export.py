import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import cpmamba
from cpmamba.deploy import exporter

EXAMPLES = Path(__file__).parents[2] / "examples"


def run_example(name, file):
    printed = subprocess.check_output([sys.executable, EXAMPLES / name, file], text=True)
    return float(printed.split()[1])


@pytest.mark.parametrize("name", ["cpmamba-small", "spectral-fast"])
def test_a_window_graph_matches_predict_for_any_batch(shipped, users, noisy, nmse, tmp_path, name):
    file = tmp_path / "model.onnx"
    assert cpmamba.export(name, file) < -50
    assert {node.domain for node in onnx.load(file).graph.node} == {""}
    assert str(Path(cpmamba.__file__).parent).encode() not in file.read_bytes()
    session = onnxruntime.InferenceSession(file)
    for history in (noisy(users(10)[:5, :16]), users(10)[9:, :16].copy()):
        (future,) = session.run(None, {"history": history[..., None].view(np.float32)})
        assert nmse(future.view(np.complex64)[..., 0], shipped(name).predict(history)) < 1e-5
    assert name != "spectral-fast" or run_example("onnx_window.py", file) < -25


def test_the_step_graph_runs_from_zeros_with_numpy_alone(tmp_path):
    assert cpmamba.export("spectral-fast", tmp_path / "step.onnx", step=True) < -50
    assert run_example("onnx_step.py", tmp_path / "step.onnx") < -25


def test_a_graph_that_differs_is_not_written(tmp_path, monkeypatch):
    write = exporter._write

    def write_other_weights(program, network, file):
        write(program, network, file)
        network.shortcut.mul_(1.1)

    monkeypatch.setattr(exporter, "_write", write_other_weights)
    with pytest.raises(ValueError, match="differs"):
        cpmamba.export("spectral-fast", tmp_path / "a.onnx", frames=4, antennas=2, subcarriers=100)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "arguments", "cause"),
    [
        ("spectral", {}, "cannot be exported"),
        ("hold", {}, "cannot be exported"),
        ("cpmamba-small", {"step": True}, "no step"),
        ("cpmamba-small", {"subcarriers": 12}, "48 subcarriers"),
        ("spectral-fast", {"antennas": 0}, "antennas"),
    ],
)
def test_what_cannot_be_exported_says_why(tmp_path, name, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        cpmamba.export(name, tmp_path / "a.onnx", **arguments)
