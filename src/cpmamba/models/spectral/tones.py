"""Real tones, and the blocks of a wide band.

A tone exp(2 pi j f n), with n counted from the middle of a window, turns into the real vector
cos + sin under `real_map`. After that map every covariance is real, which makes solves
four times cheaper, and a complex window counts as two real snapshots.
"""

import torch
from torch import Tensor


def real_tones(length: int, frequency: Tensor) -> Tensor:
    """Return float64 [length, frequency], for frequencies in cycles per position."""
    angle = 2 * torch.pi * (torch.arange(length).double() - (length - 1) / 2)[:, None] * frequency
    return angle.cos() + angle.sin()


def even_frequencies(points: int) -> Tensor:
    """Return the centres of equal cells from -0.5 to 0.5, as float64."""
    return (torch.arange(points).double() + 0.5) / points - 0.5


def block_starts(subcarriers: int, length: int, most: int | None = None) -> list[int]:
    """Spread blocks evenly over the band, each overlapping the next by a quarter or more."""
    gaps = -(-(subcarriers - length) * 4 // (3 * length))
    gaps = gaps if most is None else min(gaps, most - 1)
    return [(subcarriers - length) * gap // max(gaps, 1) for gap in range(gaps + 1)]
