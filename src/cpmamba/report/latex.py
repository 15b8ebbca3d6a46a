"""Tables as LaTeX, which need no package."""

from collections.abc import Sequence

from cpmamba.report.content import Cell, Table, cell_text, printable

_ESCAPES = str.maketrans(
    {
        **{sign: rf"\{sign}" for sign in "#$%&_{}"},
        # Braces keep these from joining the line break before them, or a ligature.
        **{sign: f"{{{sign}}}" for sign in "[]*-`'"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "†": r"\dag{}",
    }
)
_LONG_TEXT = 40  # characters in a cell, beyond which its column wraps


def to_latex(table: Table) -> str:
    caption = _escape(f"{table.title}. {table.note}".strip())
    lines = [
        r"\begin{table}",
        r"\centering\small",
        rf"\caption{{{caption}}}",
        rf"\begin{{tabular}}{{{_alignments(table)}}}",
        r"\hline",
        _row(table.headings),
        r"\hline",
        *map(_row, table.rows),
        r"\hline",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _alignments(table: Table) -> str:
    def alignment(column: int) -> str:
        long = any(len(cell_text(row[column])[0]) > _LONG_TEXT for row in table.rows)
        return r"p{0.35\linewidth}" if long else "r" if table.numeric[column] else "l"

    return "".join(map(alignment, range(len(table.headings))))


def _row(cells: Sequence[Cell]) -> str:
    return " & ".join(map(_cell, cells)) + r" \\"


def _cell(cell: Cell) -> str:
    value, interval = cell_text(cell)
    if isinstance(cell, str):
        return _escape(value)
    text = rf"{value} {{\scriptsize {interval}}}" if interval else value
    return text.replace("-", "$-$")


def _escape(text: str) -> str:
    return printable(text).translate(_ESCAPES)
