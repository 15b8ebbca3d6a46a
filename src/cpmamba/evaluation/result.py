"""The outcome of an evaluation: look scores up, print them, save them."""

import math
import os
from dataclasses import dataclass
from typing import Any

import numpy as np
from rich.table import Table

from cpmamba import ranks
from cpmamba.csi import Grid
from cpmamba.evaluation import tables
from cpmamba.evaluation.as_json import as_json
from cpmamba.evaluation.document import report_of
from cpmamba.evaluation.handling import Handling
from cpmamba.evaluation.link import Link
from cpmamba.evaluation.protocols import PROTOCOLS
from cpmamba.evaluation.scores import (
    ALIGNED_HEADINGS,
    ERROR_HEADINGS,
    MEASURED_HEADINGS,
    Bootstrap,
    Estimate,
    Score,
    Terms,
    error_draws,
    mean_draws,
    mean_terms,
)
from cpmamba.evaluation.speeds import SpeedGroups
from cpmamba.io import atomic_output
from cpmamba.report import write_report
from cpmamba.report.terminal import as_text, to_rich
from cpmamba.settings import unknown_name
from cpmamba.windows import Task


@dataclass(frozen=True)
class Setup:
    """What was scored, and how."""

    protocol: str
    snrs_db: tuple[float, ...]
    seed: int
    task: Task
    shape: tuple[int, ...]
    grid: Grid
    origin: dict[str, Any]
    link: Link | None
    training: dict[str, str]  # a line for each predictor
    versions: dict[str, str]
    handling: Handling

    @property
    def error_headings(self) -> dict[str, str]:
        """The name and heading of each error that was taken."""
        headings = ERROR_HEADINGS
        if self.handling.aligned:
            headings = {metric: f"aligned {heading}" for metric, heading in headings.items()}
        headings = headings | (MEASURED_HEADINGS if self.handling.measured else {})
        return headings | (ALIGNED_HEADINGS if self.handling.aligned else {})

    def describe(self, snr_db: float | None = None) -> str:
        """Return one line for a title, at one SNR or at all that were run."""
        levels = self.snrs_db if snr_db is None else (snr_db,)
        noise = f"SNR {', '.join(f'{level:g}' for level in levels)} dB"
        if levels == (math.inf,):
            noise = "no added noise" if self.handling.measured else "noise-free history"
        offset = self.task.subcarrier_offset
        return ", ".join(
            [
                f"{self.protocol} protocol",
                noise,
                f"FDD ({offset:+d} subcarriers)" if offset else "TDD",
                f"{self.task.frames} frames in, {self.task.horizon} out",
            ]
        )


