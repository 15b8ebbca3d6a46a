"""Turn a user's arguments into one evaluation."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from cpmamba import io, ranks
from cpmamba.channels.impairments import Impairments
from cpmamba.channels.scenario import default_frames
from cpmamba.evaluation import robustness as robust
from cpmamba.evaluation.batches import Batches
from cpmamba.evaluation.contenders import check_contenders, gather_contenders
from cpmamba.evaluation.handling import Handling
from cpmamba.evaluation.holdout import unseen_part
from cpmamba.evaluation.link import PERFECT, STALE, Link
from cpmamba.evaluation.protocols import PROTOCOLS
from cpmamba.evaluation.provenance import training_of
from cpmamba.evaluation.result import Result, Setup
from cpmamba.evaluation.scorer import Method, Scorer
from cpmamba.evaluation.scores import Bootstrap
from cpmamba.evaluation.speeds import SpeedGroups
from cpmamba.evaluation.survey import Survey
from cpmamba.report.versions import software_versions
from cpmamba.settings import check_seed, unknown_name
from cpmamba.timeline import fingerprint, on_even_clock
from cpmamba.torch_defaults import torch_defaults
from cpmamba.windows import Task, Windows

DEFAULT_SNR_DB = 18.0
MIN_SNR_DB = -100


def evaluate(
    predictors: Any,
    data: Any,
    *,
    snr_db: float | Sequence[float] | None = None,
    protocol: str = "clean",
    frames: int | None = None,
    horizon: int = 4,
    subcarriers: tuple[int, int] | None = None,
    subcarrier_offset: int = 0,
    link: bool | Link = True,
    condition: bool = True,
    align: bool | None = None,
    measured: bool | None = None,
    impairments: Impairments | Mapping[str, Any] | str = "",
    robustness: bool = False,
    seed: int = 0,
    progress: bool = False,
) -> Result:
    """Score predictors on a data set, array, tensor or file. All of them see the same noise.

    A predictor is a name, a run folder, a `Predictor`, or a function from a NumPy history to its
    future; give one, a list, or a dict by name. `snr_db` is one level or several: by default 18,
    or for measured data infinity, which adds no noise. `subcarriers` is the observed (start,
    stop), and the predicted band lies `subcarrier_offset` above it. `frames` is 16, or a 3GPP
    preset's own number of observations. `link` holds the settings of SGCS and spectral
    efficiency, or is false to leave them out.

    `condition` goes to the predictors. `align` fits each forecast frame's phase and slope before
    its errors are taken, and `measured` says that the data holds noise; by default the data
    decides both. `impairments` are put on the histories only, and `robustness` also tries each
    preset of them. Under `torchrun`, every rank makes the same call and gets the same result.
    """
    if protocol not in PROTOCOLS:
        raise unknown_name("protocol", protocol, PROTOCOLS)
    seed, faults = check_seed(seed), Impairments.parse(impairments)
    snrs_db = None if snr_db is None else _parse_snrs(snr_db)
    if align is None and faults.turns_phase:
        align = True
    with ranks.together(), torch_defaults():
        data = on_even_clock(io.read_or_wrap(data))
        task = Task(
            frames=default_frames(data.origin) if frames is None else frames,
            horizon=horizon,
            subcarriers=subcarriers,
            subcarrier_offset=subcarrier_offset,
        )
        contenders = gather_contenders(predictors)
        unseen, held_out = unseen_part(data, task, contenders)
        every_window = Windows(unseen, task)
        check_contenders(contenders.values(), every_window)
        faults.check(every_window.shape, data.grid)
        use = _parse_link(link, every_window, list(contenders))
        windows = every_window.without_pauses()
        survey = Survey.of(windows, align, measured)
    snrs_db = snrs_db or (math.inf if survey.measured else DEFAULT_SNR_DB,)
    method = Method(snrs_db, seed, use, condition, survey.jumps, survey.measured, faults)
    if ranks.size() > 1:
        job = {"data": fingerprint(data), "predictors": list(contenders), "protocol": protocol}
        settings = {key: repr(value) for key, value in (dict(task) | asdict(method)).items()}
        ranks.require_same("evaluation", {**job, **settings, "robustness": robustness})

    speeds = SpeedGroups.of(unseen)
    group = speeds.group[windows.sample]
    batches = Batches(windows, use.users if use else 1, survey.silent, _unscored(windows, method))
    with torch_defaults():
        scorer = Scorer(contenders, batches, PROTOCOLS[protocol](group, batches), method)
        scorer.run(progress)
    if not (scored := scorer.levels.present.sum(1) > 0).any():
        raise ValueError("nothing can be scored: every target is all zero, NaN or masked")
    bootstrap = Bootstrap(batches.tracks, group, seed, scored)
    handling = Handling(
        aligned=method.aligned,
        measured=method.measured,
        condition=condition,
        conditioning=scorer.conditioning.describe("window"),
        impairments=str(faults),
        held_out=held_out,
        silent_subcarriers=0 if survey.silent is None else int(survey.silent.any(0).sum()),
        windows_left_out=len(every_window) - int(scored.sum()),
        blocks=bootstrap.blocks,
    )
    setup = Setup(
        *(protocol, snrs_db, seed, task, data.shape, data.grid, dict(data.origin)),
        link=use,
        training={name: training_of(predictor) for name, predictor in contenders.items()},
        versions=software_versions(),
        handling=handling,
    )
    terms = {name: scorer.terms(name) for name in contenders}
    result = Result(setup, speeds, terms, bootstrap, scorer.on_link)
    if robustness:
        same = {"snr_db": snrs_db[0], "measured": method.measured, "seed": seed, **dict(task)}
        again = partial(evaluate, contenders, progress=progress, **same)
        result.robustness = robust.try_presets(again, data, windows.shape, seed)
    return result


def _unscored(windows: Windows, method: Method) -> np.ndarray | None:
    """Return the target's [antenna, subcarrier] that the impairments keep from every history."""
    live = method.impairments.live(windows.shape, method.seed)
    if windows.task.subcarrier_offset:
        live = np.broadcast_to(live.any(1, keepdims=True), live.shape)
    return None if live.all() else ~live


def _parse_link(link: Any, windows: Windows, names: list[str]) -> Link | None:
    if not isinstance(link, bool | Link):
        raise ValueError(f"link must be True, False or a Link, not {link!r}")
    if not link:
        return None
    if taken := {PERFECT, STALE}.intersection(names):
        raise ValueError(f"{min(taken)!r} names a reference on the link; rename that predictor")
    return (Link() if link is True else link).fitted(windows)


def _parse_snrs(snr_db: Any) -> tuple[float, ...]:
    levels = np.ravel(snr_db).tolist()
    if not levels or not all(isinstance(snr, Real) and float(snr) >= MIN_SNR_DB for snr in levels):
        raise ValueError(f"snr_db must be numbers from {MIN_SNR_DB} to infinity, not {levels}")
    return tuple(dict.fromkeys(map(float, levels)))
