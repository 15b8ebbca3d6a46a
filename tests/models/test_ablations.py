import json

import numpy as np
import pytest

import cpmamba
from cpmamba.zoo import sketch


def shapes(**config):
    return {key: value.shape for key, value in sketch("cpmamba-small", **config).named_parameters()}


@pytest.mark.parametrize(
    ("part", "value"), [("se_resnet", False), ("patching", False), ("backbone", "attention")]
)
def test_an_ablation_changes_its_own_part_alone(part, value):
    changed = shapes().items() ^ shapes(**{part: value}).items()
    assert {key.partition(".")[0] for key, _ in changed} == {part}


def test_heads_must_divide_the_width():
    with pytest.raises(ValueError, match="7 heads"):
        shapes(backbone="attention", heads=7)


def test_a_run_that_names_no_ablation_resumes_as_the_full_model(tmp_path):
    def train(**config):
        data = np.exp(1j * np.arange(160)).reshape(4, 20, 1, 2)
        cpmamba.train("cpmamba-small", data, tmp_path, config={"width": 8} | config, steps=1)

    train()
    description = json.loads((tmp_path / "model.json").read_text())
    for key in ("se_resnet", "patching", "backbone", "heads"):
        del description["config"][key]
    (tmp_path / "model.json").write_text(json.dumps(description))
    train()
    with pytest.raises(ValueError, match="patching is True, not False"):
        train(patching=False)
