"""Least-squares linear prediction, as the Prony methods share it."""

import torch
from torch import Tensor

BLOCK = 48  # positions extrapolated by one matrix product
HEADROOM = 2.0  # a forecast may have this many times the strongest power seen


def window_gram(series: Tensor, width: int) -> Tensor:
    """Sum conj(x) x^T over all rows and all windows x of `width` positions, in double precision.

    `series` is [sample, channel, position, row], and the result is
    [sample, position in window, channel, position in window, channel]. No window is copied:
    each block equals the one diagonally before it, but for a term at either end of the series.
    """
    series = series.to(torch.complex128, memory_format=torch.contiguous_format)
    samples, channels, length, _ = series.shape
    windows = length - width + 1
    gram = series.new_empty(samples, width, channels, width, channels)
    first = series[:, :, :windows].flatten(2).conj().resolve_conj()
    for lag in range(width):
        gram[:, 0, :, lag] = first @ series[:, :, lag : lag + windows].flatten(2).mT
    gram[:, 1:, :, 0] = gram[:, 0, :, 1:].permute(0, 2, 3, 1).conj()

    entering = series[:, :, windows:].transpose(1, 2).flatten(1, 2)
    leaving = series[:, :, : width - 1].transpose(1, 2).flatten(1, 2)
    change = torch.cat([entering, -leaving], 2).conj() @ torch.cat([entering, leaving], 2).mT
    change = change.view(samples, width - 1, channels, width - 1, channels)
    for row in range(1, width):
        torch.add(gram[:, row - 1, :, :-1], change[:, row - 1], out=gram[:, row, :, 1:])
    return gram


def add_mirror_images(gram: Tensor) -> Tensor:
    """Count each window again, reversed and conjugated: a sum of paths obeys the same filter."""
    return gram + gram.flip(1, 2).conj()


def fit_filter(gram: Tensor, outputs: int, ridge: float) -> tuple[Tensor, Tensor]:
    """Fit the last `outputs` values of a window from the others, given [sample, value, value].

    Return the taps [sample, input, output] and the summed squared error [sample, output].
    `ridge` is relative to the mean of the diagonal.
    """
    normal, cross = gram[:, :-outputs, :-outputs].clone(), gram[:, :-outputs, -outputs:]
    energy = gram.diagonal(dim1=1, dim2=2).real
    normal.diagonal(dim1=1, dim2=2).add_(ridge * energy.mean(1, keepdim=True) + 1e-100)
    taps = torch.cholesky_solve(cross, torch.linalg.cholesky(normal))
    return taps, energy[:, -outputs:] - (cross.conj() * taps).real.sum(1)


def extrapolate(series: Tensor, taps: Tensor, start: int, stop: int) -> Tensor:
    """Continue [sample, position, row] with taps [sample, order, 1].

    Return positions `start` to `stop`, where 0 is the first after the series.
    """
    samples, order, _ = taps.shape
    # Each of the next positions as a combination of the last `order` known ones.
    weights = taps.new_zeros(samples, order + min(stop, BLOCK), order)
    weights[:, :order] = torch.eye(order, device=taps.device)
    for step in range(min(stop, BLOCK)):
        weights[:, order + step] = (taps.mT @ weights[:, step : step + order])[:, 0]
    weights = weights[:, order:].to(series.dtype)

    state, blocks = series[:, -order:], []
    for first in range(0, stop, BLOCK):
        block = weights @ state
        if first + BLOCK > start:
            blocks.append(block[:, max(0, start - first) : stop - first])
        if first + BLOCK < stop:
            state = torch.cat([state, block], 1)[:, -order:]
    return fade_divergence(torch.cat(blocks, 1), series)


def fade_divergence(future: Tensor, past: Tensor) -> Tensor:
    """Shrink each position of [sample, position, ...] the more, the further it outgrows `past`.

    Least squares does not promise a stable filter, and where a forecast grows, zero is better.
    """
    limit = HEADROOM * _energy(past).amax(1, keepdim=True)
    energy = _energy(future).nan_to_num(torch.inf, torch.inf)
    if not (energy > limit).any():
        return future
    gain = torch.where(energy > limit, limit / energy, 1)
    gain = gain.view(*gain.shape, *[1] * (future.ndim - 2))
    return torch.where(gain > 0, future * gain, 0)


def _energy(values: Tensor) -> Tensor:
    return torch.view_as_real(values.resolve_conj()).square().flatten(2).sum(2)
