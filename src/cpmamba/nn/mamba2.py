"""The Mamba-2 mixer (Dao and Gu, 2024), whose scan is a few matrix products."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cpmamba.nn.causal_conv import CausalConv
from cpmamba.nn.chunks import in_chunks
from cpmamba.nn.mamba import initial_step_bias
from cpmamba.nn.precision import without_autocast

SEGMENT = 16  # positions mixed by one matrix product
_FORGOTTEN = -60.0  # log2 of the smallest decay; denormal numbers are slow on a CPU


class Mamba2(nn.Module):
    """Mixes [batch, length, width] causally along its length, in heads of `head` channels.

    All heads share one B and one C. Parameters have the names and shapes of those in transformers.
    """

    def __init__(self, width: int, state: int, head: int, conv: int = 4, expand: int = 2) -> None:
        super().__init__()
        channels = expand * width
        if channels % head:
            raise ValueError(f"{channels} channels cannot be split into heads of {head}")
        heads = channels // head
        self.branch_sizes = [channels, channels + 2 * state, heads]
        self.filtered_sizes = [channels, state, state]
        self.in_proj = nn.Linear(width, sum(self.branch_sizes), bias=False)
        self.conv1d = CausalConv(sum(self.filtered_sizes), conv)
        self.dt_bias = nn.Parameter(initial_step_bias(heads))
        self.A_log = nn.Parameter(torch.arange(1.0, heads + 1).log())
        self.D = nn.Parameter(torch.ones(heads))
        self.norm = nn.RMSNorm(channels, eps=1e-5)
        self.out_proj = nn.Linear(channels, width, bias=False)

    def forward(self, sequence: Tensor) -> Tensor:
        branches = self.in_proj(sequence)
        return self.out_proj(in_chunks(self._mix, branches, branches.shape[1:].numel()))

    def _mix(self, branches: Tensor) -> Tensor:
        gate, x, step = branches.split(self.branch_sizes, dim=-1)
        x = F.silu(self.conv1d(x))
        with without_autocast(x.device):
            x, write, read = x.to(self.D.dtype).split(self.filtered_sizes, dim=-1)
            x = x.unflatten(2, (len(self.D), -1))
            step = F.softplus(step + self.dt_bias)
            y = _scan(x, step, -self.A_log.exp(), write, read, self.D)
            return self.norm(y.flatten(2) * F.silu(gate))


def _scan(
    x: Tensor, step: Tensor, rate: Tensor, write: Tensor, read: Tensor, skip: Tensor
) -> Tensor:
    """Run h[t] = exp(step[t] rate) h[t-1] + step[t] write[t] x[t]; give read[t] . h[t] + skip x[t].

    `x` and the result are [batch, length, head, channel], and `step` is [batch, length, head].
    `rate` and `skip` are [head]. `write` and `read` are [batch, length, state].
    """
    length = x.shape[1]
    size = min(length, SEGMENT)

    def segments(values: Tensor) -> Tensor:
        """Map [batch, length, head, any] to [batch, segment, head, position, any]."""
        if padding := -length % size:
            values = F.pad(values, (0, 0, 0, 0, 0, padding))
        return values.unflatten(1, (-1, size)).transpose(2, 3).contiguous()

    x, step = segments(x), segments(step[..., None])
    write, read = segments(write[:, :, None]), segments(read[:, :, None])
    faded = (step * (rate / math.log(2))[:, None, None]).cumsum(3)  # log2, from the segment's start
    # Within a segment, the scan is a triangular matrix [position read, position written].
    mixing = (read @ write.mT).tril() * step.mT * _decay(faded - faded.mT)
    y = mixing.addcmul(skip[:, None, None], torch.eye(size, device=x.device)) @ x
    if length > size:
        whole = faded[:, :, :, -1:]
        gains = (write * (step * _decay(whole - faded))).mT @ x  # [..., state, channel]
        states = [torch.zeros_like(gains[:, 0])]  # at the start of each segment
        for gain, decay in zip(gains.unbind(1)[:-1], _decay(whole).unbind(1), strict=False):
            states.append(gain.addcmul(decay, states[-1]))
        y = y + (read * _decay(faded)) @ torch.stack(states, 1)
    return y.transpose(2, 3).flatten(1, 2)[:, :length]


def _decay(log2: Tensor) -> Tensor:
    return F.hardtanh(log2, _FORGOTTEN, 0).exp2()
