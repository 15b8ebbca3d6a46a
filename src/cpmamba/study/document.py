"""The report of a study. It covers whatever the folder holds so far."""

from collections.abc import Sequence

from cpmamba.evaluation.provenance import budget_text
from cpmamba.evaluation.scores import INTERVALS
from cpmamba.report import Chart, Report, Section, Table
from cpmamba.study import charts, tables
from cpmamba.study.findings import Findings
from cpmamba.study.plan import ABLATIONS, OFFSETS, PARTS, SWEEPS, entrants
from cpmamba.study.verdicts import Verdict

Blocks = list[str | Table | Chart]


def report_of(findings: Findings, verdicts: Sequence[Verdict]) -> Report:
    ablated = ABLATIONS.keys() & findings.models("score")
    contents: dict[str, Blocks] = {
        "Claims": [tables.claims(verdicts), tables.failures(findings)],
        "TDD": _sweeps(findings, "tdd"),
        "FDD": _sweeps(findings, "fdd"),
        "Transfer to UMi": _sweeps(findings, "transfer"),
        "Ablations": [tables.ablations(findings)] if ablated else [],
        "Robustness": [*tables.robustness(findings)],
        "Cost": _costs(findings),
        "Training": _training(findings),
        "Set-up": [tables.settings(findings)],
    }
    sections = [Section(title, blocks or ["Not run."]) for title, blocks in contents.items()]
    scale = findings.scale
    budget = budget_text(scale.training_recipe().model_dump())
    summary = (
        f"CPMamba is {scale.network} here, and each network was trained for {budget}. "
        "† marks an under-trained one. Columns marked as published are the paper's; all else was "
        f"measured. {INTERVALS} They include the luck of training only for a model with several "
        f"seeds. Failed jobs: {len(findings.failures)}."
    )
    return Report(f"The CPMamba study, at the {scale.name} scale", summary, sections)


def _sweeps(findings: Findings, part: str) -> Blocks:
    blocks: Blocks = []
    for sweep in (SWEEPS[name] for name in PARTS[part]):
        if findings.models("score", sweep.name, but=ABLATIONS):
            blocks += [charts.sweep_chart(findings, sweep), tables.sweep_points(findings, sweep)]
            if sweep.name in ("tdd-speed", "fdd-speed"):
                blocks.append(tables.errors(findings, sweep))
    return blocks


def _costs(findings: Findings) -> Blocks:
    blocks: Blocks = [tables.costs(findings)] if findings.models("time") else []
    candidates = entrants(findings.scale).values()
    if models := [e.name for e in candidates if e.timed_by_length and findings.timing(e.name)]:
        blocks += [charts.history_chart(findings, models), tables.history_lengths(findings, models)]
    return blocks


def _training(findings: Findings) -> Blocks:
    trained = [duplex for duplex in OFFSETS if findings.models("train", duplex)]
    curves = [charts.validation_chart(findings, duplex) for duplex in trained]
    return [tables.trainings(findings), *curves] if trained else []