class Result:
    """Scores of each predictor, overall and by speed, SNR and step ahead.

    If `setup.handling.aligned`, NMSE, RMSE and MAE are the aligned ones. `robustness` holds a
    result for each impairment that was tried.
    """

    def __init__(
        self,
        setup: Setup,
        speeds: SpeedGroups,
        terms: dict[str, list[Terms]],
        bootstrap: Bootstrap,
        link_values: dict[str, np.ndarray],  # [snr, metric, window, step]
    ) -> None:
        self.setup, self.speeds, self.names = setup, speeds, list(terms)
        self.link_names = list(link_values)  # the predictors, then perfect and stale CSI
        self.metrics = setup.error_headings | (setup.link.headings if setup.link else {})
        self.robustness: dict[str, Result] = {}
        self._bootstrap, self._shared = bootstrap, ranks.size() > 1
        self._totals = {name: list(map(bootstrap.totals, by_snr)) for name, by_snr in terms.items()}
        self._link_totals = {
            name: [bootstrap.totals(mean_terms(values)) for values in by_snr]
            for name, by_snr in link_values.items()
        }

    def score(
        self,
        name: str,
        *,
        snr_db: float | None = None,
        speed_kmh: float | None = None,
        step: int | None = None,
    ) -> Score:
        """Return all errors, averaged over whichever of SNR, speed and step is left out."""
        draws = error_draws(self._sums(self._totals, name, snr_db, speed_kmh, step))
        nmse, rmse, mae = (self._estimate(each, draws[each]) for each in ("nmse", "rmse", "mae"))
        with np.errstate(divide="ignore"):
            nmse_db = Estimate(*(10 * np.log10(nmse)).tolist())
        windows, tracks = self._bootstrap.count(self._groups(speed_kmh))
        return Score(
            *(nmse.value, nmse[1:], nmse_db.value, nmse_db[1:]),
            *(rmse.value, rmse[1:], mae.value, mae[1:]),
            expected_nmse=float(draws["expected_nmse"][0]),
            windows=windows,
            tracks=tracks,
            unaligned_nmse=float(draws["unaligned_nmse"][0]),
            noise_floor=float(draws["noise_floor"][0]),
            net_nmse=float(draws["net_nmse"][0]),
        )

    def draws(self, name: str, metric: str, **where: Any) -> np.ndarray:
        """Return one of `metrics` on the data, in draw 0, and on each resample of its tracks.

        Results of the same data and seed share their resamples, so their draws are paired too.
        """
        if metric not in self.metrics:
            raise unknown_name("metric", metric, self.metrics)
        if metric in (errors := self.setup.error_headings):
            return error_draws(self._sums(self._totals, name, **where))[metric]
        draws = mean_draws(self._sums(self._link_totals, name, **where))
        return draws[list(self.metrics).index(metric) - len(errors)]

    def estimate(self, name: str, metric: str, **where: Any) -> Estimate:
        """Return one of `metrics` with its interval. It takes `score`'s arguments."""
        return self._estimate(metric, self.draws(name, metric, **where))

    def _estimate(self, metric: str, draws: np.ndarray) -> Estimate:
        # The paper's unit for these comes from the whole set, which resamples do not follow.
        unsound = self.setup.protocol == "paper" and metric in ("rmse", "mae")
        return Estimate.of(draws[:1] if unsound else draws)

    def difference(self, name: str, other: str, metric: str = "nmse_db", **where: Any) -> Estimate:
        """Return `name`'s metric minus `other`'s, with an interval from the same resamples."""
        first, second = (self.draws(each, metric, **where) for each in (name, other))
        with np.errstate(invalid="ignore"):  # two perfect forecasts, in dB
            return Estimate.of(first - second)

    def nmse(self, name: str, **where: Any) -> float:
        """Return linear NMSE. Like `nmse_db`, `rmse` and `mae`, it takes `score`'s arguments."""
        return self.score(name, **where).nmse

    def nmse_db(self, name: str, **where: Any) -> float:
        return self.score(name, **where).nmse_db

    def rmse(self, name: str, **where: Any) -> float:
        return self.score(name, **where).rmse

    def mae(self, name: str, **where: Any) -> float:
        return self.score(name, **where).mae

    @property
    def varied(self) -> list[str]:
        """Those of "speed" and "snr" that have several values, and "step"."""
        counts = {"speed": len(self.speeds), "snr": len(self.setup.snrs_db)}
        return [*(by for by, count in counts.items() if count > 1), "step"]

    def selections(self, by: str, snr_db: float | None = None) -> dict[float, dict[str, Any]]:
        """Return `score`'s arguments for each "speed" (a bin's centre), "snr" or "step"."""
        axes: dict[str, tuple[str, Any]] = {
            "speed": ("speed_kmh", self.speeds.centres_kmh),
            "snr": ("snr_db", sorted(self.setup.snrs_db)),
            "step": ("step", range(1, self.setup.task.horizon + 1)),
        }
        if by not in axes:
            raise unknown_name("breakdown", by, axes)
        keyword, points = axes[by]
        return {point: {"snr_db": snr_db, keyword: point} for point in points}

    def breakdown(self, name: str, by: str, snr_db: float | None = None) -> dict[float, Score]:
        """Return the scores at each "speed", "snr" or "step"."""
        selections = self.selections(by, snr_db).items()
        return {point: self.score(name, **where) for point, where in selections}

    def table(self, by: str | None = None) -> Table:
        """Return a Rich table of all errors, of NMSE by "speed", "snr" or "step", or of "link"."""
        if by is None:
            return tables.summary(self)
        return to_rich(tables.link(self) if by == "link" else tables.breakdown(self, by))

    def tables(self, *by: str) -> list[Table]:
        """Return what is printed: all errors, these breakdowns, and whatever else was scored."""
        further = [*by, *(["link"] if self.setup.link else [])]
        return [self.table(), *map(self.table, further), *map(to_rich, tables.robustness(self))]

    def __rich__(self) -> Table:
        return self.table()

    def __repr__(self) -> str:
        return "\n\n".join(map(as_text, self.tables()))

    def to_json(self) -> str:
        """Return strict JSON, in which null stands for any number that is not finite."""
        return as_json(self)

    def save(self, folder: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write `results.json` and `report.html` with its figures and tables. Other files stay.

        Of the ranks that share a result, only the first writes.
        """
        if self._shared and not ranks.is_first():
            return
        with atomic_output(folder, overwrite) as draft:
            write_report(report_of(self), draft)
            (draft / "results.json").write_text(self.to_json() + "\n", encoding="utf-8")

    def _sums(
        self,
        totals: dict[str, list[np.ndarray]],
        name: str,
        snr_db: float | None = None,
        speed_kmh: float | None = None,
        step: int | None = None,
    ) -> np.ndarray:
        """Return the chosen totals as [term, draw, snr, group], to average over the last two."""
        if name not in totals:
            raise unknown_name("predictor", name, totals)
        by_snr, groups, steps = totals[name], self._groups(speed_kmh), slice(None)
        if snr_db is not None:
            if snr_db not in self.setup.snrs_db:
                raise ValueError(f"snr_db must be one of {self.setup.snrs_db}, not {snr_db!r}")
            by_snr = [by_snr[self.setup.snrs_db.index(snr_db)]]
        if step is not None:
            if step not in range(1, self.setup.task.horizon + 1):
                raise ValueError(f"step must be from 1 to {self.setup.task.horizon}, not {step!r}")
            steps = slice(int(step) - 1, int(step))
        sums = np.stack([part[:, :, groups, steps].sum(3) for part in by_snr], 2)
        if not self._bootstrap.can_resample(groups):
            sums[:, 1:] = 0  # one unit says nothing of the spread, so no resample counts
        average_speeds = PROTOCOLS[self.setup.protocol].averages_speeds
        return sums if average_speeds else sums.sum(3, keepdims=True)

    def _groups(self, speed_kmh: float | None) -> slice:
        if speed_kmh is None:
            return slice(None)
        group = self.speeds.find(speed_kmh)
        return slice(group, group + 1)
