"""What a report holds. Every string is plain text, which each format escapes for itself."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# A triple is a value with the low and high end of its interval. None and NaN are blank.
Cell = str | int | float | tuple[float, float, float] | None

LINE_LETTERS = 40  # in one line of a table's cell


class Quoted(float):
    """A number from elsewhere, which is shown without rounding."""


@dataclass(frozen=True)
class Table:
    stem: str  # of its files, so never a user's text
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    note: str = ""

    def holds(self, kind: type | tuple[type, ...]) -> list[bool]:
        """Tell for each column whether any of its cells is of this kind."""
        columns = range(len(self.headings))
        return [any(isinstance(row[column], kind) for row in self.rows) for column in columns]

    @property
    def numeric(self) -> list[bool]:
        return self.holds((int, float, tuple))

    @property
    def wraps(self) -> list[bool]:
        """Tell for each column whether its text is too long for one line."""
        return [
            any(len(cell_text(row[column])[0]) > LINE_LETTERS for row in self.rows)
            for column in range(len(self.headings))
        ]


@dataclass(frozen=True)
class Chart:
    stem: str  # of its files, so never a user's text
    title: str
    figure: "Figure"
    note: str = ""


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[str | Table | Chart]  # a string is a paragraph


@dataclass(frozen=True)
class Report:
    title: str
    summary: str
    sections: Sequence[Section]


def printable(text: str) -> str:
    """Put spaces in place of line breaks, control characters and undecodable bytes."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def code_point(letter: str) -> str:
    """Name a letter that a font lacks."""
    return f"[U+{ord(letter):04X}]"


def number_text(value: float) -> str:
    """Round to three significant digits, or to a whole number if that has more."""
    if isinstance(value, Quoted):
        return f"{value:,.12g}"
    if isinstance(value, int) or abs(value) >= 999.5:
        return f"{value:,.0f}"
    return "" if math.isnan(value) else f"{value:#.3g}".removesuffix(".")


def cell_text(cell: Cell) -> tuple[str, str]:
    """Return a cell's value and its interval, either of which may be empty."""
    if cell is None or isinstance(cell, str):
        return printable(cell or ""), ""
    if isinstance(cell, tuple):
        value, low, high = map(number_text, cell)
        return value, f"[{low}, {high}]" if low else ""
    return number_text(cell), ""
