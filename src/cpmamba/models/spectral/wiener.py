"""The Wiener filter of a delay-Doppler spectrum, in a sample's subspace.

Each cell of the grid adds its tone a with a random amplitude of variance `power`, so coordinates
z have the covariance C = noise I + sum of power a a^T. A cell's best amplitude is power a^T C^-1 z.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from einops import rearrange
from torch import Tensor

from cpmamba.models.spectral.subspace import Subspace

_LOADING = 2e-5  # of the diagonal, which keeps the factorisation within single precision


class _Inverse(torch.autograd.Function):
    """Inverts positive definite matrices. Its gradient is two products, and no further solve."""

    @staticmethod
    def forward(ctx: Any, matrices: Tensor) -> Tensor:
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(matrices)).mT
        ctx.save_for_backward(inverse)
        return inverse

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        (inverse,) = ctx.saved_tensors
        return -(inverse @ grad @ inverse)


class Tones:
    """Products of each cell's tone with itself, which every filter of one sample shares."""

    def __init__(self, space: Subspace) -> None:
        self.space, self.groups = space, space.groups
        delay, doppler = space.delay.steering, space.doppler.steering
        self.delay = (delay[:, None] * delay).flatten(0, 1)
        self.doppler = (doppler[:, None] * doppler).flatten(0, 1)
        self.ranks = {"f": len(delay), "t": len(doppler)}
        self.beams = torch.tensor(self.groups, device=delay.device)  # in each group
        # [group, row]: 1 where the row belongs to the group.
        self.members = torch.eye(len(self.groups), device=delay.device).repeat_interleave(
            2 * self.beams, 1
        )

    def filter(self, power: Tensor, noise: Tensor) -> "Filter":
        """Return the filter for `power` [group, delay, Doppler] and `noise` [group]."""
        covariance = self.delay @ (power @ self.doppler.T)
        covariance = rearrange(covariance, "g (f F) (t T) -> g (f t) (F T)", **self.ranks)
        diagonal = _LOADING * covariance.detach().diagonal(0, 1, 2) + noise[:, None]
        inverse = _Inverse.apply(covariance + torch.diag_embed(diagonal))
        return Filter(self, power, diagonal, inverse)

    def energy(self, matched: Tensor) -> Tensor:
        """Average squares of [delay, row, block, Doppler] into [group, delay, Doppler]."""
        total = self.members @ matched.square().mean(2)
        return total.transpose(0, 1) / self.beams[:, None, None]


@dataclass(frozen=True)
class Filter:
    """Treats beams as independent, with one spectrum for each group of them."""

    tones: Tones
    power: Tensor  # [group, delay, Doppler]
    noise: Tensor  # [group, coordinate]
    inverse: Tensor  # [group, coordinate, coordinate]

    def solve(self, coordinates: Tensor) -> Tensor:
        """Return C^-1 z."""
        f, _, blocks, t = coordinates.shape
        rows = coordinates.permute(1, 2, 0, 3).reshape(-1, f * t)
        groups = rows.split([2 * beams * blocks for beams in self.tones.groups])
        solved = torch.cat([z @ inverse for z, inverse in zip(groups, self.inverse, strict=True)])
        return solved.view(-1, blocks, f, t).permute(2, 0, 1, 3)

    @cached_property
    def expected_energy(self) -> Tensor:
        """a^T C^-1 a: the mean of |a^T C^-1 z|^2 if the spectrum is right."""
        f = self.tones.ranks["f"]
        pairs = rearrange(self.inverse, "g (f t) (F T) -> g (f F) (t T)", f=f, F=f)
        return (self.tones.delay.T @ pairs @ self.tones.doppler).abs()

    def amplitudes(self, coordinates: Tensor, mixing: Tensor, iterations: int) -> Tensor:
        """Return each cell's best amplitude, as [delay, row, block, Doppler].

        `mixing` [delay, row, row] is how beams correlate at each delay. That couples them in one
        large system, which conjugate gradients solve with this filter as the preconditioner.
        """
        space, members = self.tones.space, self.tones.members
        deviation = (members.T @ self.power.sqrt().transpose(0, 1))[:, :, None]
        noise = rearrange(members.T @ self.noise, "row (f t) -> f row 1 t", **self.tones.ranks)

        def spread(weights: Tensor) -> Tensor:
            matched = space.to_grid(weights) * deviation
            return (mixing @ matched.flatten(2)).view_as(matched) * deviation

        def dot(left: Tensor, right: Tensor) -> Tensor:
            return (left * right).sum((0, 1, 3), keepdim=True) + 1e-12  # of each block

        residual, found = coordinates, coordinates.new_zeros(())
        direction = solved = self.solve(residual)
        size = dot(residual, solved)
        for _ in range(iterations):
            change = spread(direction)
            image = torch.addcmul(space.from_grid(change), noise, direction)
            step = size / dot(direction, image)
            found, residual = found.addcmul(step, change), residual - step * image
            solved = self.solve(residual)
            size, previous = dot(residual, solved), size
            direction = solved.addcmul(size / previous, direction)
        # This filter explains what is left, so stopping early costs little even without noise.
        return found.addcmul(space.to_grid(solved), deviation.square())

    def variances(self, in_time: Tensor, in_frequency: Tensor) -> tuple[Tensor, Tensor]:
        """Return the power of the channel, and of the forecast's error, over all beams.

        The arguments are tones [instant, Doppler] and [position, delay]. The error is
        [instant, position].
        """
        space = self.tones.space
        doppler = (in_time[:, None] * space.doppler.steering).flatten(0, 1)
        delay = (in_frequency[:, None] * space.delay.steering).flatten(0, 1)
        cross = rearrange(
            torch.view_as_real(delay @ (self.power.to(torch.complex64) @ doppler.T)),
            "g (position f) (instant t) part -> g (instant position part) (f t)",
            **self.tones.ranks,
        )
        explained = (cross @ self.inverse * cross).view(
            len(cross), len(in_time), len(in_frequency), -1
        )
        total = self.tones.beams.float() @ self.power.sum((1, 2))
        return total, total - (explained.sum(3) * self.tones.beams[:, None, None]).sum(0)
