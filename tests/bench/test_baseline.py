import pytest
import torch

from cpmamba.bench.baseline import baseline_of
from cpmamba.models.cpmamba import SMALL, CPMamba

other = pytest.importorskip("mambapy.mamba")


def test_the_baseline_is_the_same_function_on_mambapy():
    torch.manual_seed(0)
    network = CPMamba(SMALL.replace(subcarriers=6, inference_precision="bf16")).double()
    baseline = baseline_of(network).double()
    assert baseline.config.inference_precision == "fp32"
    assert all(isinstance(block.mixer, other.MambaBlock) for block in baseline.backbone)
    assert not baseline.backbone[0].mixer.config.pscan

    history = torch.randn(2, 16, 2, 6, 2, dtype=torch.float64)
    ours, theirs = network(history), baseline(history)
    torch.testing.assert_close(ours, theirs)
    (ours.square().sum() + theirs.square().sum()).backward()
    for name, parameter in network.named_parameters():
        gradient = baseline.get_parameter(name).grad
        assert (parameter.grad - gradient).norm() <= 1e-5 * gradient.norm(), name
