"""The gradient of a batch's loss, as a sum over portions of the batch: one for each rank.

Training magnifies rounding, and rounding follows the order of a sum. So one process on a CPU works
through the portions of two ranks in turn, and gets their gradient bit for bit.
"""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from cpmamba import ranks
from cpmamba.models.network import Network
from cpmamba.nn.attention import quick_gradients
from cpmamba.nn.precision import autocast
from cpmamba.noise import sample_power
from cpmamba.request import Example
from cpmamba.training.batch_norm import has_batch_norm, shared_statistics

# Given a batch and dropout's seed, sets the gradients and returns this rank's term of the loss.
Backward = Callable[[list[Example], int], float]
Part = tuple[Example, float]  # some rows, and the divisor of their loss


@contextmanager
def backward_for(network: Network) -> Iterator[Backward]:
    """Yield the network's backward pass. All ranks start from the first one's weights."""
    loss_of = _Loss(network)
    device = loss_of.device
    if ranks.size() == 1:
        # Halves would slow a GPU, and give batch normalisation other statistics.
        halves = device.type == "cpu" and not has_batch_norm(network)
        yield partial(_backward_alone, loss_of, 2 if halves else 1)
        return
    # Which weights take part may depend on the sample. With one that never does, PyTorch does not
    # advise each user to turn the search for them off.
    loss_of.register_parameter("unused", nn.Parameter(torch.zeros(1, device=device)))
    parallel = DistributedDataParallel(
        loss_of, process_group=ranks.group(device.type), find_unused_parameters=True
    )
    with shared_statistics(network), ranks.explain_lost_rank(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Grad strides do not match")  # on axes of length 1
        yield partial(_backward_together, parallel)


class _Loss(nn.Module):
    """`DistributedDataParallel` sees only what passes through `forward`."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network, self.device = network, next(network.parameters()).device

    def seed_dropout(self, seed: int) -> None:
        # Seeding every kind of device takes a twentieth of a small network's step.
        (torch.default_generator if self.device.type == "cpu" else torch).manual_seed(seed)

    def forward(self, example: Example) -> Tensor:
        device = self.device
        # The other networks solve linear systems, and choose their own precision.
        precision = autocast(device) if self.network.per_antenna else nullcontext()
        try:
            with precision, quick_gradients(device):
                return self.network.loss(example.to(device))
        except torch.linalg.LinAlgError:  # diverged, which the other ranks must learn too
            weight = next(each for each in self.network.parameters() if each.requires_grad)
            return weight.abs().sum() * math.nan


def _backward_alone(loss_of: _Loss, portions: int, batch: list[Example], seed: int) -> float:
    loss_of.train().zero_grad()
    term, weights = 0.0, list(loss_of.parameters())
    for number in range(portions):
        loss_of.seed_dropout(seed + number)
        earlier = [weight.grad for weight in weights]
        for weight in weights:  # each portion's sum starts from zero, as on a rank
            weight.grad = None
        term += sum(
            _backward(loss_of, part) for part in _portion(loss_of.network, batch, number, portions)
        )
        for weight, gradient in zip(weights, earlier, strict=True):
            if gradient is not None:
                weight.grad = gradient if weight.grad is None else weight.grad.add_(gradient)
    return term


def _backward_together(loss_of: DistributedDataParallel, batch: list[Example], seed: int) -> float:
    loss_of.train().zero_grad()
    loss_of.module.seed_dropout(seed + ranks.rank())
    parts = _portion(loss_of.module.network, batch, ranks.rank(), ranks.size())
    # A rank that is left without a row must still take part in the exchange.
    *others, last = parts or [(_rows(batch[0], slice(1)), math.inf)]
    with loss_of.no_sync():
        terms = [_backward(loss_of, part) for part in others]
    return sum([*terms, _backward(loss_of, last)])


def _backward(loss_of: nn.Module, part: Part) -> float:
    example, divisor = part
    loss = loss_of(example)
    (loss / (divisor / ranks.size())).backward()  # ranks average what should add up
    return loss.item() / divisor


def _portion(network: Network, batch: list[Example], number: int, portions: int) -> list[Part]:
    """Deal out the batch's rows in turn, and return those of one portion."""
    parts, dealt = [], 0
    for example in batch:
        own = slice((number - dealt) % portions, None, portions)
        weights = _row_weights(network, example)
        dealt += len(weights)
        if len(weights[own]):
            divisor = len(batch) * (weights.sum() / weights[own].sum()).item()
            parts.append((_rows(example, own), divisor))
    return parts


def _row_weights(network: Network, example: Example) -> Tensor:
    """Return weights under which `network.loss` is the mean of its rows' own losses."""
    if network.per_antenna:
        (future,) = example.futures.values()
        return sample_power(future).double()
    return torch.ones(len(example.history), dtype=torch.float64)


def _rows(example: Example, rows: slice) -> Example:
    """Copy them, since rounding also follows their layout in memory."""

    def copy(values: Tensor) -> Tensor:
        return values[rows].clone(memory_format=torch.contiguous_format)

    futures = {request: copy(future) for request, future in example.futures.items()}
    return Example(copy(example.history), futures)
