"""ChannelMamba, the earlier Mamba predictor that the paper names as a baseline."""

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from cpmamba.models.per_antenna import PerAntennaConfig, PerAntennaNetwork
from cpmamba.nn.attention import attention_layer
from cpmamba.nn.mamba2 import Mamba2
from cpmamba.nn.views import to_delays


class ChannelMambaConfig(PerAntennaConfig):
    width: PositiveInt = 512
    state: PositiveInt = 16
    head_channels: PositiveInt = 64  # of Mamba-2 over time
    time_layers: PositiveInt = 2
    feature_layers: PositiveInt = 3
    feed_forward: PositiveInt = 2048
    attention_width: PositiveInt = 128
    heads: PositiveInt = 4  # of attention
    dropout: float = Field(default=0.0, ge=0, lt=1)


class ChannelMamba(PerAntennaNetwork):
    """Mamba-2 over time on frequency and delay views, then both ways over features."""

    def __init__(self, config: ChannelMambaConfig) -> None:
        super().__init__(config)
        features, width, dropout = 2 * config.subcarriers, config.width, config.dropout
        self.frequency_embedding = nn.Linear(features, width)
        self.delay_embedding = nn.Linear(features, width)
        self.over_time = nn.Sequential(nn.LayerNorm(width))
        for _ in range(config.time_layers):
            mixer = Mamba2(width, config.state, config.head_channels)
            self.over_time.append(_Residual(width, mixer, dropout))
        self.fusion = nn.Sequential(nn.Linear(2 * width, width), nn.LayerNorm(width))
        self.over_features = nn.Sequential(
            *(
                _Residual(config.frames, _BothWays(config.frames, config.state), dropout)
                for _ in range(config.feature_layers)
            )
        )
        feed_forward = nn.Sequential(
            nn.Linear(width, config.feed_forward), nn.GELU(), nn.Linear(config.feed_forward, width)
        )
        narrow = config.attention_width
        self.feature_head = nn.Sequential(
            _Residual(width, feed_forward, dropout),
            nn.Linear(width, narrow),
            attention_layer(nn.TransformerEncoderLayer, narrow, config.heads, 2 * narrow, dropout),
            nn.LayerNorm(narrow),
            nn.Linear(narrow, features),
        )
        self.time_head = nn.Linear(config.frames, config.horizon)

    def extrapolate(self, sequences: Tensor) -> Tensor:
        views = self.frequency_embedding(sequences), self.delay_embedding(to_delays(sequences))
        # The views share their blocks, so they go through as one batch. Under autocast, the
        # residual streams keep the input's precision.
        both = self.over_time(torch.cat(views).to(sequences.dtype))
        hidden = self.fusion(torch.cat(both.unflatten(0, (2, -1)).unbind(), 2)).to(sequences.dtype)
        hidden = self.over_features(hidden.mT.contiguous()).mT.contiguous()
        return self.time_head(self.feature_head(hidden).mT).mT


class _Residual(nn.Sequential):
    """Adds Dropout(layer(LayerNorm(x))) to x, which is [batch, length, width]."""

    def __init__(self, width: int, layer: nn.Module, dropout: float) -> None:
        super().__init__(nn.LayerNorm(width), layer, nn.Dropout(dropout))

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class _BothWays(nn.Module):
    """Sums two Mamba-2 mixers that run along [batch, length, width] in opposite directions."""

    def __init__(self, width: int, state: int) -> None:
        super().__init__()
        self.forwards, self.backwards = (Mamba2(width, state, head=width) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        return self.forwards(x) + self.backwards(x.flip(1)).flip(1)
