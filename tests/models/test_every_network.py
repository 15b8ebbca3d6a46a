"""What holds for every network in the registry, trained briefly at a tiny size."""

from functools import cache

import numpy as np
import pytest
import torch

import cpmamba
from cpmamba.nn.precision import has_native_bf16
from cpmamba.training import loop, run_folder
from cpmamba.zoo import ALL_NETWORKS, sketch
from cpmamba.zoo.checkpoint import read_tensors

# The spectral models, which are tied to no task, have tests of their own.
NAMES = [name for name, (kind, _) in ALL_NETWORKS.items() if kind.per_antenna]
ABLATIONS = {
    "no-se-resnet": {"se_resnet": "false"},
    "no-patching": {"patching": "false"},
    "attention": {"backbone": "attention"},
}
# A network takes those of these that its configuration has.
TINY = {
    "inference_precision": "fp32",
    "width": 32,
    "feed_forward": 32,
    "attention_width": 16,
    "heads": 2,
    "state": 4,
    "conv_channels": 4,
    "levels": 2,
    "dropout": 0.0,
    "layers": 2,
    "encoder_layers": 2,
    **dict.fromkeys(["res_blocks", "mamba_layers", "decoder_layers", "gpt2_layers"], 1),
    **dict.fromkeys(["time_layers", "feature_layers"], 1),
}
TDD = {"frames": 6, "horizon": 2, "subcarriers": (0, 3)}
FDD = TDD | {"subcarrier_offset": 3}


def channel(samples, seed):
    """One path per antenna, which turns from frame to frame and from band to band."""
    rng = np.random.default_rng(seed)
    phase, doppler = rng.uniform([0, 0.2], [1, 0.25], (samples, 1, 4, 1, 2)).transpose(
        4, 0, 1, 2, 3
    )
    cycles = phase + doppler * np.arange(8)[:, None, None] + 0.15 * np.arange(6)
    return np.exp(2j * np.pi * cycles).astype(np.complex64)


UNSEEN = channel(6, seed=1)
HISTORY = UNSEEN[:, :6, :, :3]


@pytest.fixture(scope="module")
def tiny(tiny_gpt2):
    """Return the name to build, and its tiny configuration."""

    def config(case):
        name = "cpmamba" if case in ABLATIONS else case
        fields = type(ALL_NETWORKS[name][1]).model_fields
        sizes = {key: value for key, value in (TINY | {"gpt2": tiny_gpt2}).items() if key in fields}
        return name, sizes | ABLATIONS.get(case, {})

    return config


@pytest.fixture(scope="module")
def trained(tiny, tmp_path_factory):
    """Return a run's predictor and folder: the fast recipe in TDD, and the paper's in FDD."""

    @cache
    def train(name, fdd):
        folder, (model, config) = tmp_path_factory.mktemp(name), tiny(name)
        plan = FDD | {"recipe": "paper"} if fdd else TDD
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(loop, "_FAST_VALIDATIONS", 1)
            patch.setattr(run_folder, "write_log", lambda *_: None)
            options = {"steps": 40, "batch_size": 16, "learning_rate": 0.015} | plan
            return cpmamba.train(model, channel(40, 0), folder, config=config, **options), folder

    return train


@pytest.mark.parametrize("name", [*NAMES, *ABLATIONS])
class TestEveryNetwork:
    def test_it_learns_in_tdd(self, trained, nmse, name):
        predictor, _ = trained(name, fdd=False)
        assert nmse(predictor.predict(HISTORY), UNSEEN[:, 6:, :, :3]) < 0.3

    def test_it_learns_in_fdd_and_refuses_another_band(self, trained, nmse, name):
        predictor, _ = trained(name, fdd=True)
        assert nmse(predictor.predict(HISTORY), UNSEEN[:, 6:, :, 3:]) < 0.3
        with pytest.raises(ValueError, match="subcarrier_offset 3"):
            predictor.predict(HISTORY, subcarrier_offset=0)

    def test_its_checkpoint_holds_all_that_it_learned(self, trained, name):
        predictor, folder = trained(name, fdd=False)
        torch.rand(1)  # so that a weight left out would start elsewhere
        again = cpmamba.load(folder)
        np.testing.assert_array_equal(again.predict(HISTORY), predictor.predict(HISTORY))
        learned = {key for key, value in again.network.named_parameters() if value.requires_grad}
        assert learned <= read_tensors(folder / "weights.safetensors")[0].keys()

    def test_a_sample_does_not_depend_on_its_batch(self, trained, nmse, name):
        predictor, _ = trained(name, fdd=False)
        others = HISTORY * np.float32([1, 1e5, 1e-5, 1, 1, 1])[:, None, None, None]
        assert nmse(predictor.predict(others)[:1], predictor.predict(HISTORY[:1])) < 1e-9

    @pytest.mark.parametrize("scale", [1e-9, 1e6])
    def test_the_output_scales_with_the_input(self, trained, nmse, name, scale):
        predictor, _ = trained(name, fdd=False)
        assert nmse(predictor.predict(HISTORY * scale) / scale, predictor.predict(HISTORY)) < 1e-8

    def test_bf16_changes_little(self, trained, nmse, name):
        predictor, _ = trained(name, fdd=False)
        with torch.autocast("cpu", torch.bfloat16, enabled=has_native_bf16("cpu")):
            reduced = predictor.predict(HISTORY)
        assert nmse(reduced, predictor.predict(HISTORY)) < 1e-3

    @pytest.mark.parametrize(("frames", "horizon", "subcarriers"), [(1, 1, 1), (19, 23, 5)])
    def test_any_task_reaches_every_weight(self, tiny, name, frames, horizon, subcarriers):
        sizes = {"frames": frames, "horizon": horizon, "subcarriers": subcarriers}
        model, config = tiny(name)
        network = cpmamba.build(model, **config | sizes)
        future = network(torch.randn(2, frames, 1, subcarriers, 2))
        assert future.shape == (2, horizon, 1, subcarriers, 2)
        future.square().sum().backward()
        assert all(w.grad.isfinite().all() for w in network.parameters() if w.requires_grad)


@pytest.mark.parametrize(
    ("name", "count", "tolerance"),
    [
        ("lstm", 1_139_904, 0),
        ("cnn", 3_146_966, 0),
        ("transformer", 1_765_000, 0.001),
        ("llm4cp", 83_000_000, 0.002),
        ("channelmamba", 6_168_000, 0.002),
    ],
)
def test_the_baselines_have_their_sizes(name, count, tolerance):
    parameters = sum(weight.numel() for weight in sketch(name).parameters())
    assert parameters == pytest.approx(count, rel=tolerance, abs=0)
