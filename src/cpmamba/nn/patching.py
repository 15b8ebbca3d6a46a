"""Patching along time (the paper's Eq. 13)."""

import torch.nn.functional as F
from torch import Tensor, nn


class Patching(nn.Module):
    """Mixes the frames of [batch, time, feature] linearly inside each patch of `size`."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size
        self.linear = nn.Linear(size, size)

    def forward(self, x: Tensor) -> Tensor:
        # Zeros fill the oldest patch, so that the newest frame always ends one.
        padding = -x.shape[1] % self.size
        patches = F.pad(x, (0, 0, padding, 0)).unflatten(1, (-1, self.size))
        return self.linear(patches.mT).mT.flatten(1, 2)[:, padding:]
