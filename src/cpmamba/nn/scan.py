"""The selective scan (the paper's Eq. 7 and 8), with a gradient of its own."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from cpmamba.nn.chunks import is_traced
from cpmamba.nn.precision import without_autocast


def selective_scan(x: Tensor, step: Tensor, rate: Tensor, write: Tensor, read: Tensor) -> Tensor:
    """Run h[t] = exp(step[t] rate) h[t-1] + step[t] write[t] x[t] and return read[t] . h[t].

    `x`, `step` and the result are [batch, length, channel]. `rate` is [state, channel] and
    negative. `write` and `read` are [batch, length, state]. All have one dtype. Channels come
    last so that every operation runs along a long contiguous axis.
    """
    with without_autocast(x.device):
        if is_traced() or not torch.is_grad_enabled():
            return _scan(step * x, step, rate, write, read)[0]
        return _Scan.apply(step * x, step, rate, write, read)


def _scan(
    drive: Tensor, step: Tensor, rate: Tensor, write: Tensor, read: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the output, and the decays and states as [batch, length, state, channel]."""
    decay = (step.unsqueeze(2) * (rate / math.log(2))).exp2_()  # faster than exp on a CPU
    states = write.unsqueeze(3) * drive.unsqueeze(2)
    sums = _accumulate(states.unbind(1), decay.unbind(1)[1:])
    if is_traced():
        states = torch.stack(sums, 1)
    return (read.unsqueeze(2) @ states).squeeze(2), decay, states


def _accumulate(terms: Sequence[Tensor], decays: Sequence[Tensor]) -> list[Tensor]:
    """Return the running sums of `terms`, which shrink by one of `decays` from each to the next.

    The sums overwrite the terms, except in a traced graph, where that would cost a copy of all.
    """
    add = Tensor.addcmul if is_traced() else Tensor.addcmul_
    sums = [terms[0]]
    for term, decay in zip(terms[1:], decays, strict=True):
        sums.append(add(term, decay, sums[-1]))
    return sums


class _Scan(torch.autograd.Function):
    """The gradient is the same recurrence run backwards, so autograd need not record each step."""

    @staticmethod
    def forward(ctx: Any, *inputs: Tensor) -> Tensor:
        output, decay, states = _scan(*inputs)
        ctx.save_for_backward(*inputs, decay, states)
        return output

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, ...]:
        drive, step, rate, write, read, decay, states = ctx.saved_tensors
        with without_autocast(grad.device):
            grad = grad.contiguous().unsqueeze(2)
            grad_read = (grad @ states.mT).squeeze(2)
            grad_states = read.unsqueeze(3) * grad
            _accumulate(grad_states.unbind(1)[::-1], decay.unbind(1)[:0:-1])
            grad_drive = (write.unsqueeze(2) @ grad_states).squeeze(2)
            grad_write = (drive.unsqueeze(2) @ grad_states.mT).squeeze(2)
            grad_exponent = grad_states.mul_(decay)
            grad_exponent[:, 1:].mul_(states[:, :-1])
            grad_exponent[:, 0] = 0  # the first step decays a state of zero
            grad_step = (grad_exponent * rate).sum(2)
            grad_rate = grad_exponent.mul_(step.unsqueeze(2)).sum((0, 1))
        return grad_drive, grad_step, grad_rate, grad_write, grad_read
