"""Figures, drawn without pyplot."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from cpmamba.evaluation.result import Result

LABELS = {"speed": "Speed (km/h)", "snr": "SNR (dB)", "step": "Frames ahead"}
MARKERS = "osD^vP*"


def plot_nmse(
    axes: "Axes",
    result: "Result",
    by: str = "speed",
    *,
    snr_db: float | None = None,
    legend: bool = True,
) -> None:
    """Draw each predictor's NMSE in dB, with its interval, against "speed", "snr" or "step"."""
    for index, name in enumerate(result.names):
        scores = result.breakdown(name, by, snr_db)
        if not scores:
            raise ValueError("cannot plot by speed: the data does not give every sample's speed")
        points = np.array(list(scores), float)
        finite = points[np.isfinite(points)]
        # Noise-free is drawn one tick past the highest SNR.
        beyond = finite.max(initial=0) + max(5, np.diff(finite).max(initial=0))
        places = np.where(np.isfinite(points), points, beyond)
        decibels = np.array([(score.nmse_db, *score.nmse_db_interval) for score in scores.values()])
        middle, low, high = np.where(np.isfinite(decibels), decibels, np.nan).T
        (line,) = axes.plot(places, middle, marker=MARKERS[index % len(MARKERS)], markersize=4)
        line.set_label(name.replace("$", r"\$"))
        axes.fill_between(places, low, high, color=line.get_color(), alpha=0.18, linewidth=0)
    if by == "snr":
        axes.set_xticks(places, [f"{point:g}".replace("inf", "∞") for point in points])
    elif by == "step":
        axes.locator_params("x", integer=True, min_n_ticks=1)
    axes.set(xlabel=LABELS[by], ylabel="NMSE (dB)")
    axes.grid(alpha=0.3)
    if legend:
        axes.legend(handles=axes.lines[-len(result.names) :], fontsize="small")


def overview(result: "Result") -> "Figure":
    """Return one panel for each of speed, SNR and step that the result varies."""
    from matplotlib.figure import Figure  # slow to import, and most evaluations draw nothing

    sweep = len(result.setup.snrs_db) > 1
    varied = {"speed": len(result.speeds) > 1, "snr": sweep, "step": True}
    panels = [by for by, varies in varied.items() if varies]
    figure = Figure(figsize=(3 + 3.6 * len(panels), 4), layout="constrained")
    figure.suptitle(result.setup.describe(), fontsize="medium")
    row = figure.subplots(1, len(panels), squeeze=False)[0]
    for axes, by in zip(row, panels, strict=True):
        plot_nmse(axes, result, by, legend=False)
        if sweep and by != "snr":
            axes.set_title("mean over SNRs", fontsize="small")
    figure.legend(handles=list(row[0].lines), loc="outside right center", fontsize="small")
    return figure
