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
    if name == "spectral-fast":
        angles = np.random.default_rng(0).uniform(-1, 1, (2, 16, 1, 1))
        history = noisy(users(10)[:5, :16]) * np.exp(3j * angles[0] + 0.05j * angles[1] * range(48))
        (future,) = session.run(None, {"history": history.astype("c8")[..., None].view("f4")})
        forecast = shipped(name).forecast(history)
        assert forecast.conditioning.jumps[:, :2].all()
        assert nmse(future.view(np.complex64)[..., 0], forecast.csi) < 1e-5
    assert name != "spectral-fast" or run_example("onnx_window.py", file) < -25


def test_the_step_graph_runs_from_zeros_with_numpy_alone_and_removes_jumps(tmp_path, users, noisy):
    assert cpmamba.export("spectral-fast", tmp_path / "step.onnx", step=True) < -50
    assert run_example("onnx_step.py", tmp_path / "step.onnx") < -25

    csi, angles = users(10, frames=28)[:3], np.random.default_rng(0).uniform(-1, 1, (2, 24, 1, 1))
    frames = noisy(csi[:, :24]) * np.exp(3j * angles[0] + 0.05j * angles[1] * range(48))
    frames[:, 19] = 0
    session = onnxruntime.InferenceSession(tmp_path / "step.onnx")
    state = {each.name: np.zeros([3, *each.shape[1:]], "f4") for each in session.get_inputs()[1:]}
    for frame in frames.astype("c8").swapaxes(0, 1):
        inputs = {"frame": frame[..., None].copy().view("f4"), **state}
        future, *rest = session.run(["future", *(f"next_{name}" for name in state)], inputs)
        state = dict(zip(state, rest, strict=True))
    forecast, truth = (
        part / np.linalg.norm(part, axis=2, keepdims=True)
        for part in (future.view("c8")[..., 0], csi[:, 24:])
    )
    assert np.mean(np.abs(np.sum(forecast * truth.conj(), 2)) ** 2) > 0.98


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
