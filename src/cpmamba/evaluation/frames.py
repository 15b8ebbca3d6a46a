"""Checked batches of frames, held so that their arithmetic is right at any physical scale."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from cpmamba.noise import add_noise, generator_for


@dataclass(frozen=True)
class Frames:
    """CSI as `unit` [window, time, antenna, subcarrier] near 1, times float64 `scale` [window].

    `present` [window, time] is false for dropped frames, which hold zeros.
    """

    unit: Tensor
    scale: np.ndarray
    present: np.ndarray

    @classmethod
    def checked(cls, values: np.ndarray, samples: np.ndarray, what: str) -> "Frames":
        """Take over `values`, which were cut from the user's `samples`, and refuse bad ones."""
        parts = torch.view_as_real(torch.from_numpy(values))
        peak = parts.abs().amax((2, 3, 4))
        if not peak.isfinite().all():
            dropped = np.isnan(values).all((2, 3))
            values[dropped], peak[torch.from_numpy(dropped)] = 0, 0
            if not (finite := peak.isfinite().all(1).numpy()).all():
                raise ValueError(
                    f"NaN or infinity in the {what} of sample {samples[finite.argmin()]}; "
                    "only a whole frame may be NaN"
                )
        scale = peak.amax(1)
        if not scale.all():
            raise ValueError(
                f"the {what} of sample {samples[scale.argmin()]} is all zero or NaN, "
                "so it cannot be scored"
            )
        unit = torch.view_as_complex(parts.div_(scale.view(-1, 1, 1, 1, 1)))
        return cls(unit, scale.double().numpy(), (peak > 0).numpy())

    def with_noise(self, snr_db: float, power: np.ndarray, keys: list[list[int]]) -> "Frames":
        """Add noise `snr_db` below each window's `power`, drawn from that window's key alone."""
        if snr_db == np.inf:
            return self
        # Noise that a whole set's power dictates may dwarf a weak window, so both are rescaled.
        scale = np.maximum(self.scale, np.sqrt(power))
        noisy = torch.empty_like(self.unit)
        for row, key in enumerate(keys):
            generator = generator_for(*key)
            window = self.unit[row] * (self.scale[row] / scale[row])
            noisy[row] = add_noise(window, snr_db, generator, power[row] / scale[row] ** 2)
        noisy[torch.from_numpy(~self.present)] = 0
        return replace(self, unit=noisy, scale=scale)

    def physical(self) -> np.ndarray:
        return self.unit.numpy() * self.scale.astype(np.float32)[:, None, None, None]

    def power(self) -> np.ndarray:
        """Return each frame's mean |CSI|^2, as [window, time]."""
        unit_power = 2 * torch.view_as_real(self.unit).square().mean((2, 3, 4))
        return unit_power.numpy() * self.scale[:, None] ** 2

    def squared_power(self) -> np.ndarray:
        """Return each frame's mean |CSI|^4, as [window, time]."""
        unit_power = self.unit.real.square() + self.unit.imag.square()
        return unit_power.square().mean((2, 3)).numpy() * self.scale[:, None] ** 4

    def errors(self, forecast: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean squared and absolute error of each frame's real and imaginary parts."""
        scale = self.scale[:, None]
        guess = torch.from_numpy(np.array(forecast, np.complex128, order="C"))
        error = torch.view_as_real(guess).div_(torch.from_numpy(scale).view(-1, 1, 1, 1, 1))
        error = error.sub_(torch.view_as_real(self.unit)).abs_()
        absolute = error.mean((2, 3, 4)).numpy() * scale
        squared = error.square_().mean((2, 3, 4)).numpy() * scale**2
        return squared * self.present, absolute * self.present
