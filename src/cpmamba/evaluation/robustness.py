"""Scores under each preset impairment."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from cpmamba.channels.impairments import PRESETS, Impairments
from cpmamba.csi import CSI
from cpmamba.evaluation.link import Link
from cpmamba.evaluation.scores import Estimate
from cpmamba.report import Cell, Table

if TYPE_CHECKING:
    from cpmamba.evaluation.result import Result

MOST_SAMPLES = 200
CLEAN, UNCONDITIONED = "clean", ", unconditioned"
METRICS = {"aligned_nmse": "Aligned NMSE", "sgcs_loss": "1 - SGCS per subcarrier"}


def try_presets(
    evaluate: Callable[..., "Result"], data: CSI, shape: tuple[int, ...], seed: int
) -> dict[str, "Result"]:
    """Return a result for each case that fits histories of this shape, all on the same noise."""
    some = data[np.sort(np.random.default_rng(seed).permutation(len(data))[:MOST_SAMPLES])]
    cases = {CLEAN: (Impairments(), True)}
    for name, preset in PRESETS.items():
        with suppress(ValueError):
            preset.check(shape, data.grid)
            cases[name] = preset, True
            if _is_conditioned(preset):
                cases[name + UNCONDITIONED] = preset, False
    link = Link(subband=1, layers=1, users=1)
    return {
        name: evaluate(some, impairments=preset, condition=condition, align=True, link=link)
        for name, (preset, condition) in cases.items()
    }


def draws(result: "Result", name: str, metric: str) -> np.ndarray:
    """Return one of `METRICS`, on the data and on its resamples."""
    if metric == "aligned_nmse":
        return result.draws(name, "nmse")
    return 1 - result.draws(name, "sgcs_1")


def tables(
    cases: Sequence[str],
    names: Sequence[str],
    draws_of: Callable[[str, str, str], np.ndarray],
    setting: str,
) -> list[Table]:
    """Return a table for each metric, given `draws_of(case, name, metric)`."""
    note = f"{setting}. Histories are impaired, and forecasts scored against the true future."
    if missing := [name for name in PRESETS if name not in cases]:
        note += f" Left out, as they need a larger or a known grid: {', '.join(missing)}."
    found = []
    for metric, heading in METRICS.items():
        rows: list[list[Cell]] = [
            [case, *(Estimate.of(draws_of(case, name, metric)) for name in names)] for case in cases
        ]
        stem, title = f"robustness-{metric.replace('_', '-')}", f"{heading}, under impairments"
        found.append(Table(stem, title, ["impairment", *names], rows, note))
    return found


def presets_table() -> Table:
    rows = [(name, str(preset).replace(",", ", ")) for name, preset in PRESETS.items()]
    return Table("impairments", "The impairments", ["preset", "fields"], rows)


def _is_conditioned(preset: Impairments) -> bool:
    """What is missing is left out with or without conditioning, and a steady turn is left in."""
    jitter = (preset.phase_jitter_deg, preset.timing_error_s, preset.gain_jitter_db)
    return preset.random_phase or any((*jitter, preset.gain_steps, preset.bursts))
