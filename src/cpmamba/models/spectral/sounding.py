"""Complete a history whose frames each sound a part of the band, or some of the antennas.

Values that share their sounding times form a small channel of their own, with a longer interval.
The network interpolates each such part, at half the error of filling value by value.
"""

import math

import torch
from torch import Tensor

from cpmamba.missing import fill_missing
from cpmamba.models.spectral.network import FEWEST_VALUES, Spectral
from cpmamba.request import Request

_MOST_PARTS = 64  # more come from a mask without a period
_FEWEST_SOUNDINGS = 3


def fill_soundings(network: Spectral, sample: Tensor, observed: Tensor, noise: float) -> Tensor:
    """Fill [time, antenna, subcarrier], which has at most 64 frames and zeros in its gaps."""
    frames = torch.arange(len(sample), device=sample.device)
    times = (observed.long() << frames.view(-1, 1, 1)).sum(0)  # one bit for each frame
    patterns, sample, observed = times.unique(), sample.clone(), observed.clone()
    for pattern in patterns if len(patterns) <= _MOST_PARTS else ():
        sounded = frames[(pattern >> frames) & 1 > 0]
        if len(sounded) < _FEWEST_SOUNDINGS or (when := _even_cover(sounded)).step == 1:
            continue
        members = times == pattern
        antennas = members.any(1).nonzero()[:, 0]
        band = _even_cover(members.any(0).nonzero()[:, 0])
        known = (observed & members)[when, antennas, band]
        if known.numel() < FEWEST_VALUES:
            continue
        part = fill_missing(sample[None, when, antennas, band], known[None])[0]
        request = Request(tuple(((frames - sounded[-1]) / when.step).tolist()))
        ((estimate, _),) = network.answer(network.estimate(part, noise), part, [request])
        gaps = (members & ~observed)[:, antennas, band]
        sample[:, antennas, band] = estimate.where(gaps, sample[:, antennas, band])
        observed[:, members] = True
    return fill_missing(sample[None], observed[None])[0]


def _even_cover(positions: Tensor) -> slice:
    """Return the sparsest evenly spaced run that holds these rising positions."""
    step = math.gcd(*positions.diff().tolist()) or 1
    return slice(int(positions[0]), int(positions[-1]) + 1, step)
