import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from cpmamba import zoo
from cpmamba.deploy.check import _channels
from cpmamba.models.cpmamba import SMALL, CPMamba, CPMambaConfig
from cpmamba.nn import precision
from cpmamba.nn.mamba import Mamba
from cpmamba.request import Request

TINY = SMALL.replace(subcarriers=6, conv_channels=4, res_blocks=1, width=16, mamba_layers=2)
seeded = settings(max_examples=15, deadline=None, derandomize=True, database=None)


def build(config=TINY):
    torch.manual_seed(0)
    return CPMamba(config).eval()


def channel(samples=3, frames=16, antennas=2, subcarriers=6):
    shape = (samples, frames, antennas, subcarriers)
    return torch.randn(shape, dtype=torch.complex64, generator=torch.Generator().manual_seed(1))


@torch.inference_mode()
def forecast(network, history, **request):
    return network.forecast(history, Request.parse(**request))[0]


def relative_error(ours, theirs):
    return ((ours - theirs).norm() / theirs.norm()).item()


def count(module):
    return sum(parameter.numel() for parameter in module.parameters())


def test_parameter_counts():
    with torch.device("meta"):
        full, small = CPMamba(CPMambaConfig()), CPMamba(SMALL)
    assert count(full) == 22_781_690
    assert sum(count(part) for part in full.modules() if isinstance(part, Mamba)) == 22_293_504
    assert count(small) <= 487_000


def test_a_forecast_depends_on_its_own_antenna_only():
    network = build(SMALL)
    history = channel(antennas=16, subcarriers=48)
    history *= torch.tensor([1e3, 1, 1e-3]).view(3, 1, 1, 1)
    together = forecast(network, history)
    assert relative_error(forecast(network, history[2:]), together[2:]) < 1e-5
    assert relative_error(forecast(network, history[1:2, :, 5:6]), together[1:2, :, 5:6]) < 1e-5


@pytest.mark.parametrize("scale", [1e-30, 1e-9, 1e-6, 3.7, 1e6, 1e30])
def test_the_forecast_scales_with_the_input(scale):
    network, history = build(), channel()
    scaled = forecast(network, history * scale).to(torch.complex128) / scale
    assert relative_error(scaled, forecast(network, history)) < 1e-5


def test_a_dead_antenna_gives_zeros_and_finite_gradients():
    network, history = build(), channel()
    history[:, :, 0] = 0
    future = network(torch.view_as_real(history))
    assert not future[:, :, 0].any()
    future.square().sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())


def test_a_constant_history_is_held():
    history = torch.full((1, 16, 1, 6), 2 + 2j)
    torch.testing.assert_close(forecast(build(), history), history[:, :4])


@seeded
@given(*[st.integers(1, 9)] * 5)
def test_any_sizes_give_the_standard_axes(frames, horizon, antennas, subcarriers, patch):
    sizes = {"frames": frames, "horizon": horizon, "subcarriers": subcarriers, "patch": patch}
    history = channel(2, frames, antennas, subcarriers)
    future = forecast(build(TINY.replace(**sizes)), history, horizon=horizon)
    assert future.shape == (2, horizon, antennas, subcarriers)
    assert future.dtype == torch.complex64
    assert future.isfinite().all()


def test_it_reads_the_last_frames_and_picks_the_steps_asked_for():
    network, history = build(), channel(frames=20)
    future = forecast(network, history[:, 4:])
    torch.testing.assert_close(forecast(network, history, horizon=2), future[:, :2])
    torch.testing.assert_close(forecast(network, history, at=[4, 1]), future[:, [3, 0]])


@pytest.mark.parametrize(
    ("shape", "asked", "message"),
    [
        ((1, 15, 2, 6), {}, "mine needs 16, but the history has 15"),
        ((1, 16, 2, 7), {}, "6 subcarriers, but the history has 7"),
        ((1, 16, 2, 6), {"subcarrier_offset": 6}, "subcarrier_offset 0, not 6"),
        ((1, 16, 2, 6), {"horizon": 5}, "horizon of 4 frames, not 5"),
        ((1, 16, 2, 6), {"at": [0.5]}, "whole frames"),
    ],
)
def test_what_it_was_not_built_for_is_refused(shape, asked, message):
    with pytest.raises(ValueError, match=message):
        build().check("mine", shape, Request.parse(**asked))


def test_forward_names_the_axes_that_it_takes():
    with pytest.raises(ValueError, match=r"real \[sample, 16, antenna, 6, 2\]"):
        build()(channel())


def test_an_fdd_network_answers_for_its_own_band_only():
    network = build(TINY.replace(subcarrier_offset=6))
    network.check("mine", (1, 16, 2, 6), Request.parse(subcarrier_offset=6))
    with pytest.raises(ValueError, match="subcarrier_offset 6, not 0"):
        network.check("mine", (1, 16, 2, 6), Request.parse())


def test_bf16_applies_to_forecasts_in_eval_mode_only(monkeypatch):
    monkeypatch.setattr(precision, "has_native_bf16", lambda device: True)
    history = channel()
    exact = forecast(build(), history)
    network = build(TINY.replace(inference_precision="bf16"))
    assert 1e-5 < relative_error(forecast(network, history), exact) < 1e-2
    torch.testing.assert_close(network(torch.view_as_real(history)), torch.view_as_real(exact))
    torch.testing.assert_close(forecast(network.train(), history), exact)


def test_bf16_stays_within_50_db_of_fp32_on_multipath(monkeypatch):
    monkeypatch.setattr(precision, "has_native_bf16", lambda device: True)
    trained = zoo.load("cpmamba-small").network
    reduced = build(trained.config.replace(inference_precision="bf16"))
    reduced.load_state_dict(trained.state_dict())
    history = torch.view_as_complex(_channels((16, 2, 48)))[:-1]  # the export check's coherent ones
    assert relative_error(forecast(reduced, history), forecast(trained, history)) < 10 ** (-50 / 20)


def test_forecasts_follow_changed_weights():
    config, history = TINY.replace(inference_precision="bf16"), channel()
    network, other = build(config), CPMamba(config).eval()
    forecast(network, history)
    network.load_state_dict(other.state_dict())
    assert torch.equal(forecast(network, history), forecast(other, history))


def test_it_learns_under_autocast():
    network = build().train()
    csi = channel(8, 1, 1) * torch.exp(0.3j * torch.arange(20)).view(1, 20, 1, 1)
    history, future = torch.view_as_real(csi).split([16, 4], dim=1)
    optimizer = torch.optim.Adam(network.parameters(), 1e-2)
    for _ in range(60):
        with precision.autocast("cpu"):
            nmse = (network(history) - future).square().sum() / future.square().sum()
        optimizer.zero_grad()
        nmse.backward()
        optimizer.step()
    assert nmse < 0.1


def test_it_exports_with_a_free_batch_size():
    network = build(TINY.replace(frames=4, mamba_layers=1))
    example, other = (torch.view_as_real(channel(samples, 4)) for samples in (2, 5))
    free = ({0: torch.export.Dim("sample")},)
    program = torch.export.export(network, (example,), dynamic_shapes=free)
    torch.testing.assert_close(program.module()(other), network(other))
