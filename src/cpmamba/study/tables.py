"""The study's tables."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple

from cpmamba.evaluation import robustness as robust
from cpmamba.evaluation.protocols import NOISE_FLOOR
from cpmamba.evaluation.provenance import budget_text
from cpmamba.evaluation.scores import Estimate
from cpmamba.report import Cell, Table
from cpmamba.report.content import Quoted
from cpmamba.report.versions import software_versions, versions_text
from cpmamba.study import convergence, published
from cpmamba.study.costs import FRAMES
from cpmamba.study.experiments import METRICS
from cpmamba.study.findings import FITTED_LENGTHS, Findings
from cpmamba.study.plan import ABLATIONS, OURS, ROBUSTNESS, SNR_DB, Sweep
from cpmamba.study.verdicts import RULE, Verdict

_PAIRED = "Differences are paired: the same users, noise and resamples."
_SCALED = (
    "RMSE and MAE have no interval: their scale is set by a few strong users, and differs "
    "widely between test sets. Compare them within a column, and NMSE between studies."
)


def claims(verdicts: Sequence[Verdict]) -> Table:
    headings = ["claim", "as measured", "verdict", "comparisons"]
    return Table("claims", "The paper's claims", headings, list(map(astuple, verdicts)), RULE)


def failures(findings: Findings) -> Table:
    rows = [(str(job), cause) for job, cause in findings.failures.items()]
    note = "The same command tries them again." if rows else ""
    return Table("failures", "Failed jobs", ["job", "cause"], rows, note)


def sweep_points(findings: Findings, sweep: Sweep) -> Table:
    """The numbers of a figure."""
    points, unit = findings.points(sweep.name), "dB" if sweep.by == "snr" else "km/h"
    rows: list[list[Cell]] = [
        [
            findings.label(model, sweep.name),
            *(Estimate.of(findings.error(model, sweep.name, point=point)) for point in points),
            _against_cpmamba(findings, model, sweep.name),
        ]
        for model in findings.models("score", sweep.name, but=ABLATIONS)
    ]
    headings = ["model", *(f"{point:g} {unit}" for point in points), _gap_heading(findings)]
    note = f"{_PAIRED} {shipped_note(findings, sweep)}".strip()
    return Table(f"figure-{sweep.figure}", f"NMSE in Figure {sweep.figure}", headings, rows, note)


def shipped_note(findings: Findings, sweep: Sweep) -> str:
    """Say which of a sweep's predictors stand outside the comparison of equals."""
    if not (ours := [model for model in findings.models("score", sweep.name) if model in OURS]):
        return ""
    note = f"Not in the paper, and run as shipped, outside the equal budget: {', '.join(ours)}."
    if sweep.preset != "paper" and any(model.startswith("spectral") for model in ours):
        note += " The spectral models met UMi in training, so this is no test of their transfer."
    return note


def errors(findings: Findings, sweep: Sweep) -> Table:
    number, roman = {"TDD": (2, "II"), "FDD": (3, "III")}[sweep.duplex]
    models = findings.models("score", sweep.name, but=ABLATIONS)
    printed = published.ERRORS[sweep.duplex]
    content = _beside_published(findings, sweep.name, models, printed, ("rmse", "mae"))
    title = f"Table {roman}. Errors in {sweep.duplex}, averaged over speeds"
    pad = "The published PAD stands beside prony, which reproduces it." if "prony" in models else ""
    note = " ".join(filter(None, [_PAIRED, _SCALED, pad, shipped_note(findings, sweep)]))
    return Table(f"table-{number}", title, *content, note)


def ablations(findings: Findings) -> Table:
    scored = findings.models("score", "tdd-speed")
    models = [model for model in (findings.scale.network, *ABLATIONS) if model in scored]
    content = _beside_published(findings, "tdd-speed", models, published.ABLATIONS, METRICS)
    title = "Table IV. Ablations in TDD, averaged over speeds"
    return Table("table-4", title, *content, f"{_PAIRED} {_SCALED}")


def robustness(findings: Findings) -> list[Table]:
    if not (records := findings.records("score", ROBUSTNESS)):
        return []
    models = {findings.label(job.model, ROBUSTNESS): job.model for job in records}
    cases = dict.fromkeys(case for record in records.values() for case in record.notes["points"])
    users = next(iter(records.values())).notes["users"]
    found = robust.tables(
        list(cases),
        list(models),
        lambda case, label, metric: findings.error(models[label], ROBUSTNESS, metric, case),
        f"Not in the paper. {users:,} users of UMa NLOS over all speeds, clean protocol, "
        f"SNR {SNR_DB:g} dB",
    )
    return [*found, robust.presets_table()]


