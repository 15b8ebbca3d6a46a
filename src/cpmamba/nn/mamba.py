"""The Mamba mixer (the paper's Eq. 21-25) and its residual block (Eq. 20)."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cpmamba.nn.scan import selective_scan

INITIAL_STEPS = (1e-3, 1e-1)  # step sizes start log-uniform in this range


class Mamba(nn.Module):
    """Mixes [batch, length, width] causally along its length.

    Parameters have the names and shapes that other Mamba implementations use.
    """

    def __init__(self, width: int, state: int = 4, conv: int = 4, expand: int = 2) -> None:
        super().__init__()
        channels, rank = expand * width, math.ceil(width / 16)
        self.selection_sizes = [rank, state, state]
        self.in_proj = nn.Linear(width, 2 * channels, bias=False)
        self.conv1d = nn.Conv1d(channels, channels, conv, groups=channels)
        self.x_proj = nn.Linear(channels, rank + 2 * state, bias=False)
        self.dt_proj = nn.Linear(rank, channels)
        self.A_log = nn.Parameter(torch.arange(1.0, state + 1).log().repeat(channels, 1))
        self.D = nn.Parameter(torch.ones(channels))
        self.out_proj = nn.Linear(channels, width, bias=False)
        with torch.no_grad():
            steps = torch.empty(channels).uniform_(*map(math.log, INITIAL_STEPS)).exp()
            self.dt_proj.bias.copy_(steps.expm1().log())  # the inverse of softplus

    def forward(self, sequence: Tensor) -> Tensor:
        x, gate = self.in_proj(sequence.transpose(0, 1).contiguous()).chunk(2, dim=-1)
        x = F.silu(self._convolve(x))  # [length, batch, channel]
        step, write, read = self.x_proj(x).split(self.selection_sizes, dim=-1)
        step = self.dt_proj(step)
        exact = self.D.dtype
        x, step, write, read = (part.to(exact).contiguous() for part in (x, step, write, read))
        rate = -self.A_log.T.contiguous().exp()
        y = selective_scan(x, F.softplus(step), rate, write, read).addcmul(x, self.D)
        return self.out_proj(y.to(gate.dtype) * F.silu(gate)).transpose(0, 1)

    def _convolve(self, x: Tensor) -> Tensor:
        """Filter each channel of [length, batch, channel] causally."""
        taps = self.conv1d.weight[:, 0].T.contiguous().to(x.dtype)
        assert self.conv1d.bias is not None
        y = torch.addcmul(self.conv1d.bias.to(x.dtype), x, taps[-1])
        padded = F.pad(x, (0, 0, 0, 0, len(taps) - 1, 0))
        for lag in range(len(taps) - 1):
            y = y.addcmul_(padded[lag : lag + len(x)], taps[lag])
        return y


class ResidualMamba(nn.Module):
    """Adds Dropout(Mamba(LayerNorm(x))) to x, which is [batch, length, width]."""

    def __init__(
        self, width: int, state: int = 4, conv: int = 4, expand: int = 2, dropout: float = 0.0
    ) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.mixer = Mamba(width, state, conv, expand)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.dropout(self.mixer(self.norm(x)))
