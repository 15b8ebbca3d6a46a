"""The Mamba mixer (the paper's Eq. 21-25) and its residual block (Eq. 20)."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cpmamba.nn.causal_conv import CausalConv
from cpmamba.nn.chunks import in_chunks
from cpmamba.nn.scan import selective_scan

INITIAL_STEPS = (1e-3, 1e-1)  # step sizes start log-uniform in this range


def initial_step_bias(count: int) -> Tensor:
    steps = torch.empty(count).uniform_(*map(math.log, INITIAL_STEPS)).exp()
    return steps.expm1().log()  # the inverse of softplus


class Mamba(nn.Module):
    """Mixes [batch, length, width] causally along its length.

    Parameters have the names and shapes that other Mamba implementations use.
    """

    def __init__(self, width: int, state: int = 4, conv: int = 4, expand: int = 2) -> None:
        super().__init__()
        channels, rank = expand * width, math.ceil(width / 16)
        self.selection_sizes = [rank, state, state]
        self.in_proj = nn.Linear(width, 2 * channels, bias=False)
        self.conv1d = CausalConv(channels, conv)
        self.x_proj = nn.Linear(channels, rank + 2 * state, bias=False)
        self.dt_proj = nn.Linear(rank, channels)
        self.A_log = nn.Parameter(torch.arange(1.0, state + 1).log().repeat(channels, 1))
        self.D = nn.Parameter(torch.ones(channels))
        self.out_proj = nn.Linear(channels, width, bias=False)
        with torch.no_grad():
            self.dt_proj.bias.copy_(initial_step_bias(channels))

    def forward(self, sequence: Tensor) -> Tensor:
        states_each = sequence.shape[1] * self.A_log.numel()
        return self.out_proj(in_chunks(self._mix, self.in_proj(sequence), states_each))

    def _mix(self, branches: Tensor) -> Tensor:
        """Map S and Z, side by side in [batch, length, 2 * channel], to the gated scan."""
        x, gate = branches.chunk(2, dim=-1)
        x = F.silu(self.conv1d(x))
        step, write, read = self.x_proj(x).split(self.selection_sizes, dim=-1)
        # Rounding errors add up along the scan, so autocast does not reach it.
        x, step, write, read = (v.to(self.D.dtype) for v in (x, self.dt_proj(step), write, read))
        rate = -self.A_log.T.contiguous().exp()
        y = selective_scan(x, F.softplus(step), rate, write, read).addcmul(x, self.D)
        return y.to(gate.dtype) * F.silu(gate)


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
