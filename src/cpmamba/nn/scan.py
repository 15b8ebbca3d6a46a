"""The selective scan (the paper's Eq. 7 and 8), with a gradient of its own."""

from typing import Any

import torch
from torch import Tensor


def selective_scan(x: Tensor, step: Tensor, rate: Tensor, write: Tensor, read: Tensor) -> Tensor:
    """Run h[t] = exp(step[t] rate) h[t-1] + step[t] write[t] x[t] and return read[t] . h[t].

    `x`, `step` and the result are [length, batch, channel]. `rate` is [state, channel] and
    negative. `write` and `read` are [length, batch, state]. All have one dtype. Channels come
    last so that every operation runs along a long contiguous axis.
    """
    with torch.autocast(x.device.type, enabled=False):
        return _Scan.apply(step * x, step, rate, write, read)


class _Scan(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, drive: Tensor, step: Tensor, rate: Tensor, write: Tensor, read: Tensor
    ) -> Tensor:
        decay = (step.unsqueeze(2) * rate).exp_()  # [length, batch, state, channel]
        states = write.unsqueeze(3) * drive.unsqueeze(2)
        state, kept = states.unbind(), decay.unbind()
        for t in range(1, len(state)):
            state[t].addcmul_(kept[t], state[t - 1])
        ctx.save_for_backward(drive, step, rate, write, read, decay, states)
        return (read.unsqueeze(2) @ states).squeeze(2)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, ...]:
        drive, step, rate, write, read, decay, states = ctx.saved_tensors
        with torch.autocast(grad.device.type, enabled=False):
            grad = grad.contiguous().unsqueeze(2)
            grad_read = (grad @ states.mT).squeeze(2)
            grad_states = read.unsqueeze(3) * grad
            state, kept = grad_states.unbind(), decay.unbind()
            for t in range(len(state) - 1, 0, -1):
                state[t - 1].addcmul_(kept[t], state[t])
            grad_drive = (write.unsqueeze(2) @ grad_states).squeeze(2)
            grad_write = (drive.unsqueeze(2) @ grad_states.mT).squeeze(2)
            grad_exponent = grad_states.mul_(decay)
            grad_exponent[1:] *= states[:-1]
            grad_exponent[0] = 0
            grad_step = (grad_exponent * rate).sum(2)
            grad_rate = grad_exponent.mul_(step.unsqueeze(2)).sum((0, 1))
        return grad_drive, grad_step, grad_rate, grad_write, grad_read
