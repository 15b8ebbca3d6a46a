import json
import shutil

import pytest

import cpmamba
from cpmamba.zoo.registry import SHIPPED


@pytest.fixture
def run(tmp_path):
    return shutil.copytree(SHIPPED["cpmamba-small"], tmp_path / "run")


def edit(run, **fields):
    path = run / "model.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda run: edit(run, format_version=2), "upgrade cpmamba"),
        (lambda run: edit(run, config={"width": 8}), "do not fit"),
        (lambda run: edit(run, model="os.system"), "unknown network"),
        (lambda run: (run / "model.json").write_text("[]"), "does not describe"),
        (lambda run: (run / "model.json").write_text("{"), "cannot read"),
        (lambda run: (run / "model.json").unlink(), "not a run folder"),
        (lambda run: (run / "weights.safetensors").write_bytes(b"\x80\x04"), "truncated"),
    ],
)
def test_a_damaged_run_folder_names_its_cause(run, spoil, cause):
    spoil(run)
    with pytest.raises(ValueError, match=cause):
        cpmamba.load(run)


@pytest.mark.parametrize(
    ("name", "cause"), [("spectrl", "did you mean 'spectral'"), ("cpmamba", "ships no weights")]
)
def test_unknown_names(name, cause):
    with pytest.raises(ValueError, match=cause):
        cpmamba.load(name)


def test_a_model_tied_to_a_grid_refuses_another():
    data = cpmamba.simulate(samples=1, interval_s=5e-3)
    with pytest.raises(ValueError, match=r"interval_s is 0\.005, not 0\.0005"):
        cpmamba.load("cpmamba-small").predict(data)


@pytest.mark.parametrize("name", SHIPPED)
def test_shipped_models_are_small(name):
    assert sum(weight.numel() for weight in cpmamba.load(name).network.parameters()) <= 487_000
