"""Run a whole benchmark."""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from cpmamba import zoo
from cpmamba.bench.agreement import agreements
from cpmamba.bench.baseline import has_baseline
from cpmamba.bench.inputs import SNR_DB, noisy_windows
from cpmamba.bench.models import describe, load
from cpmamba.bench.plan import BASELINE, FULL, PAPER, Case, Plan
from cpmamba.bench.results import Benchmark, Skip, Timing
from cpmamba.bench.simulation import compare_simulation
from cpmamba.bench.sweep import Sweep
from cpmamba.bench.timing import describe_machine, torch_threads
from cpmamba.bench.training import compare_training
from cpmamba.channels.simulation import simulate
from cpmamba.predictor import Predictor
from cpmamba.progress import progress_bar

SCORED_USERS = 100
AGREEMENT_USERS = 4


def bench(*, full: bool = False, progress: bool = False, **settings: Any) -> Benchmark:
    """Measure what the fields of `Plan` ask for. `full` makes the whole sweep their default.

    A model is a shipped predictor, a run folder, or a network, which then runs untrained. Cases
    run in processes of their own, so a script must call this under `if __name__ == "__main__"`.
    """
    plan = Plan(**(FULL if full else {}) | settings)
    if BASELINE in plan.models:
        raise ValueError(f"the {BASELINE} is always timed; give a folder as ./{BASELINE}")
    device = zoo.choose_device(plan.device)

    with torch_threads(plan.threads), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        predictors = {name: load(name, plan.device) for name in plan.models}
        timings, skips = _sweep(plan, predictors, progress)
        data = simulate("paper", SCORED_USERS, split="test")
        comparisons, agreed = [], []
        if "train" in plan.interfaces and PAPER in predictors:
            history, future = noisy_windows(data[:AGREEMENT_USERS])
            comparisons.append(compare_training(history[:1], future[:1], plan.device))
            agreed = agreements(history, future) if has_baseline() else []
        if "simulate" in plan.interfaces:
            comparisons.append(compare_simulation())
        return Benchmark(
            plan=plan,
            machine=describe_machine(device, plan.threads),
            scoring=f"{SCORED_USERS} paper users at {SNR_DB} dB SNR",
            models=describe(predictors.values(), data) if plan.cases() else [],
            timings=timings,
            skips=skips,
            comparisons=comparisons,
            agreements=agreed,
        )


def _sweep(
    plan: Plan, predictors: Mapping[str, Predictor], progress: bool
) -> tuple[list[Timing], list[Skip]]:
    cases = plan.cases()
    if cases and has_baseline():
        cases.insert(0, Case(BASELINE))
    with TemporaryDirectory() as scratch, progress_bar("timing", len(cases), progress) as show:
        sweep = Sweep(plan, predictors, Path(scratch))
        for done, case in enumerate(cases):
            show(done, f"{case.model}, {case.interface}")
            sweep.run(case)
    baseline = next((row for row in sweep.timings if row.case.model == BASELINE), None)
    return [row.against(baseline) if baseline else row for row in sweep.timings], sweep.skips
