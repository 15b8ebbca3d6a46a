"""Batch normalisation over the rows of all ranks. PyTorch's `SyncBatchNorm` refuses CPUs."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, distributed, nn

from cpmamba import ranks

_LAYERS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)


def has_batch_norm(network: nn.Module) -> bool:
    return any(isinstance(layer, _LAYERS) for layer in network.modules())


@contextmanager
def shared_statistics(network: nn.Module) -> Iterator[None]:
    """Inside, the network's batch normalisation trains as if it saw the whole batch."""
    with ExitStack() as stack:
        for layer in network.modules():
            if type(layer) in _LAYERS:
                layer.forward = partial(_normalize, layer)
                stack.callback(delattr, layer, "forward")
        yield


def _normalize(layer: Any, x: Tensor) -> Tensor:
    if not layer.training:
        return type(layer).forward(layer, x)
    values = x.float().movedim(1, -1)  # channels last
    axes = tuple(range(x.ndim - 1))
    count = ranks.total(x.numel() // x.shape[1]).item()
    mean = _SumOverRanks.apply(values.sum(axes)) / count
    centred = values - mean
    variance = _SumOverRanks.apply(centred.square().sum(axes)) / count
    if layer.track_running_stats:
        layer.num_batches_tracked += 1
        rate = 1 / int(layer.num_batches_tracked) if layer.momentum is None else layer.momentum
        layer.running_mean.lerp_(mean.detach(), rate)
        layer.running_var.lerp_(variance.detach() * count / (count - 1), rate)
    values = centred * (variance + layer.eps).rsqrt()
    if layer.weight is not None:
        values = values * layer.weight
    if layer.bias is not None:
        values = values + layer.bias
    return values.movedim(-1, 1).to(x.dtype).contiguous()


class _SumOverRanks(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor) -> Tensor:
        summed = values.clone(memory_format=torch.contiguous_format)
        distributed.all_reduce(summed, group=ranks.group(values.device.type))
        return summed

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return _SumOverRanks.apply(gradient)
