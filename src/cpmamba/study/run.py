"""Run a study's jobs, and report on all that its folder holds."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from numbers import Integral
from pathlib import Path

import torch
from rich.console import Console

from cpmamba import zoo
from cpmamba.io import atomic_output
from cpmamba.report import write_report
from cpmamba.report.files import PAGE
from cpmamba.settings import check_seed, unknown_name
from cpmamba.study import claims
from cpmamba.study.costs import Stopwatch
from cpmamba.study.document import report_of
from cpmamba.study.experiments import Experiments, training_for
from cpmamba.study.findings import Findings
from cpmamba.study.folder import Job, Record, StudyFolder, claim
from cpmamba.study.plan import PARTS, SWEEPS, Entrant, choose_entrants
from cpmamba.study.scales import SCALES, Scale
from cpmamba.study.verdicts import Verdict
from cpmamba.zoo.own_code import import_code, split_code

MAX_SEEDS = 100


@dataclass(frozen=True)
class Study:
    page: Path  # the report
    verdicts: list[Verdict]
    failures: dict[str, str]  # the cause of each job of this call that failed


def reproduce(
    out: str | os.PathLike[str],
    scale: str | Scale = "smoke",
    *,
    parts: str | Sequence[str] | None = None,
    models: str | Sequence[str] | None = None,
    seeds: int = 1,
    seed: int = 0,
    gpt2: str | None = None,
    device: str | torch.device | None = None,
    progress: bool = True,
) -> Study:
    """Run the paper's study in the folder `out`, and write its report to `out/report`.

    The same call resumes it, and tries failed jobs again. `parts` and `models` choose what to
    run now, and `seeds` is how often each network is trained; all three may change between
    calls. A model may be your own network, as `package.module:name`. `gpt2` is a hub name or a
    local folder, for `llm4cp`.
    """
    if not isinstance(scale, Scale):
        if scale not in SCALES:
            raise unknown_name("scale", scale, SCALES)
        scale = SCALES[scale]
    scale.training_recipe()
    seed, where = check_seed(seed), zoo.choose_device(device)
    if not isinstance(seeds, Integral) or not 1 <= seeds <= MAX_SEEDS:
        raise ValueError(f"seeds must be a whole number from 1 to {MAX_SEEDS}, not {seeds!r}")
    chosen = {each.name: each for each in choose_entrants(_listed(models), scale, gpt2)}
    jobs = _jobs(_listed(parts) or list(PARTS), list(chosen.values()), range(seed, seed + seeds))
    for code in filter(None, (split_code(name)[0] for name in chosen)):
        import_code(code)  # so that a misspelt name never enters the folder

    sizes = scale.model_dump(mode="json")
    settings = {"scale": sizes.pop("name"), "seed": seed, **sizes}
    settings |= {name: version(name) for name in ("cpmamba", "sionna-no-rt")}
    with claim(Path(out).expanduser(), settings) as folder:
        pending = [job for job in jobs if not folder.is_done(job)]
        console = Console(stderr=True, quiet=not progress, markup=False, emoji=False)
        runner = _Runner(folder, pending, console)
        runner.train_and_score(Experiments(folder, scale, seed, where, progress), chosen)
        runner.time(Stopwatch(scale, seed, where), chosen)
        findings = Findings(scale, seed, folder.records)
        verdicts = claims.verdicts(findings)
        with atomic_output(folder.path / "report", overwrite=True) as draft:
            write_report(report_of(findings, verdicts), draft)
    failures = {str(job): findings.failures[job] for job in jobs if job in findings.failures}
    return Study(folder.path / "report" / PAGE, verdicts, failures)


def _listed(names: str | Sequence[str] | None) -> Sequence[str] | None:
    return [names] if isinstance(names, str) else names


def _jobs(parts: Sequence[str], entrants: list[Entrant], seeds: range) -> list[Job]:
    """List trainings, then scorings with those of one test set together, then timings."""
    for part in parts:
        if part not in PARTS:
            raise unknown_name("part", part, PARTS)
    scorings = [
        Job("score", entrant.name, sweep, seed)
        for sweep in SWEEPS
        for entrant in entrants
        if any(sweep in PARTS[part] for part in entrant.parts.intersection(parts))
        for seed in (seeds if entrant.network else [None])
    ]
    trainings = dict.fromkeys(training_for(job) for job in scorings if job.seed is not None)
    timings = [Job("time", entrant.name) for entrant in entrants if "cost" in parts]
    if not scorings and not timings:
        raise ValueError(f"none of these models takes part in {' or '.join(parts)}")
    return [*trainings, *scorings, *timings]


class _Runner:
    """Keeps each job's outcome at once, so that a failure or an interruption loses no other."""

    def __init__(self, folder: StudyFolder, pending: list[Job], console: Console) -> None:
        self._folder, self._pending, self._console = folder, pending, console

    def train_and_score(self, experiments: Experiments, entrants: dict[str, Entrant]) -> None:
        for job in self._pending:
            if job.kind == "train":
                work = experiments.train
            elif job.kind == "score" and self._has_weights(job):
                work = experiments.score
            else:
                continue
            self._announce(job)
            with self._keeping_failure(job):
                self._folder.keep(job, work(job, entrants[job.model]))

    def time(self, stopwatch: Stopwatch, entrants: dict[str, Entrant]) -> None:
        prepared: dict[Job, Callable[[], Record]] = {}
        for job in (job for job in self._pending if job.kind == "time"):
            self._announce(job)
            with self._keeping_failure(job):
                prepared[job] = stopwatch.prepare(entrants[job.model])
        for job, measure in prepared.items():
            with self._keeping_failure(job):
                self._folder.keep(job, measure())

    def _has_weights(self, scoring: Job) -> bool:
        return scoring.seed is None or self._folder.is_done(training_for(scoring))

    def _announce(self, job: Job) -> None:
        place = f"{self._pending.index(job) + 1}/{len(self._pending)}"
        self._console.print(f"[{place}] {job}", highlight=False)

    @contextmanager
    def _keeping_failure(self, job: Job) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # a user's network may raise anything
            kind = "" if type(error) is ValueError and str(error) else f"{type(error).__name__}: "
            cause = " ".join(f"{kind}{error}".split())
            self._folder.keep(job, Record(failure=cause))
            self._console.print(f"failed: {job}: {cause}", highlight=False)
