"""The short filter at the front of a Mamba mixer."""

import torch.nn.functional as F
from torch import Tensor, nn


class CausalConv(nn.Conv1d):
    """Filters each channel of [batch, length, channel] causally, without transposing it."""

    def __init__(self, channels: int, taps: int) -> None:
        super().__init__(channels, channels, taps, groups=channels)

    def forward(self, x: Tensor) -> Tensor:
        picture = F.pad(x, (0, 0, self.kernel_size[0] - 1, 0)).unsqueeze(1).permute(0, 3, 1, 2)
        filtered = F.conv2d(picture, self.weight.unsqueeze(2), self.bias, groups=self.groups)
        return filtered.permute(0, 2, 3, 1).squeeze(1)
