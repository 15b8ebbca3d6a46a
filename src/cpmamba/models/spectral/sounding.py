"""Complete a history that is sounded in turns. The network interpolates each of its parts."""

import torch
from torch import Tensor

from cpmamba.missing import fill_missing
from cpmamba.models.spectral.network import FEWEST_VALUES, Spectral
from cpmamba.request import Request
from cpmamba.soundings import parts_of


def fill_soundings(network: Spectral, sample: Tensor, observed: Tensor, noise: float) -> Tensor:
    """Fill [time, antenna, subcarrier], which has zeros in its gaps."""
    frames = torch.arange(len(sample), device=sample.device)
    sample, filled = sample.clone(), observed.clone()
    for part in parts_of(observed):
        when, antennas, band, members = part
        if (known := part.of(observed & members)).numel() < FEWEST_VALUES:
            continue
        values = fill_missing(part.of(sample)[None], known[None])[0]
        request = Request(tuple(((frames - when.stop + 1) / when.step).tolist()))
        ((estimate, _),) = network.answer(network.estimate(values, noise), values, [request])
        gaps = (members & ~observed)[:, antennas, band]
        sample[:, antennas, band] = estimate.where(gaps, sample[:, antennas, band])
        filled[:, members] = True
    return fill_missing(sample[None], filled[None])[0]
