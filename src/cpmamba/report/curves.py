"""Curves with their intervals, drawn without pyplot."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from cpmamba.report.content import code_point, printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MARKERS = "osD^vP*"
_LABEL_WIDTH = 30  # characters in a line of a legend


def panels(count: int = 1) -> tuple["Figure", Sequence["Axes"]]:
    """Return a figure with a row of axes, and room for `add_legend`."""
    from matplotlib.figure import Figure  # slow to import, and most evaluations draw nothing

    figure = Figure(figsize=(3.6 + 3.4 * count, 4), layout="constrained")
    return figure, list(figure.subplots(1, count, squeeze=False)[0])


def add_legend(figure: "Figure") -> None:
    """Name the first panel's curves, to the right of all panels."""
    figure.legend(handles=list(figure.axes[0].lines), loc="outside right center", fontsize="small")


def draw_curve(
    axes: "Axes", name: str, places: ArrayLike, estimates: ArrayLike, index: int, **style: Any
) -> None:
    """Draw `estimates` [place, (value, low, high)] with marker number `index`."""
    values = np.asarray(estimates, float)
    middle, low, high = np.where(np.isfinite(values), values, np.nan).T
    (line,) = axes.plot(places, middle, marker=MARKERS[index % len(MARKERS)], markersize=4, **style)
    label = textwrap.fill(_drawable(name), _LABEL_WIDTH, max_lines=3, placeholder="…")
    line.set_label(label.replace("$", r"\$"))  # or Matplotlib would read it as mathematics
    axes.fill_between(places, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
    axes.grid(True, alpha=0.3)


def _drawable(name: str) -> str:
    """Spell out the letters that Matplotlib's fonts lack, which it would draw as equal boxes."""
    from matplotlib.font_manager import FontProperties, findfont, get_font

    families = FontProperties().get_family()
    fonts = [get_font(findfont(FontProperties(family=[family]))) for family in families]
    return "".join(
        letter if any(font.get_char_index(ord(letter)) for font in fonts) else code_point(letter)
        for letter in printable(name)
    )
