"""Run a study's jobs, and report on all that its folder holds."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from numbers import Integral
from pathlib import Path
from typing import Any

import torch
from rich.console import Console

from cpmamba import ranks, zoo
from cpmamba.io import atomic_output
from cpmamba.progress import say
from cpmamba.report import write_report
from cpmamba.report.files import PAGE
from cpmamba.settings import check_seed, unknown_name
from cpmamba.study import claims
from cpmamba.study.costs import Stopwatch
from cpmamba.study.document import report_of
from cpmamba.study.experiments import Experiments, training_for
from cpmamba.study.findings import Findings
from cpmamba.study.folder import Job, Record, StudyFolder, claim, stored_settings
from cpmamba.study.plan import PARTS, SWEEPS, Entrant, choose_entrants
from cpmamba.study.scales import SCALES, Scale
from cpmamba.study.verdicts import Verdict
from cpmamba.zoo.own_code import import_code, split_code

MAX_SEEDS = 100
_SIMULATOR = "sionna-no-rt"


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
    local folder, for `llm4cp`. Under `torchrun`, each rank takes whole jobs.
    """
    path = Path(out).expanduser()
    stored = stored_settings(path) or {}
    scale = scale if isinstance(scale, Scale) else _named_scale(scale, stored)
    scale.training_recipe()
    seed, where = check_seed(seed), zoo.choose_device(ranks.own_device(device))
    if not isinstance(seeds, Integral) or not 1 <= seeds <= MAX_SEEDS:
        raise ValueError(f"seeds must be a whole number from 1 to {MAX_SEEDS}, not {seeds!r}")
    chosen = {each.name: each for each in choose_entrants(_listed(models), scale, gpt2)}
    jobs = _jobs(_listed(parts) or list(PARTS), list(chosen.values()), range(seed, seed + seeds))
    for code in filter(None, (split_code(name)[0] for name in chosen)):
        import_code(code)  # so that a misspelt name never enters the folder

    sizes = scale.model_dump(mode="json")
    settings = {"scale": sizes.pop("name"), "seed": seed, **sizes}
    versions = {name: version(name) for name in ("cpmamba", _SIMULATOR)}
    begun_with = {name: stored.get(name, now) for name, now in versions.items()}
    ranks.require_same("study", {"list of jobs": list(map(str, jobs)), "gpt2": gpt2})
    with claim(path, settings, versions) as folder:
        pending = [job for job in jobs if not folder.is_done(job)]
        same_data = begun_with[_SIMULATOR] == versions[_SIMULATOR]
        if pending and same_data:
            if begun_with != versions:
                say(f"going on with a study that cpmamba {begun_with['cpmamba']} began", progress)
            runner = _Runner(folder, pending, chosen, progress)
            experiments = Experiments(folder, scale, seed, where, progress)
            runner.train(experiments)
            runner.score(experiments)
            runner.time(Stopwatch(scale, seed, where))
        earlier = {name: then for name, then in begun_with.items() if then != versions[name]}
        findings = Findings(scale, seed, folder.records, earlier)
        verdicts = claims.verdicts(findings)
        ranks.on_first(lambda: _write_report(findings, verdicts, path / "report"))
    if pending and not same_data:
        raise ValueError(
            f"{path} was begun with {_SIMULATOR} {begun_with[_SIMULATOR]}, not "
            f"{versions[_SIMULATOR]}, so its {len(pending)} open jobs would get other data; "
            "its report has all the rest"
        )
    failures = {str(job): findings.failures[job] for job in jobs if job in findings.failures}
    return Study(path / "report" / PAGE, verdicts, failures)


def _named_scale(name: str, stored: dict[str, Any]) -> Scale:
    """A stored study keeps its own sizes, whatever its scale's name stands for today."""
    if stored.get("scale") == name:
        return Scale(name=name, **{key: stored[key] for key in Scale.model_fields.keys() & stored})
    if name not in SCALES:
        raise unknown_name("scale", name, SCALES)
    return SCALES[name]


def _write_report(findings: Findings, verdicts: list[Verdict], folder: Path) -> None:
    with atomic_output(folder, overwrite=True) as draft:
        write_report(report_of(findings, verdicts), draft)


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

    def __init__(
        self, folder: StudyFolder, pending: list[Job], entrants: dict[str, Entrant], shown: bool
    ) -> None:
        self._folder, self._pending, self._entrants = folder, pending, entrants
        self._console = Console(stderr=True, quiet=not shown, markup=False, emoji=False)

    def train(self, experiments: Experiments) -> None:
        self._share_out([job for job in self._pending if job.kind == "train"], experiments.train)

    def score(self, experiments: Experiments) -> None:
        ready = [job for job in self._pending if job.kind == "score" and self._has_weights(job)]
        self._share_out(ready, experiments.score)

    def time(self, stopwatch: Stopwatch) -> None:
        """The other ranks sleep meanwhile, so that they do not disturb the timings."""
        jobs = [job for job in self._pending if job.kind == "time"]
        ranks.on_first(lambda: self._time(jobs, stopwatch))
        self._folder.refresh(jobs)

    def _share_out(self, jobs: list[Job], work: Callable[[Job, Entrant], Record]) -> None:
        own = ranks.queue(jobs)
        with ranks.together():
            for job in own:
                self._announce(job)
                with ranks.alone(), self._keeping_failure(job):
                    self._folder.keep(job, work(job, self._entrants[job.model]))
        self._folder.refresh(jobs)

    def _time(self, jobs: list[Job], stopwatch: Stopwatch) -> None:
        prepared: dict[Job, Callable[[], Record]] = {}
        for job in jobs:
            self._announce(job)
            with self._keeping_failure(job):
                prepared[job] = stopwatch.prepare(self._entrants[job.model])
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
