"""Tables for a terminal. Text goes in as `Text`, so that it is never read as markup."""

from io import StringIO

import rich.table
from rich import box
from rich.console import Console
from rich.text import Text

from cpmamba.report.content import Table, cell_text, printable


def to_rich(table: Table) -> rich.table.Table:
    """Return the table without its intervals, which would not fit."""
    shown = rich.table.Table(
        title=Text(table.title),
        caption=Text(table.note) if table.note else None,
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
        collapse_padding=True,
        title_justify="left",
        caption_justify="left",
    )
    for heading, numeric in zip(table.headings, table.numeric, strict=True):
        justify: rich.console.JustifyMethod = "right" if numeric else "left"
        shown.add_column(Text(printable(heading)), justify=justify, overflow="fold")
    for row in table.rows:
        shown.add_row(*(Text(cell_text(cell)[0]) for cell in row))
    return shown


def as_text(table: rich.table.Table) -> str:
    text = StringIO()
    Console(file=text, width=1000, force_terminal=False, force_jupyter=False).print(table)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())
