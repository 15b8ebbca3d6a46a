"""Checked batches of frames, held so that their arithmetic is right at any physical scale."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from cpmamba.conditioning.offsets import offsets_between, with_offsets
from cpmamba.missing import drop_blanks, find_observed
from cpmamba.noise import add_noise, generator_for


@dataclass(frozen=True)
class Frames:
    """CSI as `unit` [window, time, antenna, subcarrier] near 1, times float64 `scale` [window].

    Missing values are zero, and false in `observed`, which is `None` if there are none. They count
    as zeros in a frame's means, so divide those by `present`.
    """

    unit: Tensor
    scale: np.ndarray
    observed: Tensor | None

    @classmethod
    def checked(
        cls,
        values: np.ndarray,
        mask: np.ndarray | None,
        places: Sequence[tuple[int, int]],
        may_be_empty: bool = False,
    ) -> "Frames":
        """Take over `values`, and refuse bad ones. `places` are each window's sample and frame."""
        unit, scale, observed = torch.from_numpy(values), np.ones(len(values)), None
        for row, (window, (sample, first)) in enumerate(zip(unit.split(1), places, strict=True)):
            sounded = None if mask is None else torch.from_numpy(mask[row : row + 1])
            try:
                kept, seen, peak = find_observed(
                    window, sounded, (slice(sample, None), slice(first, None))
                )
            except ValueError:
                if not may_be_empty or (seen := drop_blanks(window, sounded)).any():
                    raise
                kept, peak = torch.zeros_like(window), torch.ones(())
            scale[row] = peak.item()
            torch.div(torch.view_as_real(kept), peak.view(()), out=torch.view_as_real(window))
            if seen is not None:
                observed = torch.ones_like(unit, dtype=torch.bool) if observed is None else observed
                observed[row] = seen[0]
        return cls(unit, scale, observed)

    @cached_property
    def present(self) -> np.ndarray:
        """The share of each frame that was observed, as [window, time]."""
        if self.observed is None:
            return np.ones(self.unit.shape[:2])
        return self.observed.numpy().mean((2, 3))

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
        return replace(self, unit=self._where_observed(noisy), scale=scale)

    def physical(self) -> np.ndarray:
        return self.unit.numpy() * self.scale.astype(np.float32)[:, None, None, None]

    @cached_property
    def power(self) -> np.ndarray:
        """Each frame's mean |CSI|^2, as [window, time]."""
        unit_power = 2 * torch.view_as_real(self.unit).square().mean((2, 3, 4))
        return unit_power.numpy() * self.scale[:, None] ** 2

    def mean_power(self) -> np.ndarray:
        """Return each window's mean |CSI|^2 over what was observed, or 0 if nothing was."""
        return ratio(self.power.sum(1), self.present.sum(1))

    def squared_power(self) -> np.ndarray:
        """Return each frame's mean |CSI|^4, as [window, time]."""
        unit_power = self.unit.real.square() + self.unit.imag.square()
        return unit_power.square_().mean((2, 3)).numpy() * self.scale[:, None] ** 4

    def comparable(self, forecast: np.ndarray) -> Tensor:
        """Return a forecast of these frames in their unit, as complex128 and with their gaps."""
        guess = torch.from_numpy(forecast.astype(np.complex128, order="C"))
        torch.view_as_real(guess).div_(torch.from_numpy(self.scale).view(-1, 1, 1, 1, 1))
        return self._where_observed(guess)

    def aligned(self, guess: Tensor) -> Tensor:
        """Give each frame of a `comparable` guess the phase and slope that fit these best."""
        size = guess.abs().amax((2, 3), keepdim=True)
        near_one = (guess / size.where(size > 0, 1)).to(torch.complex64)
        offsets = offsets_between(self.unit, near_one)
        offsets[..., 2] = 0
        return with_offsets(guess, offsets.double())

    def errors(self, guess: Tensor) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean squared and absolute error of each frame's real and imaginary parts."""
        scale = self.scale[:, None]
        error = torch.view_as_real(guess - self.unit).abs_()
        absolute = error.mean((2, 3, 4)).numpy() * scale
        return error.square_().mean((2, 3, 4)).numpy() * scale**2, absolute

    def _where_observed(self, values: Tensor) -> Tensor:
        return values if self.observed is None else values.mul_(self.observed)


def ratio(above: np.ndarray | float, below: np.ndarray) -> np.ndarray:
    """Divide, with 0 where there is nothing to divide by."""
    return above / np.where(below > 0, below, np.inf)
