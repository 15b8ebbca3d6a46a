"""Measure each case in a process of its own, or say why it is skipped."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from cpmamba.bench import inputs, models
from cpmamba.bench.interfaces import INTERFACES, Trial
from cpmamba.bench.isolation import isolated, peak_bytes
from cpmamba.bench.plan import BASELINE, EXPORTS, STREAMS, Case, Plan
from cpmamba.bench.results import Skip, Timing
from cpmamba.bench.timing import time_calls
from cpmamba.deploy import export
from cpmamba.predictor import Predictor

SET_UP_S = 20  # beyond the time budget, to load a model and build its graphs
EXPORT_S = 120
BASELINE_S = 4  # at least, since every speed-up rests on it


class Sweep:
    """Keeps the inputs and exported files that cases share in the folder `scratch`."""

    def __init__(self, plan: Plan, predictors: Mapping[str, Predictor], scratch: Path) -> None:
        self.plan, self.predictors, self.scratch = plan, predictors, scratch
        self.timings: list[Timing] = []
        self.skips: list[Skip] = []
        self._files: dict[object, Path | ValueError] = {}

    def run(self, case: Case) -> None:
        plan, seconds = self.plan, self.plan.seconds
        try:
            if case.model == BASELINE:
                seconds = max(seconds, BASELINE_S)
            else:
                self._check(case)
            files = self._model_file(case), self._tracks_file(case), self.scratch
            job = partial(_measure, case, *files, seconds, plan.max_seconds)
            # Later tracks warm up too, which can take as long again as the timed calls.
            limit_s = SET_UP_S + plan.max_seconds + 3 * seconds
            self.timings.append(isolated(job, limit_s, plan.max_gb))
        except ValueError as error:
            self.skips.append(Skip(case, str(error)))

    def _check(self, case: Case) -> None:
        predictor, plan = self.predictors[case.model], self.plan
        predictor.check((case.users, inputs.WINDOW, *case.size), predictor.request())
        predictor.check_grid(inputs.scenario_for(case.size).grid)
        if case.interface in EXPORTS and not case.device.startswith("cpu"):
            raise ValueError("ONNX files are timed on the CPU only")
        if 8 * case.users * inputs.WINDOW * case.size[0] * case.size[1] > 1e9 * plan.max_gb:
            raise ValueError(f"its history alone is past the memory budget of {plan.max_gb:g} GB")
        if self._expected_seconds(case) > plan.max_seconds:
            raise ValueError(f"judged by fewer users, it would pass {plan.max_seconds:g} s")

    def _expected_seconds(self, case: Case) -> float:
        """Guess the time to the end of the first timed call. It only decides what is skipped."""
        # A command's time is mostly start-up, which does not grow with the users.
        like = replace(case, interface="predict") if case.interface == "cli" else case
        calls = inputs.WARM_FRAMES + 1 if case.interface in STREAMS else 2
        each_ms = [
            timing.median_ms / timing.case.users
            for timing in self.timings
            if replace(timing.case, users=case.users) == like
        ]
        return calls * case.users * min(each_ms, default=0) / 1e3

    def _tracks_file(self, case: Case) -> Path:
        return self._file(case.size, ".npy", lambda to: np.save(to, inputs.noisy_tracks(case.size)))

    def _model_file(self, case: Case) -> Path | None:
        if case.interface in EXPORTS:
            return self._file(
                replace(case, users=1),
                ".onnx",
                lambda to: isolated(partial(_export, case, to), EXPORT_S, self.plan.max_gb),
            )
        if case.interface == "cli" and models.is_untrained(case.model):
            return self._file(case.model, "", partial(models.save_untrained, case.model))
        return None

    def _file(self, key: object, suffix: str, make: Callable[[Path], None]) -> Path:
        """Make a file once, or fail once."""
        if key not in self._files:
            path = self.scratch / f"{len(self._files)}{suffix}"
            try:
                make(path)
                self._files[key] = path
            except ValueError as error:
                self._files[key] = error
        if isinstance(made := self._files[key], ValueError):
            raise made
        return made


def _export(case: Case, file: Path) -> None:
    torch.set_num_threads(case.threads)
    antennas, subcarriers = case.size
    step = case.interface in STREAMS
    export(models.load(case.model), file, step=step, antennas=antennas, subcarriers=subcarriers)


def _measure(
    case: Case,
    model_file: Path | None,
    tracks_file: Path,
    scratch: Path,
    seconds: float,
    warm_up_s: float,
) -> Timing:
    torch.set_num_threads(case.threads)
    torch.default_generator.manual_seed(0)
    command = case.interface == "cli"
    # A child's peak starts at its parent's, so the parent of a command must stay small.
    trial = Trial(case, np.load(tracks_file, "r" if command else None), model_file, scratch)
    before = peak_bytes()
    runs = time_calls(INTERFACES[case.interface](trial), seconds, warm_up_s, case.device)
    if command:
        memory = peak_bytes(of_children=True)
    elif case.device.startswith("cuda"):
        memory = torch.cuda.max_memory_allocated(case.device)
    else:
        memory = peak_bytes() - before
    return Timing.of(case, runs, memory)
