"""Run predictors over a data set, batch by batch."""

import math
from collections.abc import Iterator, Sequence
from numbers import Real
from typing import Any

import numpy as np

from cpmamba import io
from cpmamba.channels.scenario import default_frames
from cpmamba.evaluation.contenders import Contender, gather_contenders
from cpmamba.evaluation.frames import Frames
from cpmamba.evaluation.link import PERFECT, STALE, Link, LinkMeter, serving_order, stale_forecast
from cpmamba.evaluation.protocols import PROTOCOLS, Batch, Levels, Protocol, mean_power
from cpmamba.evaluation.provenance import training_of
from cpmamba.evaluation.result import Result, Setup
from cpmamba.evaluation.scores import Bootstrap, Terms
from cpmamba.evaluation.speeds import SpeedGroups
from cpmamba.progress import progress_bar
from cpmamba.report.versions import software_versions
from cpmamba.settings import check_seed, unknown_name
from cpmamba.windows import Task, Windows

BATCH_VALUES = 1 << 20  # complex values read at once
MIN_SNR_DB = -100


def evaluate(
    predictors: Any,
    data: Any,
    *,
    snr_db: float | Sequence[float] = 18,
    protocol: str = "clean",
    frames: int | None = None,
    horizon: int = 4,
    subcarriers: tuple[int, int] | None = None,
    subcarrier_offset: int = 0,
    link: bool | Link = True,
    seed: int = 0,
    progress: bool = False,
) -> Result:
    """Score predictors on a data set, array, tensor or file. All of them see the same noise.

    A predictor is a name, a run folder, a `Predictor`, or a function from a NumPy history to its
    future; give one, a list, or a dict by name. `snr_db` is one level or several, and infinity
    is noise-free. `subcarriers` is the observed (start, stop), and the predicted band lies
    `subcarrier_offset` above it. `frames` is 16, or a 3GPP preset's own number of observations.
    `link` holds the settings of SGCS and spectral efficiency, or is false to leave them out.
    """
    if protocol not in PROTOCOLS:
        raise unknown_name("protocol", protocol, PROTOCOLS)
    seed = check_seed(seed)
    snrs_db = _parse_snrs(snr_db)
    data = io.read_or_wrap(data)
    task = Task(
        frames=default_frames(data.origin) if frames is None else frames,
        horizon=horizon,
        subcarriers=subcarriers,
        subcarrier_offset=subcarrier_offset,
    )
    windows = Windows(data, task)
    contenders = gather_contenders(predictors)
    for contender in contenders:
        contender.check(windows)
    names = [contender.name for contender in contenders]
    use = _parse_link(link, windows, names)

    speeds = SpeedGroups.of(data)
    group = speeds.group[windows.sample]
    rules = PROTOCOLS[protocol](group, _batches(windows))
    levels, errors, on_link = _measure(contenders, windows, rules, use, snrs_db, seed, progress)
    terms = {
        name: [_terms(rules, levels, snr, errors[index, snr]) for snr in range(len(snrs_db))]
        for index, name in enumerate(names)
    }
    setup = Setup(
        *(protocol, snrs_db, seed, task, data.shape, data.grid, dict(data.origin)),
        link=use,
        training={contender.name: training_of(contender.method) for contender in contenders},
        versions=software_versions(),
    )
    bootstrap = Bootstrap(data.tracks[windows.sample], group, seed)
    return Result(setup, speeds, terms, bootstrap, on_link)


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


def _batches(windows: Windows, link: Link | None = None) -> Iterator[Batch]:
    """Yield all windows in order or, for a link, in whole groups of users to serve."""
    task, order, users = windows.task, np.arange(len(windows)), 1
    if link:
        order, users = serving_order(windows.data.tracks[windows.sample]), link.users
    size = BATCH_VALUES // ((task.frames + task.horizon) * math.prod(windows.shape[2:]))
    size = users * max(1, size // users)
    for start in range(0, len(windows), size):
        chosen = order[start : start + size]
        history, target = windows.take(chosen)
        samples = windows.sample[chosen]
        yield (
            chosen,
            Frames.checked(history, samples, "history"),
            Frames.checked(target, samples, "target"),
        )


def _measure(
    contenders: list[Contender],
    windows: Windows,
    rules: Protocol,
    link: Link | None,
    snrs_db: tuple[float, ...],
    seed: int,
    progress: bool,
) -> tuple[Levels, np.ndarray, dict[str, np.ndarray]]:
    """Return levels, errors and, by name, link metrics [snr, metric, window, step].

    The errors are [contender, snr, (squared, absolute, expected), window, step].
    """
    steps = (len(windows), windows.task.horizon)
    levels = Levels(
        present=np.empty(steps, bool),
        target_power=np.empty(steps),
        clean_power=np.empty(len(windows)),
        noisy_moments=np.empty((len(windows), len(snrs_db), 3)),
    )
    errors = np.empty((len(contenders), len(snrs_db), 3, *steps))
    on_link = {}
    if link:
        for name in (*(contender.name for contender in contenders), PERFECT, STALE):
            on_link[name] = np.empty((len(snrs_db), len(link.headings), *steps))
    tracks, done, meter = windows.data.tracks[windows.sample], 0, None
    with progress_bar("evaluating", len(windows), progress) as show:
        for batch in _batches(windows, link):
            chosen, history, target = batch
            if link:
                meter = LinkMeter(link, target, tracks[chosen], windows.data.grid.user_antennas)
                on_link[PERFECT][:, :, chosen] = meter.measure(target.unit.numpy())
            history_reference, target_reference = rules.noise_references(batch)
            history_keys, target_keys = (
                [[seed, index, part] for index in chosen] for part in (1, 2)
            )
            target = target.with_noise(rules.target_snr_db, target_reference, target_keys)
            levels.present[chosen] = target.present
            levels.target_power[chosen] = target.power()
            levels.clean_power[chosen] = mean_power(history)
            for snr, snr_db in enumerate(snrs_db):
                noisy = history.with_noise(snr_db, history_reference, history_keys)
                moments = [noisy.present, noisy.power(), noisy.squared_power()]
                levels.noisy_moments[chosen, snr] = np.stack(moments, 2).sum(1)
                shown = noisy.physical()
                for contender, (squared, absolute, expected) in zip(
                    contenders, errors[:, snr], strict=True
                ):
                    forecast = contender.forecast(shown, windows, chosen)
                    squared[chosen], absolute[chosen] = target.errors(forecast.csi)
                    expected[chosen] = forecast.expected_nmse
                    if meter:
                        on_link[contender.name][snr][:, chosen] = meter.measure(forecast.csi)
                if meter:
                    on_link[STALE][snr][:, chosen] = meter.measure(stale_forecast(noisy, steps[1]))
            show(done := done + len(chosen))
    return levels, errors, on_link


def _terms(rules: Protocol, levels: Levels, snr: int, errors: np.ndarray) -> Terms:
    squared, absolute, expected = errors  # means over real numbers, two to a complex value
    weight, power = rules.nmse_terms(levels)
    unit = rules.unit_power(levels, snr)[:, None]
    return Terms(
        error=2 * squared * weight,
        power=power,
        squared=squared / unit,
        absolute=absolute / np.sqrt(unit),
        expected=expected * levels.present,
        frames=levels.present,
    )
