import pytest
import torch

from cpmamba.nn.patching import Patching


@pytest.mark.parametrize("frames", [1, 4, 6, 16])
def test_patches_are_counted_back_from_the_newest_frame(frames):
    torch.manual_seed(0)
    patching = Patching(4)
    x = torch.randn(2, frames, 3)
    mixing = torch.block_diag(*[patching.linear.weight] * 4)[-frames:, -frames:]
    bias = patching.linear.bias.repeat(4)[-frames:, None]
    torch.testing.assert_close(patching(x), mixing @ x + bias)
