"""What both spectral models minimise."""

import torch
from torch import Tensor

_WORST_RATIO = 20.0  # past this, a real error over an expected one counts by its logarithm


def forecast_loss(csi: Tensor, expected: Tensor, future: Tensor, floor: float | Tensor) -> Tensor:
    """Return log(NMSE + floor), so that easy samples count too, plus the misfit of `expected`.

    `csi` and `future` are [..., instant, antenna, subcarrier], and `expected` is [..., instant].
    """
    error, power = (
        torch.view_as_real(part).square().sum((-3, -2, -1)) for part in (csi - future, future)
    )
    ratio = ((error / power).detach() + 1e-5) / (expected + 1e-5)
    capped = (
        ratio.clamp_max(_WORST_RATIO) + _WORST_RATIO * (ratio / _WORST_RATIO).clamp_min(1).log()
    )
    misfit = capped - ratio.log() - 1  # least where `expected` is the mean NMSE
    return (error.sum(-1) / power.sum(-1) + floor).log().mean() + 0.1 * misfit.mean()
