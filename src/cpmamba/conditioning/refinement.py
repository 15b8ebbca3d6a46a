"""Give back the channel's own turning and fading, which removing every step took with the jumps."""

import torch
from torch import Tensor

from cpmamba.conditioning.offsets import last_whole, positions
from cpmamba.missing import fill_missing

SPAN = 8  # consecutive frames whose covariance is taken to be constant in time
FEWEST_FRAMES = SPAN + 4
_STIFFNESS = (0.05, 0.05, 10.0)  # holds each kind near zero where the likelihood is flat


def refinements(history: Tensor, free: Tensor, whole: Tensor | None) -> Tensor:
    """Return offsets [sample, time, 3] that make a nearly aligned history more stationary.

    This is one Gauss-Newton step on the Gaussian likelihood. `free` [sample, 3] marks the kinds
    that may change, and `whole` [sample, time] the frames that were not dropped. The last whole
    frame's offsets are zero.
    """
    if whole is not None:
        free = free & (whole.sum(1, keepdim=True) >= FEWEST_FRAMES)
        history = fill_missing(history, (whole | ~free.any(1, keepdim=True))[:, :, None, None])
    _, frames, _, subcarriers = history.shape
    position = positions(history.real) / subcarriers * 12**0.5  # of unit variance
    rows = history.flatten(2)
    grams = torch.stack([(history * position**n).flatten(2) @ rows.mH for n in range(3)])
    grams = grams.to(torch.complex128)
    identity = torch.eye(frames, dtype=grams.dtype, device=grams.device)
    looks = identity.unfold(0, SPAN, 1)  # [look, time, position in the look]
    covariance = (looks.mT @ grams[0, :, None] @ looks).mean(1)
    covariance = (covariance + covariance.flip(1, 2).conj()) / 2
    covariance += 1e-4 * covariance[:, :1, :1] * identity[:SPAN, :SPAN]
    precision = (looks @ torch.linalg.inv(covariance)[:, None] @ looks.mT).sum(1)

    plain, tilted, bent = precision.mT * grams
    blocks = (
        (plain.real, tilted.real, -plain.imag),
        (tilted.real, bent.real, -tilted.imag),
        (plain.imag, tilted.imag, plain.real),
    )
    curvature = torch.cat([torch.cat(row, 2) for row in blocks], 1)
    share = looks.real.sum((0, 2)) / (len(looks) * SPAN)  # of the cost that each frame should bear
    excess = plain.real.sum(2) - share * plain.real.sum((1, 2))[:, None]
    downhill = torch.cat([plain.imag.sum(2), tilted.imag.sum(2), -excess], 1)
    free = free.repeat_interleave(frames, 1)
    stiffness = downhill.new_tensor(_STIFFNESS).repeat_interleave(frames).diag()
    change = torch.linalg.solve(
        curvature * free[:, None] * free[..., None] + stiffness, downhill * free
    )
    offsets = change.view(-1, 3, frames).mT * change.new_tensor([1, 12**0.5 / subcarriers, 1])
    return (offsets - last_whole(offsets, whole)).float()
