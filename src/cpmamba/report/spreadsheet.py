"""Tables as CSV, at full precision."""

import csv
import math
from io import StringIO

from cpmamba.report.content import Cell, Table, printable

_FORMULA_STARTS = ("=", "+", "-", "@")


def to_csv(table: Table) -> str:
    """Return the table with two more columns, `low` and `high`, after each that has intervals."""
    spread = table.holds(tuple)
    headings = [
        (heading, f"{heading} low", f"{heading} high") if wide else heading
        for heading, wide in zip(table.headings, spread, strict=True)
    ]
    text = StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    for row in (headings, *table.rows):
        fields: list[Cell] = []
        for cell, wide in zip(row, spread, strict=True):
            fields += cell if isinstance(cell, tuple) else [cell, None, None] if wide else [cell]
        writer.writerow(map(_field, fields))
    return text.getvalue()


def _field(cell: Cell) -> Cell:
    if isinstance(cell, str):
        text = printable(cell)
        # A spreadsheet would run such text as a formula, unless an apostrophe leads it.
        return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
    return None if isinstance(cell, float) and math.isnan(cell) else cell
