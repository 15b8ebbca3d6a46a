"""Propagation paths, and the CSI that they give on any grid."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor


def phasor(cycles: Tensor) -> Tensor:
    """Return exp(2 pi j cycles) as complex64. Float64 input stays exact over many turns."""
    angle = (2 * torch.pi * cycles.frac()).float()
    return torch.complex(angle.cos(), angle.sin())


@dataclass(frozen=True)
class Paths:
    """Each path has one delay and a bundle of rays, each ray with its own Doppler shift."""

    gain: Tensor  # complex64 [sample, path, ray, antenna]
    doppler_hz: Tensor  # [sample, path, ray]
    delay_s: Tensor  # [sample, path]

    def __getitem__(self, samples: slice) -> "Paths":
        return Paths(self.gain[samples], self.doppler_hz[samples], self.delay_s[samples])

    def taps(self, times_s: Tensor) -> Tensor:
        """Return each path's gain at float64 `times_s`, as [sample, path, time, antenna]."""
        return phasor(self.doppler_hz[:, :, None] * times_s[:, None]) @ self.gain


def response(taps: Tensor, delay_s: Tensor, frequencies_hz: Tensor) -> Tensor:
    """Sum taps into CSI [sample, time, antenna, subcarrier], at float64 carrier offsets."""
    steering = phasor(-delay_s[..., None] * frequencies_hz)
    return (taps.flatten(2).mT @ steering).unflatten(1, taps.shape[2:])


@dataclass(frozen=True, eq=False)
class TapBand:
    """A band kept as taps, which are smaller than CSI, and summed when it is read."""

    taps: Tensor
    delay_s: Tensor
    frequencies_hz: Tensor
    dtype = np.dtype(np.complex64)

    @property
    def shape(self) -> tuple[int, ...]:
        samples, _, frames, antennas = self.taps.shape
        return samples, frames, antennas, len(self.frequencies_hz)

    def __getitem__(self, index: tuple[np.ndarray, slice], /) -> np.ndarray:
        samples, frames = index
        taps = self.taps[:, :, frames]
        csi = np.empty((len(samples), *taps.shape[2:], self.shape[3]), self.dtype)
        # One sample at a time stays in cache, and rounds the same whatever is read with it.
        for row, sample in enumerate(samples):
            one = slice(sample, sample + 1)
            csi[row] = response(taps[one], self.delay_s[one], self.frequencies_hz)[0].numpy()
        return csi