def costs(findings: Findings) -> Table:
    timings = findings.records("time")
    rows: list[list[Cell]] = [
        [
            job.model,
            *(record.notes[key] for key in ("parameters", "trainable", "precision")),
            Estimate.of(findings.latency_ms(job.model, FRAMES)),
            *_quoted(published.COSTS.get(job.model), 2),
        ]
        for job, record in timings.items()
    ]
    headings = ["model", "parameters", "trainable", "precision", "ms per user"]
    headings += ["parameters (published)", "ms (published)"]
    machines = "; ".join(dict.fromkeys(record.notes["machine"] for record in timings.values()))
    note = (
        f"The median of {findings.scale.timing_rounds} calls for one user of 32 antennas, on "
        f"{machines}. The published times are from other hardware. The published sizes evidently "
        "leave out CPMamba's Mamba mixers and LLM4CP's GPT-2 layers."
    )
    return Table("table-5", "Table V. Size and latency", headings, rows, note)


def history_lengths(findings: Findings, models: list[str]) -> Table:
    lengths = sorted(findings.scale.timed_frames)
    rows: list[list[Cell]] = [
        [
            model,
            *(Estimate.of(findings.latency_ms(model, frames)) for frames in lengths),
            Estimate.of(findings.growth(model)),
        ]
        for model in models
    ]
    headings = ["model", *(f"{frames} frames" for frames in lengths), "power"]
    note = (
        f"Time grows with this power of the length, fitted on the {FITTED_LENGTHS} longest: "
        "1 is linear and 2 quadratic."
    )
    return Table("history-length", "Milliseconds per user", headings, rows, note)


def trainings(findings: Findings) -> Table:
    rows: list[list[Cell]] = [
        [
            *(job.model, job.task, str(job.seed)),
            int(run.arrays["step"][-1]),
            run.arrays["seconds"][-1] / 60,
            run.notes["recipe"]["learning_rate"],
            run.arrays["validation_db"].min(),
            findings.shortfalls[job] or "no",
        ]
        for job, run in findings.records("train").items()
    ]
    headings = ["model", "duplex", "seed", "steps", "minutes", "learning rate"]
    headings += ["best validation (dB)", "under-trained"]
    return Table("training", "Training runs", headings, rows, convergence.RULE)


def settings(findings: Findings) -> Table:
    scale = findings.scale
    seeds = sorted({job.seed or 0 for job in findings.records("train")})
    facts = {
        "scale": f"{scale.name}, with {scale.network} as CPMamba",
        "protocol": (
            "paper: noise on history and target, relative to each speed's whole set. Targets "
            f"stay at {SNR_DB:g} dB in the SNR sweeps, so a perfect forecast scores about "
            f"{NOISE_FLOOR:.4f}."
        ),
        "data": (
            f"Sionna's TR 38.901, where the paper used QuaDRiGa. {scale.training_users:,} users to "
            f"train on, {scale.validation_users:,} to validate on, all UMa NLOS, and "
            f"{scale.users_per_point:,} at each point of a test."
        ),
        "budget of each trained model": budget_text(scale.training_recipe().model_dump()),
        **{
            f"training of {job.model}, as shipped": record.notes["training"]
            for job, record in findings.records("score").items()
            if job.model in OURS
        },
        "seed of data, noise and intervals": str(findings.seed),
        "seeds of training": ", ".join(map(str, seeds)) or "none",
        "versions": versions_text(software_versions()),
        **({"begun with": versions_text(findings.earlier)} if findings.earlier else {}),
    }
    return Table("settings", "Settings", ["setting", "value"], list(facts.items()))


def _beside_published(
    findings: Findings,
    sweep: str,
    models: list[str],
    printed: Mapping[str, Sequence[float]],
    printed_metrics: Sequence[str],
) -> tuple[list[str], list[list[Cell]]]:
    printed = {**printed, findings.scale.network: printed[published.PROPOSED]}
    rows: list[list[Cell]] = [
        [
            findings.label(model, sweep),
            Estimate.of(findings.error(model, sweep)),
            *(float(findings.error(model, sweep, metric)[0]) for metric in ("rmse", "mae")),
            _against_cpmamba(findings, model, sweep),
            *_quoted(printed.get(model), len(printed_metrics)),
        ]
        for model in models
    ]
    headings = ["model", *map(str.upper, METRICS), _gap_heading(findings)]
    return [*headings, *(f"{metric.upper()} (published)" for metric in printed_metrics)], rows


def _quoted(values: Sequence[float] | None, columns: int) -> Sequence[Cell]:
    return [None] * columns if values is None else list(map(Quoted, values))


def _against_cpmamba(findings: Findings, model: str, sweep: str) -> Cell:
    if model == (cpmamba := findings.scale.network):
        return None
    return Estimate.of(findings.error_db(model, sweep) - findings.error_db(cpmamba, sweep))


def _gap_heading(findings: Findings) -> str:
    return f"mean NMSE, in dB above {findings.scale.network}"
