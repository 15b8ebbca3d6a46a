"""Other views of [batch, time, 2 * subcarrier], in which real and imaginary parts alternate."""

import torch
from torch import Tensor


def to_picture(sequences: Tensor) -> Tensor:
    """Return [batch, real or imaginary, time, subcarrier], which is channels-last in memory."""
    return sequences.unflatten(2, (-1, 2)).permute(0, 3, 1, 2)


def from_picture(picture: Tensor) -> Tensor:
    return picture.permute(0, 2, 3, 1).flatten(2)


def to_delays(sequences: Tensor) -> Tensor:
    """Replace subcarriers by delay taps of the same total power."""
    tones = torch.view_as_complex(sequences.unflatten(2, (-1, 2)).contiguous())
    return torch.view_as_real(torch.fft.ifft(tones, norm="ortho")).flatten(2)
