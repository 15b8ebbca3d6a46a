"""The paper's CNN baseline."""

from itertools import pairwise
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from cpmamba.models.per_antenna import PerAntennaConfig, PerAntennaNetwork
from cpmamba.nn.chunks import in_chunks
from cpmamba.nn.precision import without_autocast
from cpmamba.nn.views import from_picture, to_picture

_FIRST_CHANNELS = 8


class CNNConfig(PerAntennaConfig):
    levels: int = Field(default=7, ge=1, le=10)  # channels double at each, from 8 to 512
    inference_precision: Literal["fp32", "bf16"] = "bf16"


class CNN(PerAntennaNetwork):
    """Convolutions that widen the time-frequency picture to 512 channels and narrow it back."""

    def __init__(self, config: CNNConfig) -> None:
        super().__init__(config)
        channels = [2, *(_FIRST_CHANNELS << level for level in range(config.levels))]
        self.widest = channels[-1]
        widening = [nn.Conv2d(few, many, 3, padding=1) for few, many in pairwise(channels)]
        narrowing = [nn.Conv2d(many, few, 3, padding=1) for few, many in pairwise(channels)]
        for widen, narrow in zip(widening, narrowing, strict=True):
            _start_as_inverses(widen, narrow)
        self.layers = nn.Sequential(
            *(layer for conv in (*widening, *narrowing[::-1]) for layer in (conv, nn.Tanh()))
        )
        self.time_head = nn.Conv1d(config.frames, config.horizon, 3, padding=1)

    def extrapolate(self, sequences: Tensor) -> Tensor:
        picture = to_picture(sequences)
        if self.training:
            picture = self.layers(picture)
        else:
            picture = in_chunks(self.layers, picture, self.widest * picture.shape[2:].numel() // 4)
        with without_autocast(sequences.device):
            return self.time_head(from_picture(picture).to(sequences.dtype))


@torch.no_grad()
def _start_as_inverses(widen: nn.Conv2d, narrow: nn.Conv2d) -> None:
    """Let the picture through at first: by default, 14 layers without a shortcut erase it."""
    rotation = nn.init.orthogonal_(torch.empty(widen.weight.shape[:2]))
    for conv, centre in ((widen, rotation), (narrow, rotation.T)):
        conv.weight.mul_(0.1)[:, :, 1, 1] += centre
        assert conv.bias is not None
        conv.bias.zero_()
