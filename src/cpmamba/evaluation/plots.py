"""Figures of a result."""

from typing import TYPE_CHECKING

import numpy as np

from cpmamba.report.curves import add_legend, draw_curve, panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from cpmamba.evaluation.result import Result

LABELS = {"speed": "Speed (km/h)", "snr": "SNR (dB)", "step": "Frames ahead"}


def plot_nmse(
    axes: "Axes",
    result: "Result",
    by: str = "speed",
    *,
    snr_db: float | None = None,
    legend: bool = True,
) -> None:
    """Draw each predictor's NMSE in dB, with its interval, against "speed", "snr" or "step"."""
    _plot(axes, result, result.names, "nmse_db", by, snr_db)
    if legend:
        axes.legend(handles=axes.lines[-len(result.names) :], fontsize="small")


def overview(result: "Result") -> "Figure":
    """Return one panel of NMSE for each of speed, SNR and step that the result varies."""
    figure, row = panels(len(result.varied))
    figure.suptitle(result.setup.describe(), fontsize="medium")
    for axes, by in zip(row, result.varied, strict=True):
        plot_nmse(axes, result, by, legend=False)
        if "snr" in result.varied and by != "snr":
            axes.set_title("mean over SNRs", fontsize="small")
    add_legend(figure)
    return figure


def link_overview(result: "Result") -> "Figure":
    """Return the first layer's SGCS and both spectral efficiencies, against what varies first."""
    metrics = ("sgcs_1", "se_single", "se_multi")
    figure, row = panels(len(metrics))
    for axes, metric in zip(row, metrics, strict=True):
        _plot(axes, result, result.link_names, metric, result.varied[0], None)
        for line, dashes in zip(axes.lines[-2:], ("--", ":"), strict=True):
            line.set(linestyle=dashes, marker="")  # perfect and stale CSI
    add_legend(figure)
    return figure


def _plot(
    axes: "Axes", result: "Result", names: list[str], metric: str, by: str, snr_db: float | None
) -> None:
    selections = result.selections(by, snr_db)
    if not selections:
        raise ValueError("cannot plot by speed: the data does not give every sample's speed")
    points = np.array(list(selections), float)
    finite = points[np.isfinite(points)]
    # Noise-free is drawn one tick past the highest SNR.
    beyond = finite.max(initial=0) + max(5, np.diff(finite).max(initial=0))
    places = np.where(np.isfinite(points), points, beyond)
    for index, name in enumerate(names):
        estimates = [result.estimate(name, metric, **where) for where in selections.values()]
        draw_curve(axes, name, places, estimates, index)
    if by == "snr":
        axes.set_xticks(places, [f"{point:g}".replace("inf", "∞") for point in points])
    elif by == "step":
        axes.locator_params("x", integer=True, min_n_ticks=1)
    axes.set(xlabel=LABELS[by], ylabel=result.metrics[metric])
