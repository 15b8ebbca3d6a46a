"""Adam for the paper's recipe, and Muon beside it for the fast one."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.optim import Adam, Optimizer

from cpmamba import ranks
from cpmamba.nn.precision import autocast
from cpmamba.training.recipe import Recipe

_MOMENTUM = 0.95
_WEIGHT_DECAY = 0.02
_MIN_MATRIX_SIDE = 8


class Muon(Optimizer):
    """Momentum whose singular values are all set to about 1 (Jordan et al., 2024).

    Unlike `torch.optim.Muon`, it takes convolution kernels, and uses bf16 only where that is fast.
    """

    def __init__(self, matrices: Iterable[Tensor]) -> None:
        super().__init__([{"params": list(matrices)}], {"lr": 0.0})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        weights = [weight for weight in group["params"] if weight.grad is not None]
        for weight in weights:
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
            momentum.lerp_(weight.grad, 1 - _MOMENTUM)
        for weight, update in zip(weights, self._updates(weights), strict=True):
            size = 0.2 * max(update.shape) ** 0.5  # as large a step as Adam's at the same rate
            weight.mul_(1 - group["lr"] * _WEIGHT_DECAY)
            weight.sub_(update.reshape(weight.shape), alpha=group["lr"] * size)

    def _updates(self, weights: list[Any]) -> Iterable[Tensor]:
        """Return each weight's step as a matrix. The ranks share out the work."""

        def update(weight: Any) -> Tensor:
            momentum = self.state[weight]["momentum"]
            return _orthogonalize(weight.grad.lerp(momentum, _MOMENTUM).flatten(1))

        if ranks.size() == 1 or not weights:
            return map(update, weights)
        sizes = [weight.numel() for weight in weights]
        joined = weights[0].new_zeros(sum(sizes))
        updates = [
            part.view(len(weight), -1)
            for part, weight in zip(joined.split(sizes), weights, strict=True)
        ]
        for index in ranks.share(sorted(range(len(weights)), key=sizes.__getitem__)):
            updates[index].copy_(update(weights[index]))
        distributed.all_reduce(joined, group=ranks.group(joined.device.type))
        return updates


def _orthogonalize(matrix: Tensor) -> Tensor:
    """Five Newton-Schulz steps, with coefficients that raise small singular values quickly."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalize(matrix.T).T
    matrix = matrix / matrix.norm().clamp_min(1e-20)
    with autocast(matrix.device):
        for _ in range(5):
            gram = matrix @ matrix.T
            polynomial = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
            matrix = torch.addmm(matrix, polynomial, matrix, beta=3.4445)
    return matrix


def make_optimizers(network: nn.Module, recipe: Recipe) -> list[Optimizer]:
    """Return optimisers that share out the trainable weights. The loop sets their rates."""
    matrices: list[Tensor] = []
    others: list[Tensor] = []
    for weight in network.parameters():
        wide = weight.ndim > 1 and min(weight.flatten(1).shape) >= _MIN_MATRIX_SIDE
        if weight.requires_grad:
            suits_muon = wide and recipe.name == "fast" and not weight.is_complex()
            (matrices if suits_muon else others).append(weight)
    fused = not any(weight.is_complex() for weight in others)
    return [Adam([{"params": others}], fused=fused), Muon(matrices)]
