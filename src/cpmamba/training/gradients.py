"""The gradient of a batch's loss. Several ranks split the batch, and get what one would."""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from cpmamba import ranks
from cpmamba.models.network import Network
from cpmamba.nn.attention import quick_gradients
from cpmamba.nn.precision import autocast
from cpmamba.noise import sample_power
from cpmamba.request import Example
from cpmamba.training.batch_norm import shared_statistics

# Sets the gradients of a whole batch, and returns this rank's term of its loss.
Backward = Callable[[list[Example]], float]


@contextmanager
def backward_for(network: Network) -> Iterator[Backward]:
    """Yield the network's backward pass. All ranks start from the first one's weights."""
    device = next(network.parameters()).device
    loss_of: nn.Module = _Loss(network)
    split = ranks.size() > 1
    if split:
        # Which weights take part may depend on the sample. With one that never does, PyTorch
        # does not advise each user to turn the search for them off.
        loss_of.register_parameter("unused", nn.Parameter(torch.zeros(1, device=device)))
        loss_of = DistributedDataParallel(
            loss_of, process_group=ranks.group(device.type), find_unused_parameters=True
        )

    def backward(batch: list[Example]) -> float:
        network.train().zero_grad()
        parts = _own_parts(network, batch) if split else [(each, len(batch)) for each in batch]
        term = 0.0
        for number, (example, divisor) in enumerate(parts, 1):
            postpone = isinstance(loss_of, DistributedDataParallel) and number < len(parts)
            with loss_of.no_sync() if postpone else nullcontext():  # type: ignore[operator]
                loss = loss_of(example.to(device))
                # Ranks average their gradients, where the terms should add up.
                (loss / (divisor / ranks.size())).backward()
            term += loss.item() / divisor
        return term

    if not split:
        yield backward
        return
    with shared_statistics(network), ranks.explain_lost_rank(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Grad strides do not match")  # on axes of length 1
        yield backward


class _Loss(nn.Module):
    """`DistributedDataParallel` sees only what passes through `forward`."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, example: Example) -> Tensor:
        device = example.history.device
        # The other networks solve linear systems, and choose their own precision.
        precision = autocast(device) if self.network.per_antenna else nullcontext()
        try:
            with precision, quick_gradients(device):
                return self.network.loss(example)
        except torch.linalg.LinAlgError:  # diverged, which the other ranks must learn too
            weight = next(each for each in self.network.parameters() if each.requires_grad)
            return weight.abs().sum() * math.nan


def _own_parts(network: Network, batch: list[Example]) -> list[tuple[Example, float]]:
    """Deal out the batch's rows. Return this rank's, each part with the divisor of its loss."""
    parts, dealt = [], 0
    for example in batch:
        own = slice((ranks.rank() - dealt) % ranks.size(), None, ranks.size())
        weights = _row_weights(network, example)
        dealt += len(weights)
        if len(weights[own]):
            divisor = len(batch) * weights.sum() / weights[own].sum()
            parts.append((_rows(example, own), divisor.item()))
    # A rank that is left without a row must still take part in the exchange.
    return parts or [(_rows(batch[0], slice(1)), math.inf)]


def _row_weights(network: Network, example: Example) -> Tensor:
    """Return weights under which `network.loss` is the mean of its rows' own losses."""
    if network.per_antenna:
        (future,) = example.futures.values()
        return sample_power(future).double()
    return torch.ones(len(example.history), dtype=torch.float64)


def _rows(example: Example, rows: slice) -> Example:
    futures = {request: future[rows] for request, future in example.futures.items()}
    return Example(example.history[rows], futures)
