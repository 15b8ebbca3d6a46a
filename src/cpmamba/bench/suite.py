"""Choose what to time, and time it."""

import platform
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from numbers import Integral
from statistics import median

import numpy as np
import torch
from torch import Tensor, nn

from cpmamba import zoo
from cpmamba.bench.agreement import agreement
from cpmamba.bench.baseline import baseline_of, has_baseline
from cpmamba.bench.results import BASELINE, Agreement, Benchmark, Timing
from cpmamba.bench.timing import time_in_turns, torch_threads
from cpmamba.channels.simulation import simulate
from cpmamba.models.cpmamba import CPMamba
from cpmamba.nn.precision import autocast, has_native_bf16
from cpmamba.noise import add_noise
from cpmamba.predictor import Predictor
from cpmamba.request import Example, Request
from cpmamba.windows import Task, Windows

PAPER = "cpmamba"  # the network that the baseline computes
TRAINED = "cpmamba-small"  # the same architecture, with shipped weights
SCORED_USERS = 4
SNR_DB = 18
MAX_THREADS = 1024
MAX_ROUNDS = 10_000


def bench(models: Sequence[str] = (), threads: int = 1, rounds: int = 7) -> Benchmark:
    """Time `predict` on the CPU for one user of the paper's size. By default, time every model.

    A name is a shipped predictor, a run folder, or a network, which then runs untrained. With
    `cpmamba` among them, its training step is timed too and its forecasts are checked against
    the baseline's. The baseline needs `mambapy`, and is left out without it.
    """
    for name, value, most in (("threads", threads, MAX_THREADS), ("rounds", rounds, MAX_ROUNDS)):
        if not isinstance(value, Integral) or not 1 <= value <= most:
            raise ValueError(f"{name} must be a whole number from 1 to {most:,}, not {value!r}")
    names = [models] if isinstance(models, str) else models or [*zoo.PREDICTORS, *zoo.NETWORKS]

    with torch_threads(threads), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        predictors = {name: _predictor(name) for name in dict.fromkeys(names)}
        history, future = _paper_channels()
        timings = _time_predictions(predictors, history[:1].numpy(), rounds)
        agreements = []
        if PAPER in predictors:
            timings += _time_training(history[:1], future[:1], rounds)
            agreements = _agreements(history, future) if has_baseline() else []
    return Benchmark(
        cpu=torch.cpu.get_capabilities().get("cpu_name") or platform.machine(),
        native_bf16=has_native_bf16("cpu"),
        torch_version=str(torch.__version__),
        threads=int(threads),
        shape=tuple(history[:1].shape),
        timings=tuple(timings),
        agreements=tuple(agreements),
    )


def _predictor(name: str) -> Predictor:
    if name in zoo.NETWORKS and name not in zoo.PREDICTORS:
        return zoo.NetworkPredictor(name, zoo.build(name))
    return zoo.load(name)


def _paper_network() -> CPMamba:
    network = zoo.build(PAPER)
    assert isinstance(network, CPMamba)
    return network


def _paper_channels() -> tuple[Tensor, Tensor]:
    """Return noisy histories and their clean futures, as [sample, time, antenna, subcarrier]."""
    windows = Windows(simulate("paper", SCORED_USERS, split="validation"), Task())
    history, future = map(torch.from_numpy, windows.take(np.arange(len(windows))))
    return add_noise(history, SNR_DB, torch.Generator().manual_seed(0)), future


def _time_predictions(
    predictors: Mapping[str, Predictor], history: np.ndarray, rounds: int
) -> list[Timing]:
    if has_baseline():
        baseline = zoo.NetworkPredictor(BASELINE, baseline_of(_paper_network()))
        predictors = {**predictors, BASELINE: baseline}
    calls = {name: partial(predictor.predict, history) for name, predictor in predictors.items()}
    networks = {
        name: predictor.network
        for name, predictor in predictors.items()
        if isinstance(predictor, zoo.NetworkPredictor)
    }
    return _time("predict", calls, networks, rounds)


def _time_training(history: Tensor, future: Tensor, rounds: int) -> list[Timing]:
    networks = {PAPER: _paper_network()}
    if has_baseline():
        networks[BASELINE] = baseline_of(networks[PAPER])
    calls = {
        name: _training_step(network, history, future, reduced=name != BASELINE)
        for name, network in networks.items()
    }
    return _time("train step", calls, networks, rounds)


def _training_step(
    network: CPMamba, history: Tensor, future: Tensor, reduced: bool
) -> Callable[[], None]:
    """Return one step of training: loss, gradients and Adam. `reduced` allows bf16."""
    optimizer = torch.optim.Adam(network.train().parameters(), lr=1e-4, fused=True)

    def step() -> None:
        optimizer.zero_grad()
        with autocast("cpu") if reduced else nullcontext():
            loss = network.loss(Example(history, {Request.parse(): future}))
        loss.backward()
        optimizer.step()

    return step


def _time(
    task: str,
    calls: Mapping[str, Callable[[], object]],
    networks: Mapping[str, nn.Module],
    rounds: int,
) -> list[Timing]:
    seconds = time_in_turns(calls, rounds)
    sizes = {name: sum(map(Tensor.numel, net.parameters())) for name, net in networks.items()}
    return [
        Timing(
            task=task,
            model=name,
            parameters=sizes.get(name),
            runs=len(runs),
            median_ms=1e3 * median(runs),
            speedup=median(seconds[BASELINE]) / median(runs) if BASELINE in seconds else None,
        )
        for name, runs in seconds.items()
    ]


def _agreements(history: Tensor, future: Tensor) -> list[Agreement]:
    paper = _paper_network()
    agreements = [agreement(PAPER, paper, False, history, future)]
    if TRAINED in zoo.PREDICTORS:
        # Only trained weights show what the full-size network's precision does to a small NMSE.
        shipped = zoo.load(TRAINED)
        assert isinstance(shipped, zoo.NetworkPredictor)
        precision = paper.config.inference_precision
        trained = CPMamba(shipped.network.config.replace(inference_precision=precision))
        trained.load_state_dict(shipped.network.state_dict())
        agreements.append(agreement(TRAINED, trained, True, history, future))
    return agreements
