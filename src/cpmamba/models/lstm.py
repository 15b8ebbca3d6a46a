"""The paper's LSTM baseline."""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from cpmamba.models.per_antenna import PerAntennaConfig, PerAntennaNetwork

_OPEN = 2.0  # a gate with this bias passes 88%


class LSTMConfig(PerAntennaConfig):
    width: PositiveInt = 192
    layers: PositiveInt = 4


class LSTM(PerAntennaNetwork):
    """Stacked LSTM layers that read the history, and then their own forecasts."""

    def __init__(self, config: LSTMConfig) -> None:
        super().__init__(config)
        features = 2 * config.subcarriers
        self.embedding = nn.Linear(features, features)
        self.layers = nn.LSTM(features, config.width, config.layers, batch_first=True)
        self.head = nn.Linear(config.width, features)
        # By default each layer loses most of the signal. With open gates, it passes it on.
        nn.init.orthogonal_(self.embedding.weight)
        for layer in range(config.layers):
            _, _, into_cell, _ = getattr(self.layers, f"weight_ih_l{layer}").detach().chunk(4)
            entrance, _, _, exit_ = getattr(self.layers, f"bias_ih_l{layer}").detach().chunk(4)
            nn.init.orthogonal_(into_cell)
            entrance += _OPEN
            exit_ += _OPEN

    def extrapolate(self, sequences: Tensor) -> Tensor:
        frames, state = [sequences], None
        for _ in range(self.config.horizon):
            hidden, state = self.layers(self.embedding(frames[-1]), state)
            frames.append(self.head(hidden[:, -1:]))
        return torch.cat(frames[1:], 1)
