"""The report of one evaluation."""

from typing import TYPE_CHECKING

from cpmamba.evaluation import plots, robustness, tables
from cpmamba.evaluation.link import PERFECT, STALE
from cpmamba.evaluation.protocols import PROTOCOLS
from cpmamba.evaluation.scores import INTERVALS, intervals_text
from cpmamba.report import Chart, Report, Section, Table
from cpmamba.report.versions import versions_text

if TYPE_CHECKING:
    from cpmamba.evaluation.result import Result


def report_of(result: "Result") -> Report:
    errors: list[str | Table | Chart] = [
        *result.setup.handling.notes(),
        tables.errors(result),
        Chart("nmse", result.metrics["nmse"], plots.overview(result)),
        *(tables.breakdown(result, by) for by in result.varied),
    ]
    sections = [
        Section("Errors", errors),
        Section("Differences", [tables.error_differences(result)]),
        *([_link_section(result)] if result.setup.link else []),
        *([_robustness_section(result)] if result.robustness else []),
        Section("Set-up", [_settings(result), _training(result)]),
    ]
    intervals = intervals_text("blocks of windows") if result.setup.handling.blocks else INTERVALS
    return Report("Channel forecasts compared", f"{result.setup.describe()}. {intervals}", sections)


def _link_section(result: "Result") -> Section:
    references = (
        f"Beams are made from each forecast and used on the true channel. With {PERFECT} they are "
        f"made from that channel itself, and with {STALE} from the last noisy frame of the history."
    )
    chart = Chart("link", "SGCS and spectral efficiency", plots.link_overview(result))
    return Section(
        "Link", [references, tables.link(result), chart, tables.link_differences(result)]
    )


def _robustness_section(result: "Result") -> Section:
    return Section("Robustness", [*tables.robustness(result), robustness.presets_table()])


def _settings(result: "Result") -> Table:
    setup, score = result.setup, result.score(result.names[0])
    origin = {key: value for key, value in setup.origin.items() if key != "scenario"}
    facts = {
        "protocol": f"{setup.protocol}. {PROTOCOLS[setup.protocol].__doc__}",
        "task": _pairs(setup.task.model_dump()),
        "data": "{:,} samples of {} frames x {} antennas x {} subcarriers".format(*setup.shape),
        "scored": f"{score.windows:,} windows of {score.tracks:,} tracks",
        "grid": _pairs(setup.grid.model_dump()),
        "origin of the data": _pairs(origin) or "not recorded",
        "seed of noise and intervals": str(setup.seed),
        "versions": versions_text(setup.versions),
    }
    return Table("settings", "Settings", ["setting", "value"], list(facts.items()))


def _training(result: "Result") -> Table:
    rows = list(result.setup.training.items())
    return Table("training", "Training budgets", ["predictor", "training"], rows)


def _pairs(fields: dict[str, object]) -> str:
    return ", ".join(
        f"{key} {value:g}" if isinstance(value, float) else f"{key} {value}"
        for key, value in fields.items()
        if value is not None
    )
