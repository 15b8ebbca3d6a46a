"""The small space that one sample's channel lives in. Nothing here is learned.

A wide band is cut into overlapping blocks. Paths are the same in all of them, so each block is
one more snapshot of the same spectrum. Coordinates are real, with unit noise, and have the axes
[delay rank, row, block, Doppler rank], where the rows are each beam's real and imaginary part.
"""

from dataclasses import dataclass
from itertools import pairwise

import torch
from einops import rearrange
from torch import Tensor

from cpmamba.models.spectral.axis import Axis, AxisPlan, fit_axis
from cpmamba.models.spectral.beams import find_beams, strongest_directions
from cpmamba.models.spectral.tones import block_starts

DOPPLER = AxisPlan(16, 64, 12, spare_rank=1, points=(10, 3.2), points_multiple=8, circular=False)
DELAY = AxisPlan(48, 192, 32, spare_rank=3, points=(32, 4), points_multiple=16, circular=True)
MAX_BLOCKS = 6  # that the spectrum is estimated from
_GROUP_STARTS = (0, 2, 5, 11)  # beams of like power share a spectrum
_SPARE_BEAMS = 4
_WEAK_BEAM_SNR = 5.0


@dataclass(frozen=True)
class Subspace:
    beams: Tensor  # [antenna, beam], orthonormal, strongest first
    snr: Tensor  # [beam]
    noise: float  # power per value of the history
    doppler: Axis
    delay: Axis

    @property
    def groups(self) -> list[int]:
        """How many beams, in turn, share each spectrum."""
        count = len(self.snr)
        edges = [start for start in _GROUP_STARTS if start < count] + [count]
        return [stop - start for start, stop in pairwise(edges)]

    def block_starts(self, subcarriers: int, most: int | None = None) -> list[int]:
        return block_starts(subcarriers, self.delay.length, most)

    def coordinates(self, history: Tensor, starts: list[int]) -> Tensor:
        """Map blocks of [time, antenna, subcarrier] into this space."""
        reduced = _reduce(history, starts, self.doppler, self.delay)
        beams = self.beams.mH / self.noise**0.5 @ reduced.flatten(1)
        parts = torch.view_as_real(beams.view(-1, *reduced.shape[1:]))
        return rearrange(parts, "beam t block f part -> f (beam part) block t").contiguous()

    def to_grid(self, coordinates: Tensor) -> Tensor:
        """Correlate with every cell's tone, giving [delay, row, block, Doppler]."""
        along_delay = self.delay.steering.T @ coordinates.flatten(1)
        return along_delay.unflatten(1, coordinates.shape[1:]) @ self.doppler.steering

    def from_grid(self, amplitudes: Tensor) -> Tensor:
        """Sum the cells' tones: the adjoint of `to_grid`."""
        along_time = amplitudes @ self.doppler.steering.T
        return (self.delay.steering @ along_time.flatten(1)).unflatten(1, along_time.shape[1:])


@torch.no_grad()
def find_subspace(history: Tensor, noise: float | None = None) -> Subspace:
    """Analyse one sample, [time, antenna, subcarrier], whose noise power may be known."""
    _, antennas, subcarriers = history.shape
    # Statistics settle long before a wide band ends, so take pieces spread over it.
    piece = min(subcarriers, DELAY.longest)
    starts = block_starts(subcarriers, piece, 3)
    pieces = [history[..., k : k + piece] for k in starts]
    beams, snr, noise = find_beams(torch.cat(pieces, -1), noise)
    values = beams.mH / noise**0.5 @ torch.stack(pieces)  # [piece, time, beam, subcarrier]
    weight = (snr / (1 + snr)).square()
    doppler = fit_axis(rearrange(values, "piece t beam k -> beam (piece k) t"), weight, DOPPLER)
    values = values[:, -doppler.length :]
    delay = fit_axis(rearrange(values, "piece t beam k -> beam (piece t) k"), weight, DELAY)

    # With most of the noise filtered out, weaker beams stand out than did at first.
    starts = block_starts(subcarriers, delay.length, MAX_BLOCKS)
    strength = doppler.strength[:, None, None] * delay.strength
    passed = _WEAK_BEAM_SNR * strength / (1 + _WEAK_BEAM_SNR * strength)
    reduced = _reduce(history, starts, doppler, delay) * (passed / noise / len(starts)).sqrt()
    power, beams = strongest_directions(reduced.flatten(1))
    count = min(antennas, len(snr) + _SPARE_BEAMS, reduced[0].numel())
    snr = (power[:count].float() - passed.sum()) / (passed * strength).sum()
    return Subspace(beams[:, :count], snr.clamp_min(0.003), noise, doppler, delay)


def _reduce(history: Tensor, starts: list[int], doppler: Axis, delay: Axis) -> Tensor:
    """Return complex [antenna, Doppler rank, block, delay rank]."""
    blocks = torch.stack([history[-doppler.length :, :, k : k + delay.length] for k in starts], 2)
    along_time = (doppler.reduce @ blocks.flatten(1)).unflatten(1, blocks.shape[1:])
    return (along_time @ delay.reduce.T).transpose(0, 1)
