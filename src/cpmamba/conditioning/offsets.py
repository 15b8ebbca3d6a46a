"""What a receiver adds to a whole frame: a phase, a timing offset and a gain.

Offsets are [..., 3]: the phase at the band's middle in radians, its slope in radians per
subcarrier, and the natural log of the gain. Everything here is real and traceable.
"""

from functools import lru_cache
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

KINDS = ("phase", "timing", "gain")
TINY = 1e-20  # beside values near 1. It is a lower bound, as the exporter drops so small a term
_BLOCK = 64  # subcarriers that are searched together
_OVERSAMPLING = 8  # of the slopes that are tried


class Planes(NamedTuple):
    """Complex values as two real tensors. The last axis is the subcarrier."""

    real: Tensor
    imag: Tensor

    @classmethod
    def of(cls, pairs: Tensor) -> "Planes":
        """Split real [..., 2]."""
        return cls(*(part.contiguous() for part in pairs.unbind(-1)))

    def pairs(self) -> Tensor:
        return torch.stack(self, -1)

    def frames(self, start: int | None, stop: int | None) -> "Planes":
        return Planes(self.real[:, start:stop], self.imag[:, start:stop])

    def times(self, real: Tensor, imag: Tensor) -> "Planes":
        return Planes(self.real * real - self.imag * imag, self.real * imag + self.imag * real)

    def turned(self, angle: Tensor) -> "Planes":
        return self.times(angle.cos(), angle.sin())

    def angle(self) -> Tensor:
        """Return the argument, by the half-angle formula, which is 0 at 0."""
        size = (self.real.square() + self.imag.square()).sqrt()
        right = self.real >= 0
        half = (self.imag / (size + self.real.abs()).clamp_min(TINY)).atan()
        return torch.where(right, 2 * half, wrap(torch.pi - 2 * half))


def wrap(angle: Tensor) -> Tensor:
    return angle - 2 * torch.pi * (angle / (2 * torch.pi)).round()


def correlate(later: Planes, earlier: Planes) -> Planes:
    """Sum later * conj(earlier) over the antennas of [..., antenna, subcarrier]."""
    return Planes(
        _over_antennas(later.real * earlier.real + later.imag * earlier.imag),
        _over_antennas(later.imag * earlier.real - later.real * earlier.imag),
    )


def power_of(frames: Planes) -> Tensor:
    """Sum |frames|^2 over the antennas of [..., antenna, subcarrier]."""
    return _over_antennas(frames.real * frames.real + frames.imag * frames.imag)


def fit_offsets(correlation: Planes, power: Tensor, earlier_power: Tensor) -> tuple[Tensor, Tensor]:
    """Return the offsets of a frame against an earlier one, and the share of it that they explain.

    The arguments are the two frames' `correlate`, and their total powers.
    """
    position = positions(correlation.real)
    slope = _search_slope(correlation)
    # One Newton step on |sum of correlation * exp(-j slope position)|^2.
    weights = torch.stack([torch.ones_like(position), position, position.square()], 1)
    turned = correlation.turned(-slope * position)
    (real, real_1, real_2), (imag, imag_1, imag_2) = (
        (part @ weights).split(1, -1) for part in turned
    )
    curvature = real * real_2 + imag * imag_2 - real_1.square() - imag_1.square()
    change = (imag_1 * real - real_1 * imag) / curvature.abs().clamp_min(TINY)
    limit = 2 * torch.pi / _OVERSAMPLING / len(position)
    change = change.clamp(-limit, limit)
    phase = Planes(real + change * imag_1, imag - change * real_1).angle()
    gain = (power.clamp_min(TINY) / earlier_power.clamp_min(TINY)).log() / 2
    shared = (real.square() + imag.square())[..., 0] / (power * earlier_power).clamp_min(TINY)
    return torch.cat([phase, slope + change, gain[..., None]], -1), shared


def add_offsets(frames: Planes, offsets: Tensor) -> Planes:
    """Apply offsets [..., 3] to frames [..., antenna, subcarrier]."""
    phase, slope, log_gain = offsets[..., None].split(1, -2)
    angle, gain = phase + slope * positions(frames.real), log_gain.exp()
    return frames.times(gain * angle.cos(), gain * angle.sin())


def offsets_between(frames: Tensor, reference: Tensor) -> Tensor:
    """Return the offsets that bring complex `reference` [..., antenna, subcarrier] to `frames`.

    Both must be near 1 in size. Phase and slope are the least-squares ones; the gain equals powers.
    """
    later, earlier = (Planes.of(torch.view_as_real(part)) for part in (frames, reference))
    powers = (power_of(part).sum(-1) for part in (later, earlier))
    return fit_offsets(correlate(later, earlier), *powers)[0]


def with_offsets(frames: Tensor, offsets: Tensor) -> Tensor:
    """`add_offsets` for complex frames."""
    planes = add_offsets(Planes(frames.real, frames.imag), offsets)
    return torch.complex(*planes)


def last_whole(offsets: Tensor, whole: Tensor | None) -> Tensor:
    """Pick from [sample, time, 3] the last frame that `whole` [sample, time] marks."""
    if whole is None:
        return offsets[:, -1:]
    frame = (whole * torch.arange(whole.shape[1], device=whole.device)).argmax(1)
    return offsets[torch.arange(len(frame)), frame][:, None]


def positions(like: Tensor) -> Tensor:
    """Number the last axis from its middle."""
    return _positions(int(like.shape[-1]), like.device)


def _search_slope(values: Planes) -> Tensor:
    """Return the strongest tone along the last axis, [..., 1] in radians per position.

    A wide band is searched block by block, and then again across the sums of half blocks.
    """
    total = int(values.real.shape[-1])
    width = min(total, _BLOCK)
    slopes, tones, preference = _slope_grid(width, values.real.device)
    spectrum = (torch.cat([_blocks(part, width) for part in values], -1) @ tones).square()
    real, imag = (spectrum[..., 0, :] if total == width else spectrum.sum(-2)).chunk(2, -1)
    slope = slopes[((real + imag) * preference).argmax(-1, keepdim=True)]
    if total == width:
        return slope
    turned = values.turned(-slope * positions(values.real))
    sums = Planes(*(_blocks(part, _BLOCK // 2).sum(-1) for part in turned))
    return slope + _search_slope(sums) / (_BLOCK // 2)


def _blocks(values: Tensor, width: int) -> Tensor:
    total = int(values.shape[-1])
    padded = F.pad(values, (0, -total % width)) if total % width else values
    return padded.reshape(-1, *map(int, values.shape[1:-1]), -(-total // width), width)


def _over_antennas(values: Tensor) -> Tensor:
    """ONNX Runtime sums far sooner as a product."""
    return (values.new_ones(1, int(values.shape[-2])) @ values)[..., 0, :]


@lru_cache(maxsize=32)
def _positions(length: int, device: torch.device) -> Tensor:
    return torch.arange(length, device=device) - (length - 1) / 2


@lru_cache(maxsize=32)
def _slope_grid(width: int, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """Return slopes, the real map onto their tones, and a slight preference for small ones."""
    slopes = 2 * torch.pi * torch.fft.fftfreq(_OVERSAMPLING * width, device=device)
    angle = torch.arange(width, device=device)[:, None] * slopes
    cos, sin = angle.cos(), angle.sin()
    tones = torch.cat([torch.cat([cos, -sin], 1), torch.cat([sin, cos], 1)])
    return slopes, tones, 1 - 0.002 * slopes.abs()  # a comb cannot tell a slope from its aliases
