"""Residual convolutions with squeeze-and-excitation (the paper's Eq. 14-19)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cpmamba.nn.chunks import in_chunks
from cpmamba.nn.precision import without_autocast


class SEResBlock(nn.Module):
    """Conv, ReLU, conv and channel attention, added to its input [batch, channel, h, w]."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(channels, channels, 3, padding=1)
        self.conv2 = nn.Conv2d(channels, channels, 3, padding=1)
        self.excite1 = nn.Linear(channels, channels, bias=False)
        self.excite2 = nn.Linear(channels, channels, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        x = x.contiguous(memory_format=torch.channels_last)
        features = self.conv2(self.conv1(x).relu_())
        size = features.shape[2:]
        pooled = torch.stack([F.avg_pool2d(features, size), F.max_pool2d(features, size)])
        with without_autocast(x.device):
            hidden = self.excite1(pooled.flatten(2).to(self.excite1.weight.dtype)).relu_()
            attention = self.excite2(hidden.sum(0)).sigmoid()  # excite2 is linear: add first
        return torch.addcmul(x, features, attention[:, :, None, None])


class SEResNet(nn.Module):
    """Widens [batch, planes, h, w] to `channels`, refines it in `blocks`, and narrows it back."""

    def __init__(self, channels: int, blocks: int, planes: int = 2) -> None:
        super().__init__()
        self.widen = nn.Conv2d(planes, channels, 3, padding=1)
        self.blocks = nn.Sequential(*(SEResBlock(channels) for _ in range(blocks)))
        self.narrow = nn.Conv2d(channels, planes, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        return in_chunks(self._refine, x, self.widen.out_channels * x.shape[2] * x.shape[3])

    def _refine(self, x: Tensor) -> Tensor:
        with without_autocast(x.device):
            x = self.widen(x.contiguous(memory_format=torch.channels_last))
        x = self.blocks(x)
        with without_autocast(x.device):
            return self.narrow(x)
