"""What a benchmark measured."""

import json
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Self

import numpy as np
from rich.console import Group

from cpmamba.bench import figure, tables
from cpmamba.bench.plan import Case, Plan
from cpmamba.io import atomic_output

JSON_VERSION = 1
FEWEST_FOR_P99 = 200  # runs, so that two or more lie beyond the percentile


@dataclass(frozen=True)
class Timing:
    case: Case
    runs: int
    median_ms: float
    p99_ms: float | None
    users_per_s: float  # from the mean
    memory_mb: float
    speedup: float | None = None
    p99_speedup: float | None = None

    @classmethod
    def of(cls, case: Case, seconds: Sequence[float], memory_bytes: int) -> Self:
        median_ms, p99_ms = (1e3 * np.percentile(seconds, [50, 99])).tolist()
        return cls(
            case=case,
            runs=len(seconds),
            median_ms=median_ms,
            p99_ms=p99_ms if len(seconds) >= FEWEST_FOR_P99 else None,
            users_per_s=case.users * len(seconds) / sum(seconds),
            memory_mb=memory_bytes / 1e6,
        )

    def against(self, baseline: "Timing") -> Self:
        """Add the speed-ups: the baseline's median over this case's time for each user."""
        baseline_ms = baseline.median_ms * self.case.users
        p99_speedup = None if self.p99_ms is None else baseline_ms / self.p99_ms
        return replace(self, speedup=baseline_ms / self.median_ms, p99_speedup=p99_speedup)


@dataclass(frozen=True)
class Skip:
    case: Case
    cause: str


@dataclass(frozen=True)
class Model:
    """`None` does not apply: to a classical method, an untrained network or another task."""

    name: str
    parameters: int | None
    flops: int | None  # of one window of one user, at the paper's size
    nmse_db: float | None


@dataclass(frozen=True)
class Comparison:
    task: str
    median_ms: float
    peer: str
    peer_ms: float | None  # None if the peer is not installed


@dataclass(frozen=True)
class Agreement:
    """A network's forecasts beside those of the baseline with the same weights."""

    model: str
    trained: bool  # if not, both NMSEs are near 1 at any precision, and only `difference_db` tells
    precision: str
    nmse: float
    baseline_nmse: float
    difference_db: float  # power of the difference between the forecasts, over the baseline's

    @property
    def nmse_change(self) -> float:
        return self.nmse / self.baseline_nmse - 1


@dataclass(frozen=True)
class Benchmark:
    plan: Plan
    machine: str
    scoring: str  # what the models' NMSE was measured on
    models: Sequence[Model] = ()
    timings: Sequence[Timing] = ()
    skips: Sequence[Skip] = ()
    comparisons: Sequence[Comparison] = ()
    agreements: Sequence[Agreement] = ()

    def table(self) -> Group:
        """Return the results for a `rich` console."""
        return tables.report(self)

    def to_json(self) -> str:
        document = {"version": JSON_VERSION, **asdict(self), "plan": self.plan.model_dump()}
        return json.dumps(document, indent=1)

    def save(self, folder: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write `bench.json` and, if a scored model was timed, `latency.png` and `latency.pdf`."""
        with atomic_output(folder, overwrite) as draft:
            draft.mkdir()
            (draft / "bench.json").write_text(self.to_json() + "\n", encoding="utf-8")
            if drawing := figure.accuracy_against_latency(self):
                drawing.savefig(draft / "latency.png", dpi=150)
                drawing.savefig(draft / "latency.pdf")
