"""What the attention models share: positions, an embedding of frames, and checked layers."""

from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

Layer = TypeVar("Layer", nn.TransformerEncoderLayer, nn.TransformerDecoderLayer)


class AddPositions(nn.Module):
    """Adds the sinusoids of Vaswani et al. to [batch, length, width]."""

    def forward(self, x: Tensor) -> Tensor:
        _, length, width = x.shape
        feature = torch.arange(width, device=x.device)
        radians_per_step = 1e4 ** (-2 * (feature // 2) / width)
        angle = torch.arange(length, device=x.device)[:, None] * radians_per_step
        return x + torch.where(feature % 2 == 0, angle.sin(), angle.cos())


class FrameEmbedding(nn.Module):
    """Embeds each frame of [batch, time, feature] with its two neighbours and its position."""

    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        self.conv = nn.Conv1d(features, width, 3, padding=1, padding_mode="circular")
        self.positions = AddPositions()
        # The default is too faint beside the sinusoids.
        nn.init.kaiming_normal_(self.conv.weight, nonlinearity="linear")

    def forward(self, x: Tensor) -> Tensor:
        return self.positions(self.conv(x.mT).mT.contiguous())


def quick_gradients(device: torch.device) -> AbstractContextManager[object]:
    """Return a context without the CPU's fused attention, whose bf16 gradient is very slow."""
    return sdpa_kernel(SDPBackend.MATH) if device.type == "cpu" else nullcontext()


def attention_layer(
    kind: type[Layer],
    width: int,
    heads: int,
    feed_forward: int,
    dropout: float,
    norm_first: bool = False,
) -> Layer:
    """Return a standard Transformer layer for [batch, length, width]."""
    if width % heads:
        raise ValueError(f"a width of {width} cannot be split into {heads} heads")
    # Wrapping GELU turns off the fused layer, which under autocast rounds the residual stream.
    gelu = partial(F.gelu)
    return kind(width, heads, feed_forward, dropout, gelu, batch_first=True, norm_first=norm_first)
