"""The noise that data came with."""

import numpy as np
import torch
from torch import Tensor

from cpmamba.evaluation.frames import Frames
from cpmamba.models.spectral.beams import MIN_NOISE, observed_noise
from cpmamba.noise import add_noise, generator_for, sample_power

# Shares of the power. More noise leaves no channel to tell it from.
# On a thin grid, rich and aliased fading is white too.
_MOST, _MOST_ON_A_THIN_GRID, _THIN = 0.7, 0.25, 4
_SAME_IN_A_PART = (0.7, 1.4)
_SAME_WHEN_RAISED = 1.2


def target_noise(history: Frames, target: Frames, same_band: bool) -> np.ndarray:
    """Estimate the noise power of one value of each window's target."""
    noise = np.zeros(len(target.unit))
    for row in np.flatnonzero(target.present.any(1)):
        parts = [history, target] if same_band else [target]
        scale = max(part.scale[row] for part in parts)
        values = torch.cat([part.unit[row] * (part.scale[row] / scale) for part in parts])
        seen = [
            torch.ones_like(part.unit[row], dtype=torch.bool)
            if part.observed is None
            else part.observed[row]
            for part in parts
        ]
        noise[row] = observed_noise(values, torch.cat(seen)) * scale**2
    return noise.clip(0, target.mean_power())


def has_noise_floor(values: Tensor, observed: Tensor) -> bool:
    """Tell whether the weakest directions of [time, antenna, subcarrier] hold white noise.

    A clean channel on a small or aliased grid has weak directions too. But only a white floor is
    as high in a part of the grid as in the whole, and rises by just the noise that is added to it.
    """
    floor = observed_noise(values, observed)
    power = float(sample_power(values[None]) / observed.float().mean())
    part = tuple(slice(max(1, 3 * length // 4)) for length in values.shape)
    most = _MOST_ON_A_THIN_GRID if min(values.shape) < _THIN else _MOST
    if not (MIN_NOISE < floor / power < most and observed[part].any()):
        return False
    low, high = _SAME_IN_A_PART
    if not low * floor < observed_noise(values[part], observed[part]) < high * floor:
        return False
    raised = add_noise(values, 0, generator_for(0), 2 * floor) * observed
    return observed_noise(raised, observed) < _SAME_WHEN_RAISED * 3 * floor
