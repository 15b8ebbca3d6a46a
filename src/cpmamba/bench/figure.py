"""The figure of accuracy against latency, drawn without pyplot."""

from typing import TYPE_CHECKING

from cpmamba.bench.plan import BASELINE, PAPER_SIZE
from cpmamba.channels.scenario import PRESETS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from cpmamba.bench.results import Benchmark

_MARKERS = {"predict": "o", "stream": "^", "cli": "x", "onnx": "s", "onnx-step": "D"}


def accuracy_against_latency(result: "Benchmark") -> "Figure | None":
    """Draw each scored model at its latency for one user of the paper's size, if there is any."""
    from matplotlib.figure import Figure  # slow to import
    from matplotlib.lines import Line2D

    nmse_db = {model.name: model.nmse_db for model in result.models if model.nmse_db is not None}
    timings = [row for row in result.timings if (row.case.users, row.case.size) == (1, PAPER_SIZE)]
    shown = [row for row in timings if row.case.model in nmse_db]
    if not shown:
        return None
    figure = Figure(figsize=(8.5, 4.8), layout="constrained")
    axes = figure.subplots()
    handles = []
    for index, name in enumerate(sorted(nmse_db, key=nmse_db.__getitem__, reverse=True)):
        colour, level = f"C{index}", nmse_db[name]
        handles.append(Line2D([], [], color=colour, linewidth=5, label=name.replace("$", r"\$")))
        for row in (row for row in shown if row.case.model == name):
            axes.plot(row.median_ms, level, _MARKERS[row.case.interface], color=colour)
            axes.plot([row.median_ms, row.p99_ms or row.median_ms], [level, level], color=colour)
    for interface in dict.fromkeys(row.case.interface for row in shown):
        handles += axes.plot([], [], _MARKERS[interface], color="grey", label=interface)

    marks = {"one frame": 1e3 * PRESETS["paper"].interval_s}
    marks |= {row.case.model: row.median_ms for row in timings if row.case.model == BASELINE}
    for label, ms in marks.items():
        axes.axvline(ms, color="grey", linestyle=":")
        axes.text(ms, 1.01, label, ha="center", size="small", transform=axes.get_xaxis_transform())
    axes.set(
        xscale="log",
        xlabel="Latency for one user of 32 x 48 (ms): median, and a line to the 99th percentile",
        ylabel="NMSE from 16-frame windows (dB)",
    )
    axes.xaxis.set_major_formatter("{x:g}")
    axes.grid(alpha=0.3)
    figure.suptitle(f"{result.scoring}\n{result.machine}", fontsize="medium")
    figure.legend(handles=handles, loc="outside right center", fontsize="small")
    return figure
