"""Tables as LaTeX that fit the page. They need the graphicx package, and no other."""

import math
import re
import textwrap
from collections.abc import Iterator, Sequence

from cpmamba.report.content import LINE_LETTERS, Cell, Table, cell_text, code_point, printable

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
        '"': r"\texttt{\char34}",
        "†": r"\dag{}",
    }
)
# pdfLaTeX stops at a letter that its default fonts lack. They have ASCII and most accented ones.
_FOREIGN = re.compile(r"[^ -~°±µÀ-ÏÑ-Ýß-ïñ-ýÿ-ăĆ-ďĒ-ėĚ-ĥİıŁ-ňŌ-ťŨ-űŴ-ž–—…]")  # noqa: RUF001
_HEADING_LETTERS = 14  # in one line
_PAGE_LINES = 36  # of a table's rows. A float cannot break, so a longer table becomes several


def to_latex(table: Table) -> str:
    parts = ["% Needs \\usepackage{graphicx}.\n"]
    for number, rows in enumerate(_pages(table)):
        caption = f"{table.title}, continued." if number else f"{table.title}. {table.note}"
        parts.append(_float(table, caption.strip(), rows))
    return "".join(parts)


def _pages(table: Table) -> Iterator[list[Sequence[Cell]]]:
    page: list[Sequence[Cell]] = []
    for row in table.rows:
        if page and sum(map(_lines, [*page, row])) > _PAGE_LINES:
            yield page
            page = []
        page.append(row)
    yield page


def _lines(row: Sequence[Cell]) -> int:
    texts = map(cell_text, row)
    return max(math.ceil(len(value) / LINE_LETTERS) + bool(interval) for value, interval in texts)


def _float(table: Table, caption: str, rows: Sequence[Sequence[Cell]]) -> str:
    sides = ["r" if numeric else "l" for numeric in table.numeric]
    columns = [
        rf"p{{{LINE_LETTERS / 2:g}em}}" if wraps else side
        for side, wraps in zip(sides, table.wraps, strict=True)
    ]
    lines = [
        r"\begin{table}",
        r"\centering\small",
        rf"\caption{{{_escape(caption)}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{''.join(columns)}}}",
        r"\hline",
        " & ".join(map(_heading, table.headings, sides)) + r" \\",
        r"\hline",
        *(" & ".join(map(_cell, row)) + r" \\" for row in rows),
        r"\hline",
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _heading(text: str, side: str) -> str:
    lines = textwrap.wrap(text, _HEADING_LETTERS, break_long_words=False, break_on_hyphens=False)
    return _stack(list(map(_escape, lines)), side, "b")


def _cell(cell: Cell) -> str:
    value, interval = cell_text(cell)
    if isinstance(cell, str):
        return _escape(value)
    lines = [value, rf"\scriptsize {interval}"] if interval else [value]
    return _stack(lines, "r", "t").replace("-", "$-$")


def _stack(lines: list[str], side: str, level: str) -> str:
    """Put lines in one cell, whose top or bottom line, by `level`, is level with the row."""
    text = r"\\".join(lines)
    if len(lines) < 2:
        return text
    return rf"\begin{{tabular}}[{level}]{{@{{}}{side}@{{}}}}{text}\end{{tabular}}"


def _escape(text: str) -> str:
    def unless_pdftex(found: re.Match[str]) -> str:  # XeTeX and LuaTeX take any letter
        return rf"{{\ifdefined\Umathchar {found[0]}\else{code_point(found[0])}\fi}}"

    return _FOREIGN.sub(unless_pdftex, printable(text).translate(_ESCAPES))
