"""How beams correlate at each delay: a cluster leaves the array in only a few directions."""

import torch
from torch import Tensor, nn

from cpmamba.models.spectral.stage import from_patches, zero_linear
from cpmamba.models.spectral.wiener import Filter


class Mixing(nn.Module):
    """Pools the beams' outer products near each delay. It learns how widely and how firmly."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.controls = zero_linear(channels, 4 * 4)

    def forward(self, wiener: Filter, matched: Tensor, hidden: Tensor) -> Tensor:
        """Return real [delay, row, row], given `matched` = a^T C^-1 z on the grid."""
        tones, delay = wiener.tones, wiener.tones.space.delay
        controls = 4 * torch.tanh(from_patches(self.controls(hidden))[0] / 4)
        weighted = wiener.power * controls[0].exp()
        reach, trust, evenness = controls[1:].mean(2)[..., None]

        rows = matched * (tones.members.T @ weighted.sqrt().transpose(0, 1))[:, :, None]
        outer = rows.flatten(2) @ rows.flatten(2).mT / matched.shape[2]
        expected = (weighted * wiener.expected_energy).sum(2).T @ tones.members
        apart = (delay.frequency[:, None] - delay.frequency).float() * delay.length
        nearness = (-2.5 * (apart * reach.exp()).square()).clamp_min(-30).exp()
        outer = (nearness @ outer.flatten(1)).view_as(outer)
        # A quarter turn of every beam is as likely, which makes the matrix act as a complex one.
        sign = torch.tensor([1.0, -1.0], device=outer.device).repeat(outer.shape[1] // 2)
        turned = outer.unflatten(2, (-1, 2)).unflatten(1, (-1, 2)).flip(2, 4).view_as(outer)
        outer = outer + turned * (sign[:, None] * sign)

        seen = outer.diagonal(0, 1, 2)
        scale = (torch.lerp(nearness @ expected, seen, (evenness - 1.5).sigmoid()) + 1e-9).rsqrt()
        trust = 0.9 * (trust + 1).sigmoid()
        scale = scale * trust.sqrt()
        return outer * (scale[:, :, None] * scale[:, None]) + torch.diag_embed(
            (1 - trust).expand_as(seen)
        )
