"""The floor of a spectrum, as a share of its power. Everything here is real and traceable.

It is the harmonic mean of the eigenvalues of a few neighbours' covariance. That covariance is
averaged forwards and backwards, and so is real in the basis of real tones.
"""

import itertools
from functools import lru_cache

import torch
from torch import Tensor

from cpmamba.algebra import eliminate, real_map
from cpmamba.conditioning.offsets import TINY, Planes

SPAN = 4  # neighbours in one look
_LOWEST = 1e-3


def in_time(lagged: Planes, looks: Tensor) -> Tensor:
    """Return the Doppler spectrum's floor [sample, way], from the `looks` [sample, look] marked 1.

    `lagged` [sample, way, (lag, time)] holds each frame's correlation with those `SPAN` back.
    """
    _, ways, pairs = lagged.real.shape
    weights = looks @ _covariance_map(int(looks.shape[1]), looks.device)
    covariance = torch.cat(lagged, 2) @ weights.view(-1, 2 * int(pairs), SPAN * SPAN)
    return _floor(covariance.view(-1, int(ways), SPAN, SPAN))


def in_frequency(frame: Planes) -> Tensor:
    """Return the delay spectrum's floor [sample, 1] of [sample, antenna, subcarrier]."""
    looks = int(frame.real.shape[2]) - SPAN + 1
    shifted = [part[..., at : at + looks].flatten(1) for part in frame for at in range(SPAN)]
    real = (_to_real(frame.real.device) @ torch.stack(shifted, 1)).flatten(1)
    real = real.view(-1, 1, SPAN, 2 * looks * int(frame.real.shape[1]))
    return _floor(real @ real.transpose(2, 3))


def _floor(covariance: Tensor) -> Tensor:
    identity = torch.eye(SPAN, device=covariance.device)
    power = (covariance * identity).sum((2, 3), keepdim=True) / SPAN
    matrix = covariance / power.clamp_min(TINY) + _LOWEST * identity
    system = torch.cat([matrix, identity + 0 * matrix], 3)
    inverse = eliminate(system.permute(0, 3, 2, 1), SPAN, 2 * SPAN)
    return SPAN / (inverse * identity[..., None]).sum((1, 2))


@lru_cache(maxsize=4)
def _to_real(device: torch.device) -> Tensor:
    """Return `real_map` as real [(position, part), (part, position)]."""
    real, imag = torch.view_as_real(real_map(SPAN)).float().unbind(2)
    rows = [torch.cat([real, -imag], 1), torch.cat([imag, real], 1)]
    return torch.stack(rows, 1).flatten(0, 1).to(device)


@lru_cache(maxsize=32)
def _covariance_map(looks: int, device: torch.device) -> Tensor:
    """Return [look, (part, lag and time, row, column)]: each look's share of the covariance."""
    frames = looks + SPAN - 1
    to_real = real_map(SPAN).to(torch.complex64)
    starts = [0, *itertools.accumulate(frames - lag for lag in range(SPAN))]
    weights = torch.zeros(looks, 2, starts[-1], SPAN, SPAN)
    look = torch.arange(looks)
    for earlier, later in itertools.combinations_with_replacement(range(SPAN), 2):
        for part, unit in enumerate((1, 1j)):
            term = unit * to_real[:, later, None] * to_real[:, earlier].conj()
            term = term if later == earlier else term + term.mH
            weights[look, part, starts[later - earlier] + earlier + look] = term.real
    return weights.flatten(1).to(device)
