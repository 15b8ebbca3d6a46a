"""Terminal tables. Users' names go in as `Text`, so that they are never read as markup."""

import math
from io import StringIO
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    from cpmamba.evaluation.result import Result

HEADINGS = {"speed": "km/h", "snr": "SNR (dB)", "step": "step"}


def summary(result: "Result") -> Table:
    """One row for each predictor and SNR."""
    snrs_db = result.setup.snrs_db
    rows = []
    for snr_db in snrs_db:
        for name in result.names:
            score = result.score(name, snr_db=snr_db)
            low, high = map(_number, score.nmse_interval)
            rows.append(
                {
                    "predictor": name,
                    "SNR": f"{snr_db:g}" if len(snrs_db) > 1 else "",
                    "NMSE": _number(score.nmse),
                    "95% interval": f"{low}-{high}" if low else "",
                    "dB": f"{score.nmse_db:.1f}",
                    "RMSE": _number(score.rmse),
                    "MAE": _number(score.mae),
                    "expected": _number(score.expected_nmse),
                }
            )
    headings = [key for key in rows[0] if key == "predictor" or any(row[key] for row in rows)]
    table = _table(result.setup.describe(), headings)
    for index, row in enumerate(rows, 1):
        last_of_snr = len(result.names) > 1 and index % len(result.names) == 0
        table.add_row(*(Text(row[key]) for key in headings), end_section=last_of_snr)
    table.caption = Text(f"windows: {score.windows:,}, tracks: {score.tracks:,}")
    return table


def breakdown(result: "Result", by: str) -> Table:
    """NMSE with one column for each predictor."""
    columns = [result.breakdown(name, by) for name in result.names]
    labels = result.speeds.labels if by == "speed" else [f"{point:g}" for point in columns[0]]
    table = _table(f"NMSE by {'SNR' if by == 'snr' else by}", [HEADINGS[by], *result.names])
    for label, point in zip(labels, columns[0], strict=True):
        table.add_row(label, *(_number(column[point].nmse) for column in columns))
    return table


def as_text(table: Table) -> str:
    text = StringIO()
    Console(file=text, width=1000, force_terminal=False, force_jupyter=False).print(table)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def _table(title: str, headings: list[str]) -> Table:
    table = Table(title=Text(title), box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    table.title_justify = table.caption_justify = "left"
    table.collapse_padding = True
    for index, heading in enumerate(headings):
        table.add_column(Text(heading), justify="right" if index else "left", overflow="fold")
    return table


def _number(value: float) -> str:
    return "" if math.isnan(value) else f"{value:#.3g}".removesuffix(".")
