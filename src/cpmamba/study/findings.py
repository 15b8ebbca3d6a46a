"""Look up everything that a study's folder holds, as draws for intervals.

Draw 0 is the measurement, and the others are its resamples. What is missing is all NaN.
"""

import zlib
from collections.abc import Iterable

import numpy as np

from cpmamba.evaluation.scores import RESAMPLES
from cpmamba.study import convergence
from cpmamba.study.draws import mean_over_seeds, with_noise_of_each_set
from cpmamba.study.folder import Job, Record
from cpmamba.study.plan import SWEEPS, entrants
from cpmamba.study.scales import Scale

FITTED_LENGTHS = 3  # the longest histories, where fixed costs matter least


def _missing() -> np.ndarray:
    return np.full(1 + RESAMPLES, np.nan)


def _draws(score: Record, metric: str) -> np.ndarray:
    draws = score.arrays[metric]
    if metric == "nmse" and not score.notes.get("noise_resampled"):
        return with_noise_of_each_set(draws, score.arrays["rmse"])
    return draws


class Findings:
    """`earlier` holds those versions of software that began the study and are not today's."""

    def __init__(
        self,
        scale: Scale,
        seed: int,
        records: dict[Job, Record],
        earlier: dict[str, str] | None = None,
    ) -> None:
        self.scale, self.seed, self.earlier = scale, seed, earlier
        self._order = list(dict.fromkeys([*entrants(scale), *sorted(job.model for job in records)]))
        jobs = sorted(records, key=lambda job: (self.rank(job.model), job.task, job.seed or 0))
        self.failures = {job: cause for job in jobs if (cause := records[job].failure)}
        self._done = {job: records[job] for job in jobs if job not in self.failures}
        recipe = scale.training_recipe()
        self.shortfalls = {
            job: convergence.shortfall(run.arrays["step"], run.arrays["validation_db"], recipe)
            for job, run in self.records("train").items()
        }

    def rank(self, model: str) -> int:
        return self._order.index(model)

    def records(
        self, kind: str, task: str | None = None, model: str | None = None
    ) -> dict[Job, Record]:
        return {
            job: record
            for job, record in self._done.items()
            if job.kind == kind and task in (None, job.task) and model in (None, job.model)
        }

    def models(self, kind: str, task: str | None = None, but: Iterable[str] = ()) -> list[str]:
        found = dict.fromkeys(job.model for job in self.records(kind, task))
        return [model for model in found if model not in set(but)]

    def is_under_trained(self, model: str, sweep: str) -> bool:
        runs = self.records("train", SWEEPS[sweep].duplex, model)
        return any(self.shortfalls[job] for job in runs)

    def has_one_seed(self, model: str, sweep: str) -> bool:
        return [job.seed is not None for job in self.records("score", sweep, model)] == [True]

    def label(self, model: str, sweep: str) -> str:
        return f"{model} †" if self.is_under_trained(model, sweep) else model

    def points(self, sweep: str) -> list[float]:
        scale = self.scale
        return sorted(set(scale.snrs_db if SWEEPS[sweep].by == "snr" else scale.speeds_kmh))

    def error(
        self, model: str, sweep: str, metric: str = "nmse", point: float | str | None = None
    ) -> np.ndarray:
        """Return a metric at one point of a sweep, or its mean over all, averaged over seeds."""
        scores = list(self.records("score", sweep, model).values())
        if not scores or point not in (rows := [None, *scores[0].notes["points"]]):
            return _missing()
        by_seed = np.stack([_draws(score, metric)[rows.index(point)] for score in scores])
        return mean_over_seeds(by_seed, self._random(model))

    def error_db(
        self, model: str, sweep: str, metric: str = "nmse", point: float | None = None
    ) -> np.ndarray:
        return (10 if metric == "nmse" else 20) * np.log10(self.error(model, sweep, metric, point))

    def timing(self, model: str) -> Record | None:
        return self._done.get(Job("time", model))

    def parameters(self, model: str) -> np.ndarray:
        timing = self.timing(model)
        return np.full_like(_missing(), timing.notes["parameters"]) if timing else _missing()

    def latency_ms(self, model: str, frames: int) -> np.ndarray:
        """Return the median time of one user's forecast."""
        if not (timing := self.timing(model)) or frames not in timing.notes["frames"]:
            return _missing()
        seconds = timing.arrays["seconds"][timing.notes["frames"].index(frames)]
        resampled = self._random(model).choice(seconds, (RESAMPLES, len(seconds)))
        return 1e3 * np.median(np.vstack([seconds, resampled]), 1)

    def growth(self, model: str) -> np.ndarray:
        """Return the power of the history's length that time grows with; 1 is linear."""
        lengths = sorted(self.scale.timed_frames)[-FITTED_LENGTHS:]
        times = np.log([self.latency_ms(model, frames) for frames in lengths])
        return np.polyfit(np.log(lengths), times, 1)[0] if np.isfinite(times).all() else _missing()

    def _random(self, model: str) -> np.random.Generator:
        """Return the same numbers at every call for one model, and others for another."""
        return np.random.default_rng([self.seed, zlib.crc32(ascii(model).encode())])
