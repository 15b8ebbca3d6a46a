"""Estimation noise, as training and scoring add it."""

import numpy as np
import torch
from torch import Tensor


def generator_for(*key: int) -> torch.Generator:
    """Return a generator whose numbers depend on these whole numbers alone."""
    return torch.Generator().manual_seed(int(np.random.SeedSequence(key).generate_state(1)[0]))


def sample_power(csi: Tensor) -> Tensor:
    """Return each sample's mean |CSI|^2, as [sample, 1, 1, 1]."""
    return 2 * torch.view_as_real(csi).square().mean((1, 2, 3, 4)).view(-1, 1, 1, 1)


def sample_nmse(forecast: Tensor, truth: Tensor) -> Tensor:
    """Return each sample's NMSE, as [sample]."""
    return (sample_power(forecast - truth) / sample_power(truth)).ravel()


def add_noise(
    csi: Tensor,
    snr_db: float | Tensor,
    generator: torch.Generator,
    power: float | Tensor | None = None,
) -> Tensor:
    """Add white complex Gaussian noise `snr_db` below `power` (default: each sample's own).

    A tensor `snr_db` or `power` is [sample, 1, 1, 1]. An infinite SNR adds nothing.
    """
    variance = (sample_power(csi) if power is None else power) * 10 ** (-snr_db / 10)
    noise = torch.randn(csi.shape, dtype=csi.dtype, generator=generator, device=generator.device)
    return csi + noise.to(csi.device) * variance**0.5
