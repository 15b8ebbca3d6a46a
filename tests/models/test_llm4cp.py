import json
import shutil
import sys

import huggingface_hub
import numpy as np
import pytest
import torch
from transformers import GPT2Config, GPT2Model

import cpmamba
from cpmamba.nn.gpt2 import FrozenGPT2
from cpmamba.zoo import NETWORKS
from cpmamba.zoo.checkpoint import read_tensors
from cpmamba.zoo.registry import catalogue

TINY = {"conv_channels": 2, "res_blocks": 1, "gpt2_layers": 1}


@pytest.fixture(autouse=True)
def hub(monkeypatch):
    """A hub with an empty cache, which holds the folders that a test puts in this dict."""
    folders = {}

    def download(name, file):
        if name not in folders:
            raise OSError("not on the hub\nand a long story")
        return str(folders[name] / file)

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    return folders


def test_it_computes_the_pretrained_layers_and_trains_only_norms_and_positions(tiny_gpt2):
    ours, x = FrozenGPT2(str(tiny_gpt2), 1, dropout=0), torch.randn(2, 5, 32)
    theirs = GPT2Model.from_pretrained(tiny_gpt2, n_layer=1)
    torch.testing.assert_close(ours(x), theirs(inputs_embeds=x).last_hidden_state)
    learning = {key.split(".")[-2] for key, w in ours.named_parameters() if w.requires_grad}
    assert learning == {"wpe", "ln_1", "ln_2", "ln_f"}


def test_a_sketch_has_the_size_of_the_real_gpt2():
    with torch.device("meta"):
        models = FrozenGPT2("", 2, dropout=0), GPT2Model(GPT2Config(n_layer=2))
    assert len({sum(weight.numel() for weight in model.parameters()) for model in models}) == 1


def test_it_says_what_it_downloads(hub, tiny_gpt2, capsys):
    hub["someone/tiny"] = tiny_gpt2
    cpmamba.build("llm4cp", gpt2="someone/tiny", **TINY)
    assert "model.safetensors of someone/tiny" in capsys.readouterr().err


def test_a_run_copies_no_frozen_weight_and_notices_another_gpt2(make_gpt2, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(make_gpt2(seed=1), "gpt2")
    data = np.random.default_rng(0).normal(size=(4, 20, 1, 2, 2)).view(complex)[..., 0]
    for _ in range(2):  # the second call resumes
        cpmamba.train("llm4cp", data, "run", config=TINY | {"gpt2": "gpt2"}, steps=1)
    for file in ("weights", "state"):
        names = read_tensors(tmp_path / "run" / f"{file}.safetensors")[0]
        assert not any("wte" in name or "c_attn" in name for name in names)
    monkeypatch.chdir("run")
    cpmamba.load(".")
    shutil.copytree(make_gpt2(seed=2), tmp_path / "gpt2", dirs_exist_ok=True)
    with pytest.raises(ValueError, match="another GPT-2"):
        cpmamba.load(".")


def test_without_the_extra_it_is_listed_and_names_the_extra(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "transformers", None)
    assert "llm4cp" in [name for name, *_ in catalogue()]
    assert "llm4cp" not in NETWORKS  # all of which the benchmark builds
    with pytest.raises(ValueError, match="llm extra"):
        cpmamba.build("llm4cp")
    assert not capsys.readouterr().err


def edit(folder, **fields):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


@pytest.mark.parametrize(
    ("spoil", "config", "cause"),
    [
        (None, {"gpt2": "nobody/nothing"}, "cannot be downloaded: not on the hub$"),
        (None, {"gpt2": "./nowhere"}, "does not exist"),
        (None, {"gpt2_layers": 3}, "has 2"),
        (None, {"frames": 33}, "at most 32 frames"),
        (lambda folder: edit(folder, model_type="bert"), {}, "of a GPT-2"),
        (lambda folder: edit(folder, n_layer=3), {"gpt2_layers": 3}, "lacks GPT-2's weight"),
        (lambda folder: edit(folder, n_embd=16), {}, "cannot read GPT-2"),
        (lambda folder: (folder / "model.safetensors").write_text("?"), {}, "cannot read GPT-2"),
        (
            lambda folder: (folder / "model.safetensors").rename(folder / "pytorch_model.bin"),
            {},
            "model.safetensors",
        ),
    ],
)
def test_a_wrong_gpt2_names_its_cause(tiny_gpt2, tmp_path, spoil, config, cause):
    folder = shutil.copytree(tiny_gpt2, tmp_path / "gpt2")
    if spoil:
        spoil(folder)
    with pytest.raises(ValueError, match=cause):
        cpmamba.build("llm4cp", **TINY | {"gpt2": folder} | config)
