"""Beams from CSI, and what they deliver over the true channel.

A channel is complex128 [user, step, subcarrier, user antenna, base station antenna], and a user
receives `channel @ beam`.
"""

import torch
from einops import rearrange
from torch import Tensor

_RIDGE = 1e-10  # on the Gram matrix of unit beams, so that users with one beam stay solvable
_LEAST_POWER = 1e-12  # of a layer, over the strongest's; a weaker one is rounding error


def unfold(csi: Tensor, user_antennas: int) -> Tensor:
    """Turn CSI [user, step, antenna, subcarrier] into a channel."""
    channel = rearrange(csi, "u t (rx tx) k -> u t k rx tx", rx=user_antennas)
    return channel.to(torch.complex128).contiguous()


def beams(channel: Tensor, subband: int = 1, layers: int = 1) -> Tensor:
    """Return the strongest eigenvectors of each sub-band's covariance at the base station.

    They are [user, step, sub-band, base station antenna, layer], and zero for an empty layer.
    """
    if spare := -channel.shape[2] % subband:
        channel = torch.nn.functional.pad(channel, (0, 0, 0, 0, 0, spare))
    rows = rearrange(channel, "u t (band k) rx tx -> u t band (k rx) tx", k=subband)
    if rows.shape[3] == 1:
        return _unit(rows.mH)
    few_rows = rows.shape[3] < rows.shape[4]  # then their Gram matrix is the smaller problem
    power, vectors = _strongest(rows @ rows.mH if few_rows else rows.mH @ rows, layers)
    holds_signal = power > _LEAST_POWER * power[..., :1]
    if not few_rows:
        return vectors * holds_signal[..., None, :]
    vectors = vectors * torch.where(holds_signal, power.rsqrt(), 0)[..., None, :]
    return (vectors.mH @ rows).mH


def sgcs(true_beams: Tensor, guessed_beams: Tensor) -> Tensor:
    """Return |w^H v|^2 as [user, step, layer], averaged over the sub-bands that hold a signal."""
    similarity = _power((true_beams.conj() * guessed_beams).sum(3))
    return similarity.sum(2) / _power(true_beams).sum((2, 3))


def single_user_rate(channel: Tensor, beam: Tensor) -> Tensor:
    """Return bit/s/Hz [user, step, subcarrier] of one layer, at unit noise and transmit power."""
    return torch.log2(1 + _power(channel @ beam).sum((3, 4)))


def zero_forcing_rate(channel: Tensor, beam: Tensor, users: int) -> Tensor:
    """Return bit/s/Hz [user, step, subcarrier], when each run of `users` shares the power.

    Each gets one layer whose precoder is orthogonal to the others' beams, and receives it by MMSE.
    """
    wanted = rearrange(beam, "(group u) t k tx 1 -> group t k tx u", u=users)
    gram = wanted.mH @ wanted + _RIDGE * torch.eye(users)
    precoder = _unit(torch.linalg.solve(gram, wanted, left=False)) / users**0.5
    stacked = rearrange(channel, "(group u) t k rx tx -> group t k (u rx) tx", u=users)
    received = rearrange(stacked @ precoder, "group t k (u rx) v -> group t k u rx v", u=users)
    leaked = received * (1 - torch.eye(users))[:, None]
    rate = _capacity(received) - _capacity(leaked)
    return rearrange(rate, "group t k u -> (group u) t k")


def _strongest(gram: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return the largest eigenvalues, falling, and their eigenvectors as columns."""
    if gram.shape[-1] != 2:
        power, vectors = torch.linalg.eigh(gram)
        return power[..., -count:].flip(-1), vectors[..., -count:].flip(-1)
    # Users of two antennas are common, and LAPACK is slow on such small matrices.
    first, last, cross = gram[..., 0, 0].real, gram[..., 1, 1].real, gram[..., 0, 1]
    mean, half, size = (first + last) / 2, (first - last) / 2, cross.abs()
    radius, angle = torch.hypot(half, size), torch.atan2(size, half) / 2
    cos, sin, phase = angle.cos(), angle.sin(), torch.where(size > 0, cross / size, 1)
    vectors = torch.stack([cos * phase, -sin * phase, sin, cos], -1).unflatten(-1, (2, 2))
    return torch.stack([mean + radius, mean - radius], -1)[..., :count], vectors[..., :count]


def _capacity(gains: Tensor) -> Tensor:
    """Return log2 det(I + G G^H)."""
    if gains.shape[-2] == 1:
        return torch.log2(1 + _power(gains).sum((-2, -1)))
    if gains.shape[-2] == 2:
        top, bottom = gains.unbind(-2)
        diagonal = (1 + _power(top).sum(-1)) * (1 + _power(bottom).sum(-1))
        return torch.log2(diagonal - _power((top * bottom.conj()).sum(-1)))
    return torch.linalg.det(torch.eye(gains.shape[-2]) + gains @ gains.mH).real.log2()


def _power(values: Tensor) -> Tensor:
    return values.real.square() + values.imag.square()


def _unit(columns: Tensor) -> Tensor:
    power = _power(columns).sum(-2, keepdim=True)
    return columns * torch.where(power > 0, power.rsqrt(), 0)
