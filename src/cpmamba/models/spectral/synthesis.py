"""From amplitudes on the grid to a forecast at any instants and in any band."""

from collections.abc import Callable

import torch
from einops import rearrange
from torch import Tensor

from cpmamba.models.spectral.subspace import Subspace
from cpmamba.request import Request

_PROBES = 6
_GRID_VALUES = 1 << 20  # handled at once


def synthesize(
    space: Subspace,
    history: Tensor,
    amplitudes_of: Callable[[Tensor], Tensor],
    requests: list[Request],
) -> list[Tensor]:
    """Return each request's forecast as [instant, beam, subcarrier], with unit noise.

    Inside the observed band, overlapping blocks are blended. Outside it, the nearest is continued.
    """
    delay, doppler, subcarriers = space.delay, space.doppler, history.shape[2]
    starts = space.block_starts(subcarriers)
    instants = sorted({instant for request in requests for instant in request.instants})
    in_time = doppler.tones(doppler.frequency.new_tensor(instants) + doppler.length - 1)
    in_time = torch.cat([in_time.real, in_time.imag]).T

    def positions(start: int, stop: int) -> Tensor:
        return torch.arange(start, stop, dtype=torch.float64, device=history.device)

    blend = (torch.pi * (positions(0, delay.length).float() + 0.5) / delay.length).sin().square()
    in_block = delay.tones(positions(0, delay.length)).T * blend
    inside = history.new_zeros(len(instants), len(space.snr), subcarriers)
    coverage = blend.new_zeros(subcarriers)
    edges = {}
    size = max(1, _GRID_VALUES // (2 * len(space.snr) * len(delay.width) * len(doppler.width)))
    for first in range(0, len(starts), size):
        chunk = starts[first : first + size]
        products = amplitudes_of(space.coordinates(history, chunk)) @ in_time
        (re_re, re_im), (im_re, im_im) = rearrange(
            products, "d (beam p) block (q instant) -> p q block instant beam d", p=2, q=2
        )
        taps = torch.complex(re_re - im_im, re_im + im_re)
        for start, block in zip(chunk, taps, strict=True):
            inside[..., start : start + delay.length] += block @ in_block
            coverage[start : start + delay.length] += blend
            if start in (0, starts[-1]):
                edges[start] = block
    inside = inside / coverage

    forecasts = []
    for request in requests:
        low, high = request.subcarrier_offset, request.subcarrier_offset + subcarriers
        parts = [inside[..., max(low, 0) : max(high, 0)]]
        if low < 0:
            parts.insert(0, edges[0] @ delay.tones(positions(low, min(high, 0))).T)
        if low > 0:
            above = positions(max(low, subcarriers), high) - starts[-1]
            parts.append(edges[starts[-1]] @ delay.tones(above).T)
        forecasts.append(torch.cat(parts, 2)[[instants.index(t) for t in request.instants]])
    return forecasts


def probe_positions(space: Subspace, subcarriers: int, offset: int) -> Tensor:
    """Return a few subcarriers spread over the predicted band, as positions in a block."""
    middles = torch.arange(_PROBES, dtype=torch.float64, device=space.snr.device) + 0.5
    target = offset + middles * subcarriers / _PROBES - 0.5
    inside = target.clamp(0, subcarriers - 1)
    return target - inside + inside * (space.delay.length - 1) / max(subcarriers - 1, 1)
