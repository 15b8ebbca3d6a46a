"""The parts of a history that is sounded in turns, by frequency hopping or antenna switching.

Values that share their sounding times form a small channel of their own, with a longer interval.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

_MOST_PARTS = 64  # more come from a mask without a period
_MOST_FRAMES = 64  # so that a value's sounding times fit an int64
_FEWEST_SOUNDINGS = 3


class Part(NamedTuple):
    frames: slice  # evenly spaced, and ending in its last sounding
    antennas: Tensor
    band: slice
    members: Tensor  # [antenna, subcarrier] of the whole sample

    def of(self, values: Tensor) -> Tensor:
        """Cut it out of [time, antenna, subcarrier]."""
        return values[self.frames, self.antennas, self.band]


def parts_of(observed: Tensor) -> Iterator[Part]:
    """Yield each part of [time, antenna, subcarrier] that is sounded every second frame or less."""
    frames = torch.arange(len(observed), device=observed.device)[-_MOST_FRAMES:]
    bits = frames - frames[0]
    times = (observed[frames].long() << bits.view(-1, 1, 1)).sum(0)
    patterns = times.unique()
    for pattern in patterns if len(patterns) <= _MOST_PARTS else ():
        sounded = frames[(pattern >> bits) & 1 > 0]
        if len(sounded) >= _FEWEST_SOUNDINGS and (when := _even_cover(sounded)).step > 1:
            members = times == pattern
            antennas, band = (members.any(axis).nonzero()[:, 0] for axis in (1, 0))
            yield Part(when, antennas, _even_cover(band), members)


def _even_cover(positions: Tensor) -> slice:
    """Return the sparsest evenly spaced run that holds these rising positions."""
    step = math.gcd(*positions.diff().tolist()) or 1
    return slice(int(positions[0]), int(positions[-1]) + 1, step)
