"""Time a training step of the paper's network, beside the baseline's."""

from collections.abc import Callable
from contextlib import nullcontext
from statistics import median

import torch
from torch import Tensor

from cpmamba.bench.baseline import baseline_of, has_baseline
from cpmamba.bench.models import paper_network
from cpmamba.bench.plan import BASELINE, PAPER
from cpmamba.bench.results import Comparison
from cpmamba.bench.timing import time_in_turns
from cpmamba.models.cpmamba import CPMamba
from cpmamba.nn.precision import autocast
from cpmamba.request import Example, Request

ROUNDS = 5


def compare_training(history: Tensor, future: Tensor, device: str) -> Comparison:
    network = paper_network().to(device)
    example = Example(history.to(device), {Request.parse(): future.to(device)})
    steps = {PAPER: _step(network, example, reduced=True)}
    if has_baseline():
        steps[BASELINE] = _step(baseline_of(network), example, reduced=False)
    seconds = time_in_turns(steps, 1 + ROUNDS, device)
    median_ms = {name: 1e3 * median(runs[1:]) for name, runs in seconds.items()}  # after a warm-up
    return Comparison(
        f"train step of {PAPER}, 1 user", median_ms[PAPER], BASELINE, median_ms.get(BASELINE)
    )


def _step(network: CPMamba, example: Example, reduced: bool) -> Callable[[], None]:
    """Return one step of training: loss, gradients and Adam. `reduced` allows bf16."""
    optimizer = torch.optim.Adam(network.train().parameters(), lr=1e-4, fused=True)

    def step() -> None:
        optimizer.zero_grad()
        with autocast(example.history.device) if reduced else nullcontext():
            loss = network.loss(example)
        loss.backward()
        optimizer.step()

    return step
