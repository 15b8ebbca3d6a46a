"""The study's figures. A model has the same colour and marker in all of them."""

from typing import Any

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullLocator

from cpmamba.evaluation.plots import LABELS
from cpmamba.evaluation.scores import Estimate
from cpmamba.report import Chart
from cpmamba.report.curves import add_legend, draw_curve, panels
from cpmamba.study.findings import Findings
from cpmamba.study.plan import ABLATIONS, OURS, SNR_DB, SNR_SWEEP_KMH, Sweep
from cpmamba.study.scales import Scale
from cpmamba.study.tables import shipped_note

_COLOURS = [*map(colormaps["tab10"], range(10)), *map(colormaps["Dark2"], range(8))]


def sweep_chart(findings: Findings, sweep: Sweep) -> Chart:
    figure, (axes,) = panels()
    points = findings.points(sweep.name)
    for model in findings.models("score", sweep.name, but=ABLATIONS):
        errors = [Estimate.of(findings.error(model, sweep.name, point=point)) for point in points]
        _draw(axes, findings, model, findings.label(model, sweep.name), points, errors)
    axes.set(xlabel=LABELS[sweep.by], ylabel="NMSE")
    _log_y(axes)
    add_legend(figure)
    fixed = f"{SNR_SWEEP_KMH:g} km/h" if sweep.by == "snr" else f"SNR {SNR_DB:g} dB"
    title = f"Figure {sweep.figure}. {sweep.duplex}, {sweep.channel}, {fixed}"
    return Chart(f"figure-{sweep.figure}", title, figure, shipped_note(findings, sweep))


def history_chart(findings: Findings, models: list[str]) -> Chart:
    figure, (axes,) = panels()
    lengths = sorted(findings.scale.timed_frames)
    for model in models:
        times = [Estimate.of(findings.latency_ms(model, frames)) for frames in lengths]
        _draw(axes, findings, model, model, lengths, times)
    axes.set(xlabel="Frames of history", ylabel="Time per user (ms)", xscale="log")
    _log_y(axes)
    axes.set_xticks(lengths, list(map(str, lengths)))
    axes.set_xticks([], minor=True)
    add_legend(figure)
    return Chart("history-length", "Time against the length of the history", figure)


def validation_chart(findings: Findings, duplex: str) -> Chart:
    """Draw each model's first seed."""
    figure, (axes,) = panels()
    for model in findings.models("train", duplex):
        run = next(iter(findings.records("train", duplex, model).values()))
        steps, values = run.arrays["step"][1:], run.arrays["validation_db"][1:]
        _draw(axes, findings, model, model, 100 * steps / steps[-1], values[:, None].repeat(3, 1))
    axes.set(xlabel="Share of its steps (%)", ylabel="Validation NMSE (dB)")
    add_legend(figure)
    note = "The mean of each user's NMSE in dB, on noise-free targets, for the first seed."
    return Chart(f"validation-{duplex.lower()}", f"Validation curves, {duplex}", figure, note)


def _log_y(axes: Axes) -> None:
    """Make the axis logarithmic, with plain numbers close enough to read values from."""
    axes.set_yscale("log")
    axes.yaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_locator=NullLocator())
    axes.yaxis.set_major_formatter("{x:g}")


def _draw(
    axes: Axes, findings: Findings, model: str, label: str, places: Any, estimates: Any
) -> None:
    rank = findings.rank(model)
    draw_curve(axes, label, places, estimates, rank, **_style(findings.scale, model, rank))


def _style(scale: Scale, model: str, rank: int) -> dict[str, Any]:
    if model == scale.network:
        return {"color": "black", "linewidth": 2, "zorder": 3}
    dashes = "--" if model in OURS else "-"
    return {"color": _COLOURS[rank % len(_COLOURS)], "linewidth": 1.2, "linestyle": dashes}
