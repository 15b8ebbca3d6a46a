"""The outcome of an evaluation: look scores up, print them, save them."""

import json
import math
import os
from dataclasses import asdict, dataclass
from typing import Any

from rich.table import Table

from cpmamba.csi import Grid
from cpmamba.evaluation import plots, tables
from cpmamba.evaluation.protocols import PROTOCOLS
from cpmamba.evaluation.scores import Bootstrap, Score, Terms
from cpmamba.evaluation.speeds import SpeedGroups
from cpmamba.io import atomic_output
from cpmamba.settings import unknown_name
from cpmamba.windows import Task

JSON_VERSION = 1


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

    def describe(self, snr_db: float | None = None) -> str:
        """Return one line for a title, at one SNR or at all that were run."""
        levels = self.snrs_db if snr_db is None else (snr_db,)
        noise = f"SNR {', '.join(f'{level:g}' for level in levels)} dB"
        offset = self.task.subcarrier_offset
        return ", ".join(
            [
                f"{self.protocol} protocol",
                "noise-free history" if levels == (math.inf,) else noise,
                f"FDD ({offset:+d} subcarriers)" if offset else "TDD",
                f"{self.task.frames} frames in, {self.task.horizon} out",
            ]
        )


class Result:
    """Scores of each predictor, overall and by speed, SNR and step ahead."""

    def __init__(
        self, setup: Setup, speeds: SpeedGroups, terms: dict[str, list[Terms]], bootstrap: Bootstrap
    ) -> None:
        self.setup, self.speeds, self.names = setup, speeds, list(terms)
        self._bootstrap = bootstrap
        self._totals = {name: list(map(bootstrap.totals, by_snr)) for name, by_snr in terms.items()}

    def score(
        self,
        name: str,
        *,
        snr_db: float | None = None,
        speed_kmh: float | None = None,
        step: int | None = None,
    ) -> Score:
        """Return all metrics, averaged over whichever of SNR, speed and step is left out."""
        if name not in self.names:
            raise unknown_name("predictor", name, self.names)
        totals, groups, steps = self._totals[name], slice(None), slice(None)
        if snr_db is not None:
            if snr_db not in self.setup.snrs_db:
                raise ValueError(f"snr_db must be one of {self.setup.snrs_db}, not {snr_db!r}")
            totals = [totals[self.setup.snrs_db.index(snr_db)]]
        if speed_kmh is not None:
            group = self.speeds.find(speed_kmh)
            groups = slice(group, group + 1)
        if step is not None:
            if step not in range(1, self.setup.task.horizon + 1):
                raise ValueError(f"step must be from 1 to {self.setup.task.horizon}, not {step!r}")
            steps = slice(int(step) - 1, int(step))
        average_speeds = PROTOCOLS[self.setup.protocol].averages_speeds
        return self._bootstrap.score(totals, groups, steps, average_speeds)

    def nmse(self, name: str, **where: Any) -> float:
        """Return linear NMSE. Like `nmse_db`, `rmse` and `mae`, it takes `score`'s arguments."""
        return self.score(name, **where).nmse

    def nmse_db(self, name: str, **where: Any) -> float:
        return self.score(name, **where).nmse_db

    def rmse(self, name: str, **where: Any) -> float:
        return self.score(name, **where).rmse

    def mae(self, name: str, **where: Any) -> float:
        return self.score(name, **where).mae

    def breakdown(self, name: str, by: str, snr_db: float | None = None) -> dict[float, Score]:
        """Return the scores at each "speed" (a bin's centre), "snr" or "step"."""
        axes: dict[str, tuple[str, Any]] = {
            "speed": ("speed_kmh", self.speeds.centres_kmh),
            "snr": ("snr_db", sorted(self.setup.snrs_db)),
            "step": ("step", range(1, self.setup.task.horizon + 1)),
        }
        if by not in axes:
            raise unknown_name("breakdown", by, axes)
        keyword, points = axes[by]
        return {point: self.score(name, **{"snr_db": snr_db, keyword: point}) for point in points}

    def table(self, by: str | None = None) -> Table:
        """Return a Rich table of all metrics, or of NMSE by "speed", "snr" or "step"."""
        return tables.summary(self) if by is None else tables.breakdown(self, by)

    def __rich__(self) -> Table:
        return self.table()

    def __repr__(self) -> str:
        return tables.as_text(self.table())

    def to_json(self) -> str:
        """Return strict JSON, in which null stands for any number that is not finite."""
        setup = self.setup
        document = {
            "version": JSON_VERSION,
            "protocol": setup.protocol,
            "snr_db": setup.snrs_db,
            "seed": setup.seed,
            **setup.task.model_dump(),
            "data": {"shape": setup.shape, "grid": setup.grid.model_dump(), "origin": setup.origin},
            "predictors": {
                name: {
                    **self._section(name, None),
                    "by_snr": [
                        {"snr_db": snr, **self._section(name, snr)} for snr in setup.snrs_db
                    ],
                }
                for name in self.names
            },
        }
        return json.dumps(_finite(document), indent=1, allow_nan=False)

    def save(self, folder: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write `results.json`, `nmse.png` and `nmse.pdf`. Other files in the folder stay."""
        with atomic_output(folder, overwrite) as draft:
            draft.mkdir()
            (draft / "results.json").write_text(self.to_json() + "\n", encoding="utf-8")
            figure = plots.overview(self)
            figure.savefig(draft / "nmse.png", dpi=150)
            figure.savefig(draft / "nmse.pdf")

    def _section(self, name: str, snr_db: float | None) -> dict[str, Any]:
        by_speed = self.breakdown(name, "speed", snr_db).items()
        by_step = self.breakdown(name, "step", snr_db).items()
        return {
            **asdict(self.score(name, snr_db=snr_db)),
            "by_speed": [
                {"speed_kmh": speed, "range_kmh": limits.tolist(), **asdict(score)}
                for (speed, score), limits in zip(by_speed, self.speeds.ranges_kmh, strict=True)
            ],
            "by_step": [{"step": step, **asdict(score)} for step, score in by_step],
        }


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
