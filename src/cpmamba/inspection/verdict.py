"""How far ahead a channel can be predicted, from forecasts of frames that were held back."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from cpmamba import zoo
from cpmamba.conditioning.jumps import FEWEST_FRAMES
from cpmamba.conditioning.offsets import offsets_between, with_offsets
from cpmamba.inspection.spreads import NEAR_ALIASING, Measured
from cpmamba.inspection.window import Signal
from cpmamba.predictor import Predictor

Kind = Literal["predictable", "static", "too fast", "too noisy", "noise", "too short", "empty"]

_EXPECTED_FRAMES = 8  # ahead, where none can be held back
_NOISE_DOUBT = 0.05  # of the noise: a smaller error cannot be told from none
_STATIC_CHANGE = 0.02  # of the power, from a window's first frame to its last
_NO_SIGNAL = 1.0  # noise over signal, past which a forecast must explain something


@dataclass(frozen=True)
class Verdict:
    """`spectral` keeps the NMSE under `level_db` up to `frames` ahead, and `hold` up to its own."""

    kind: Kind
    level_db: float
    frames: int = 0
    seconds: float | None = None
    hold_frames: int | None = None
    history_frames: int = 0
    measured: bool = False  # if not, `nmse_db` is what `spectral` expects
    aligned: bool = False  # each forecast frame got the target's offsets, where these jump
    nmse_db: tuple[float, ...] = ()  # 1, 2, ... frames ahead; NaN where no frame was sounded
    hold_nmse_db: tuple[float, ...] = ()


def judge(
    signals: list[Signal], measured: list[Measured], interval_s: float | None, level_db: float
) -> Verdict:
    if not signals:
        return Verdict("empty", level_db)
    total, spectral = len(signals[0].values), zoo.load("spectral")
    held = max(total // 5, min(total - 16, total // 2)) if total > FEWEST_FRAMES else 0
    history = total - held
    shape = (1, history, *signals[0].window.raw.shape[1:])
    usable = [own for own in signals if own.kept[:history].flatten(1).any(1).sum() >= 2]
    if not usable or not spectral.accepts(shape, spectral.request()):
        return Verdict("too short", level_db)
    noise_ratio = float(np.median([own.noise_ratio for own in usable]))

    if scored := [own for own in usable if own.kept[history:].any()]:
        error, power, noise = np.sum([_score(spectral, own, history) for own in scored], 0)
        stale = np.sum([_score(zoo.load("hold"), own, history)[0] for own in scored], 0)
        nmse, hold = (_without_noise(own, power, noise) for own in (error, stale))
        explained = 1 - error[power > 0][0] / power[power > 0][0]
    else:
        history, hold = total, np.empty(0)
        forecasts = (_forecast(spectral, own, total, _EXPECTED_FRAMES) for own in usable)
        nmse = np.mean([expected.numpy() for _, expected in forecasts], 0)
        explained = (1 - nmse[0]) / (1 + noise_ratio)

    nmse_db, hold_db = (10 * np.log10(np.maximum(own, 1e-10)) for own in (nmse, hold))
    frames = _reach(nmse_db, level_db)
    motion = float(np.median([own.motion for own in measured]))
    # The change over a usual window, and as `hold` sees it, so that a few fast samples count too.
    ageing = hold[np.isfinite(hold)]
    change = max((math.tau * motion * (total - 1)) ** 2, ageing[-1] - ageing[0] if scored else 0)
    kind: Kind
    if noise_ratio > _NO_SIGNAL and explained < 0.03:
        kind, frames = "noise", 0
    elif change < max(_STATIC_CHANGE, 0.1 * min(noise_ratio, 1)):
        kind = "static"
    elif frames:
        kind = "predictable"
    else:
        kind = (
            "too noisy" if np.nanmin(nmse) < noise_ratio and motion < NEAR_ALIASING else "too fast"
        )
    return Verdict(
        kind=kind,
        level_db=level_db,
        frames=frames,
        seconds=interval_s and frames * interval_s,
        hold_frames=_reach(hold_db, level_db) if scored else None,
        history_frames=history,
        measured=bool(scored),
        aligned=any(own.window.jumps.any() for own in scored),
        nmse_db=tuple(nmse_db.tolist()),
        hold_nmse_db=tuple(hold_db.tolist()),
    )


def _forecast(
    predictor: Predictor, signal: Signal, history: int, horizon: int
) -> tuple[Tensor, Tensor]:
    """Forecast from the frames as they are stored, as a user would."""
    window = signal.window
    found = predictor.forecast(
        window.raw[None, :history],
        horizon,
        mask=window.observed[None, :history],
    )
    return found.csi[0][:, signal.antennas], found.expected_nmse[0]


def _score(predictor: Predictor, signal: Signal, history: int) -> np.ndarray:
    """Return the energy of the error, the target and its noise, as [3, step], at unit power."""
    kept, jumps = signal.kept[history:], signal.window.jumps > 0
    target = signal.window.raw[history:, signal.antennas] * kept
    forecast = _forecast(predictor, signal, history, len(target))[0] * kept
    count = kept.sum((1, 2)).double()
    # The noise goes with the gain, so each frame is brought to its conditioned level.
    power = signal.values[history:].abs().square().sum((1, 2)).double()
    gain = power / (target.abs().square().sum((1, 2)).double() + 1e-300)
    if jumps[:2].any():
        offsets = offsets_between(target, forecast)
        forecast = with_offsets(forecast, offsets * offsets.new_tensor([1, int(jumps[1]), 0]))
    if jumps[2]:
        fit = (target * forecast.conj()).real.sum((1, 2)).clamp_min(0)
        forecast = forecast * (fit / (forecast.abs().square().sum((1, 2)) + 1e-30))[:, None, None]
    error = (forecast - target).abs().square().sum((1, 2)) * (gain if jumps[2] else 1)
    # Each real number that alignment fits takes half a value's share of the error with it.
    fitted = (int(jumps[:2].any()) + int(jumps[1:].sum())) / 2
    error = error * count / (count - fitted).clamp_min(0.5)
    return torch.stack([error, power, signal.noise * count]).numpy() / signal.power


def _without_noise(error: np.ndarray, power: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Return the NMSE against the channel itself, from the error against noisy targets."""
    with np.errstate(invalid="ignore"):
        signal = np.maximum(power - noise, _NOISE_DOUBT * noise)
        return np.maximum(error - noise, _NOISE_DOUBT * noise) / signal


def _reach(nmse_db: Sequence[float] | np.ndarray, level_db: float) -> int:
    """Return the last step that is known to be under the level, with none over it before."""
    reach = 0
    for step, value in enumerate(nmse_db, 1):
        if value >= level_db:
            break
        reach = reach if math.isnan(value) else step
    return reach
