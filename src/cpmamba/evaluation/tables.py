"""Tables of a result, for the terminal and the report."""

import math
from collections.abc import Callable, Sequence
from itertools import combinations
from typing import TYPE_CHECKING

import rich.table

from cpmamba.evaluation import robustness as robust
from cpmamba.evaluation.link import PERFECT, STALE
from cpmamba.evaluation.scores import ERROR_HEADINGS
from cpmamba.report import Cell, Table
from cpmamba.report.content import number_text, printable
from cpmamba.report.terminal import to_rich

if TYPE_CHECKING:
    from cpmamba.evaluation.result import Result

HEADINGS = {"speed": "km/h", "snr": "SNR (dB)", "step": "step"}


def summary(result: "Result") -> rich.table.Table:
    """One row for each predictor and SNR, narrow enough for a terminal."""
    setup, rows = result.setup, []
    aligned, real = setup.handling.aligned, setup.handling.aligned or setup.handling.measured
    for snr_db in setup.snrs_db:
        for name in result.names:
            score = result.score(name, snr_db=snr_db)
            low, high = map(number_text, score.nmse_interval)
            row = {
                "predictor": name,
                "SNR": f"{snr_db:g}" if len(setup.snrs_db) > 1 else "",
                "aligned NMSE" if aligned else "NMSE": number_text(score.nmse),
                "95% interval": f"{low}\N{EN DASH}{high}" if low else "",
                "dB": f"{score.nmse_db:.1f}",
                "floor": number_text(score.noise_floor),
                "net NMSE": number_text(score.net_nmse),
            }
            if aligned and setup.link:
                row["SGCS"] = f"{result.estimate(name, 'sgcs_1', snr_db=snr_db).value:.4f}"
            if not real:
                row |= {"RMSE": number_text(score.rmse), "MAE": number_text(score.mae)}
            rows.append(row if aligned else row | {"expected": number_text(score.expected_nmse)})
    headings = [key for key in rows[0] if key == "predictor" or any(row[key] for row in rows)]
    cells = [[row[key] for key in headings] for row in rows]
    notes = [f"windows: {score.windows:,}, tracks: {score.tracks:,}", *setup.handling.notes()]
    table = to_rich(
        Table("summary", setup.describe(), headings, cells, "\n".join(map(printable, notes)))
    )
    for column in table.columns[1:]:
        column.justify = "right"
    for index, line in enumerate(table.rows, 1):
        line.end_section = len(result.names) > 1 and index % len(result.names) == 0
    return table


def breakdown(result: "Result", by: str) -> Table:
    """NMSE with one column for each predictor."""
    selections = result.selections(by)
    labels = result.speeds.labels if by == "speed" else [f"{point:g}" for point in selections]
    rows: list[list[Cell]] = [
        [label, *(result.estimate(name, "nmse", **where) for name in result.names)]
        for label, where in zip(labels, selections.values(), strict=True)
    ]
    title = f"{result.metrics['nmse']} by {'SNR' if by == 'snr' else by}"
    return Table(f"nmse-by-{by}", title, [HEADINGS[by], *result.names], rows)


def errors(result: "Result") -> Table:
    names = [(name,) for name in result.names]
    content = _by_snr(result, names, result.estimate, result.setup.error_headings)
    return Table("scores", "Errors", *content)


def error_differences(result: "Result") -> Table:
    """Every pair of predictors, the one of lower overall NMSE first."""
    pairs = list(combinations(sorted(result.names, key=result.nmse), 2))
    headings = {metric: result.metrics[metric] for metric in ERROR_HEADINGS}
    return Table(
        "differences",
        "Paired differences in error",
        *_by_snr(result, pairs, result.difference, headings),
        "A difference is clear where its interval leaves out zero. "
        "Intervals are not widened for the number of pairs.",
    )


def link(result: "Result") -> Table:
    if (settings := result.setup.link) is None:
        raise ValueError("the link was not scored; evaluate with link=True")
    names = [(name,) for name in result.link_names]
    content = _by_snr(result, names, result.estimate, settings.headings)
    note = settings.describe()
    if result.setup.handling.measured:
        note += f" The noisy targets stand for the true channel, and for {PERFECT}."
    if math.isnan(result.estimate(PERFECT, "se_multi").value):
        note += f" It takes {settings.users} tracks, sounded alike, to score that sum."
    return Table("link", "On the link", *content, note)


def link_differences(result: "Result") -> Table:
    """Each predictor against stale CSI, and then every pair of predictors."""
    assert result.setup.link is not None
    ranked = sorted(result.names, key=result.nmse)
    pairs = [*((name, STALE) for name in ranked), *combinations(ranked, 2)]
    content = _by_snr(result, pairs, result.difference, result.setup.link.headings)
    return Table("link-differences", "Paired differences on the link", *content)


def robustness(result: "Result") -> list[Table]:
    if not (cases := result.robustness):
        return []
    clean = cases[robust.CLEAN]
    setting = f"{clean.score(result.names[0]).windows:,} windows, {clean.setup.describe()}"
    return robust.tables(
        list(cases), result.names, lambda case, *what: robust.draws(cases[case], *what), setting
    )


def _by_snr(
    result: "Result",
    subjects: Sequence[tuple[str, ...]],
    measure: Callable[..., Cell],
    metrics: dict[str, str],
) -> tuple[list[str], list[list[Cell]]]:
    """Return headings, and a row for each SNR and subject, which is one name or a pair."""
    width = max(map(len, subjects), default=2)
    rows: list[list[Cell]] = [
        [*names, f"{snr_db:g}", *(measure(*names, metric, snr_db=snr_db) for metric in metrics)]
        for snr_db in result.setup.snrs_db
        for names in subjects
    ]
    return [*("predictor", "minus")[:width], HEADINGS["snr"], *metrics.values()], rows
