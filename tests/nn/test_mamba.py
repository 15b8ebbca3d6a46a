import pytest
import torch
import torch.nn.functional as F

from cpmamba.nn import chunks
from cpmamba.nn.mamba import Mamba, ResidualMamba


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def relative_error(ours, theirs):
    return ((ours - theirs).norm() / theirs.norm()).item()


@pytest.mark.parametrize("cache_values", [chunks.CACHE_VALUES, 1])
@pytest.mark.parametrize(
    ("width", "length", "state", "conv", "expand"),
    [(64, 16, 4, 4, 2), (24, 40, 16, 3, 1), (8, 2, 2, 4, 3), (5, 7, 1, 1, 2)],
)
def test_output_and_gradients_match_mambapy(
    monkeypatch, cache_values, width, length, state, conv, expand
):
    other = pytest.importorskip("mambapy.mamba")
    monkeypatch.setattr(chunks, "CACHE_VALUES", cache_values)
    ours = Mamba(width, state, conv, expand)
    with torch.no_grad():  # fresh steps are so small that they would hide errors in the scan
        for parameter in (ours.dt_proj.bias, ours.A_log, ours.D):
            parameter.normal_()
    sizes = other.MambaConfig(
        width, 1, d_state=state, d_conv=conv, expand_factor=expand, pscan=False
    )
    theirs = other.MambaBlock(sizes)
    theirs.load_state_dict(ours.state_dict())
    x = torch.randn(3, length, width, requires_grad=True)
    direction = torch.randn_like(x)

    def results(mixer):
        y = mixer(x)
        leaves = {"input": x, **dict(mixer.named_parameters())}
        gradients = torch.autograd.grad(y, list(leaves.values()), direction)
        return {"output": y, **dict(zip(leaves, gradients, strict=True))}

    expected = results(theirs)
    for name, value in results(ours).items():
        assert relative_error(value, expected[name]) < 1e-5, name


def test_later_frames_do_not_change_earlier_outputs():
    block = ResidualMamba(16)
    x = torch.randn(2, 12, 16)
    torch.testing.assert_close(block(x)[:, :5], block(x[:, :5]))


def test_initialisation_is_the_standard_one():
    mixer = Mamba(64, state=4)
    steps = F.softplus(mixer.dt_proj.bias)
    assert 0.999e-3 < steps.min() < 2e-3
    assert 0.05 < steps.max() < 0.1001
    torch.testing.assert_close(mixer.A_log.exp(), torch.arange(1.0, 5).expand(128, 4))
    assert mixer.dt_proj.weight.shape == (128, 4)
    assert mixer.dt_proj.weight.abs().max() <= 4**-0.5


def test_dropout_acts_in_training_only():
    block = ResidualMamba(16, dropout=0.5)
    x = torch.randn(2, 6, 16)
    assert not torch.equal(block(x), block(x))
    block.eval()
    torch.testing.assert_close(block(x), x + block.mixer(block.norm(x)))


def test_autocast_keeps_the_residual_in_fp32_and_the_gradients_close():
    block = ResidualMamba(32)
    x = torch.randn(2, 40, 32)
    with torch.autocast("cpu", torch.bfloat16):
        reduced = block(x)
    assert reduced.dtype == torch.float32
    rough, exact = (
        torch.autograd.grad(y.square().sum(), list(block.parameters())) for y in (reduced, block(x))
    )
    assert max(map(relative_error, rough, exact)) < 0.05
