"""A benchmark as terminal tables, within 100 columns."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from rich import box
from rich.console import Group
from rich.table import Column, Table
from rich.text import Text

from cpmamba.bench.baseline import has_baseline
from cpmamba.bench.plan import BASELINE, Case

if TYPE_CHECKING:
    from cpmamba.bench.results import Benchmark

_NOTES = (
    f"The {BASELINE} is cpmamba in plain fp32 PyTorch on mambapy, for one user of 32 x 48 on one "
    "CPU thread. A speed-up is its median over a case's time per user. MB is the growth in peak "
    "resident memory (cli: the whole process; on a GPU: its tensors). GFLOP is for one window of "
    "32 x 48, in matrix products and convolutions only."
)


def report(result: "Benchmark") -> Group:
    tables = [
        *_timings(result),
        _models(result),
        _comparisons(result),
        _agreements(result),
        _skips(result),
    ]
    notes = _NOTES if has_baseline() else f"{_NOTES} Install mambapy to time the {BASELINE}."
    return Group(Text(result.machine), *(table for table in tables if table.row_count), Text(notes))


def _timings(result: "Benchmark") -> Iterable[Table]:
    for load, timings in groupby(result.timings, lambda timing: _load(timing.case)):
        rows = (
            (
                timing.case.model,
                timing.case.interface,
                f"{timing.runs:,}",
                *map(_number, (timing.median_ms, timing.p99_ms, timing.users_per_s)),
                f"{timing.memory_mb:,.0f}",
                *(_number(ratio, "x") for ratio in (timing.speedup, timing.p99_speedup)),
            )
            for timing in timings
        )
        numbers = ("runs", "median ms", "p99 ms", "users/s", "MB", "speed-up", "at p99")
        yield _table(load, ("model", "through"), numbers, rows)


def _models(result: "Benchmark") -> Table:
    rows = (
        (
            model.name,
            "-" if model.parameters is None else f"{model.parameters:,}",
            _number(model.flops and model.flops / 1e9),
            "-" if model.nmse_db is None else f"{model.nmse_db:.1f}",
        )
        for model in result.models
    )
    numbers = ("parameters", "GFLOP", "NMSE dB")
    return _table(f"Scored on {result.scoring}", ("model",), numbers, rows)


def _comparisons(result: "Benchmark") -> Table:
    rows = (
        (
            row.task,
            row.peer,
            *map(_number, (row.median_ms, row.peer_ms)),
            _number(row.peer_ms and row.peer_ms / row.median_ms, "x"),
        )
        for row in result.comparisons
    )
    return _table("Other work", ("task", "peer"), ("median ms", "peer's ms", "speed-up"), rows)


def _agreements(result: "Benchmark") -> Table:
    rows = (
        (
            f"{row.model} ({'trained' if row.trained else 'untrained'}, {row.precision})",
            f"{row.nmse:.5f}",
            f"{row.baseline_nmse:.5f}",
            f"{row.nmse_change:+.3%}",
            f"{row.difference_db:.1f} dB",
        )
        for row in result.agreements
    )
    numbers = ("NMSE", BASELINE, "change", "outputs differ")
    return _table(f"Beside the {BASELINE} with the same weights", ("model",), numbers, rows)


def _skips(result: "Benchmark") -> Table:
    """One row for each model and cause."""
    groups: dict[tuple[str, str], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for skip in result.skips:
        groups[skip.case.model, skip.cause][_load(skip.case)].append(skip.case.interface)
    rows = (
        (model, "\n".join(f"{load}: {', '.join(ways)}" for load, ways in loads.items()), cause)
        for (model, cause), loads in sorted(groups.items())
    )
    return _table("Skipped", ("model", "cases", "cause"), (), rows)


def _table(
    title: str, texts: Sequence[str], numbers: Sequence[str], rows: Iterable[Sequence[str]]
) -> Table:
    table = Table(
        *(Column(header, overflow="fold") for header in texts),
        *(Column(header, justify="right", no_wrap=True) for header in numbers),
        title=Text(f"\n{title}", "bold"),
        title_justify="left",
        box=box.SIMPLE_HEAD,
        show_edge=False,
        collapse_padding=True,
    )
    for row in rows:
        table.add_row(*map(Text, row))
    return table


def _load(case: Case) -> str:
    return f"{case.users:,} user{'s' * (case.users > 1)} of {case.size[0]} x {case.size[1]:,}"


def _number(value: float | None, unit: str = "") -> str:
    """Show three digits, or all that come before the point."""
    if value is None:
        return "-"
    return (f"{value:,.0f}" if value >= 99.95 or not value else f"{value:#.3g}") + unit
