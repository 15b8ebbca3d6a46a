import pytest
import torch

from cpmamba.nn import chunks
from cpmamba.nn.se_resnet import SEResBlock, SEResNet


@pytest.mark.parametrize("shape", [(3, 8, 5, 7), (1, 8, 1, 4)])
def test_block_follows_the_papers_equations(shape):
    torch.manual_seed(0)
    block = SEResBlock(8).double()
    x = torch.randn(shape, dtype=torch.float64, requires_grad=True)
    features = block.conv2(block.conv1(x).relu())
    average = block.excite2(block.excite1(features.mean((2, 3))).relu())
    peak = block.excite2(block.excite1(features.amax((2, 3))).relu())
    plain = x + (average + peak).sigmoid()[..., None, None] * features
    ours = block(x)
    torch.testing.assert_close(ours, plain)
    leaves = [x, *block.parameters()]
    torch.testing.assert_close(
        torch.autograd.grad(ours.square().sum(), leaves),
        torch.autograd.grad(plain.square().sum(), leaves),
    )


def test_chunks_do_not_change_the_result(monkeypatch):
    torch.manual_seed(0)
    network = SEResNet(channels=4, blocks=2)
    x = torch.randn(5, 2, 6, 7)
    whole = network(x)
    monkeypatch.setattr(chunks, "CACHE_VALUES", 2 * 4 * 6 * 7)
    assert whole.shape == x.shape
    torch.testing.assert_close(network(x), whole)
