"""One axis of the spectrum, Doppler or delay: where its power lies, and a grid to match."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from cpmamba.algebra import real_map
from cpmamba.models.spectral.tones import even_frequencies, real_tones

_OVERSAMPLING = 8  # of the uniform grid that the marginal spectrum is found on
_ITERATIONS = 4
_WEAKEST = 0.15  # power of a direction that is kept, in units of the noise
_NEGLIGIBLE = 5e-7  # share of the power in a direction, however clean the input
_EVEN_SHARE = 0.08  # of the grid's points, spread evenly whatever the spectrum


@dataclass(frozen=True)
class AxisPlan:
    """How finely to treat an axis."""

    usual: int  # window length that is always affordable
    longest: int
    affordable_rank: int  # a longer window may have this many directions
    spare_rank: int  # directions kept beyond those that rise above the noise
    points: tuple[float, float]  # of the grid: so many, and so many more per direction
    points_multiple: int  # few distinct grid sizes keep the convolutions' plans cached
    circular: bool  # whether the grid may start anywhere, and not only at -0.5


@dataclass(frozen=True)
class Axis:
    """A window's few directions that hold signal, and grid points that crowd where power is."""

    reduce: Tensor  # complex [rank, length]: from a window to its coordinates
    steering: Tensor  # real [rank, point]: the coordinates of each point's tone
    strength: Tensor  # [rank]: each direction's power, where the window's mean is 1
    frequency: Tensor  # float64 [point], in cycles per frame or per subcarrier
    width: Tensor  # [point]: of its cell, in the same unit
    share: Tensor  # [point]: of the power; sums to 1

    @property
    def length(self) -> int:
        return self.reduce.shape[1]

    def tones(self, positions: Tensor) -> Tensor:
        """Return [position, point], for float64 positions counted from the window's start.

        A point stands for its whole cell, so its tone fades with the distance from the window.
        """
        cycles = (positions[:, None] - (self.length - 1) / 2) * self.frequency
        angle = (2 * torch.pi * cycles.frac()).float()
        spread = torch.pi * self.distance(positions)[:, None] * self.width
        fade = (spread.square() / -6).clamp_min(-30).exp()
        return torch.complex(angle.cos() * fade, angle.sin() * fade)

    def distance(self, positions: Tensor) -> Tensor:
        """Return how far each position lies outside the window."""
        return torch.maximum(-positions, positions - (self.length - 1)).clamp_min(0).float()


def fit_axis(values: Tensor, weight: Tensor, plan: AxisPlan) -> Axis:
    """Fit the last axis of `values`, [beam, other axis, position] with unit noise.

    The window ends at the last position, and is as long as the plan can afford.
    """
    total = values.shape[-1]
    length = total if total <= plan.usual * 4 // 3 else plan.usual
    axis = _fit_window(values[..., -length:], weight, plan)
    longer = min(total, plan.longest, length * plan.affordable_rank // len(axis.steering))
    return _fit_window(values[..., -longer:], weight, plan) if longer > 1.2 * length else axis


def _fit_window(values: Tensor, weight: Tensor, plan: AxisPlan) -> Axis:
    _, others, length = values.shape
    to_real, uniform = _constants(length)
    weight = weight / weight.sum()
    rows = (values * (weight / others).sqrt()[:, None, None]).flatten(0, 1).to(torch.complex128)
    covariance = (to_real @ (rows.T @ rows.conj()).cpu() @ to_real.mH).real
    spectrum = _marginal_spectrum(covariance, uniform)

    strength, basis = torch.linalg.eigh(uniform * spectrum @ uniform.T)
    strength, basis = strength.flip(0).clamp_min(0), basis.flip(1)
    excess = (basis * (covariance @ basis)).sum(0) - 1
    chance = 3 * float(weight.square().sum() / others) ** 0.5  # what noise alone could add
    strong = (excess > _WEAKEST + chance + _NEGLIGIBLE * covariance.trace()).nonzero()
    rank = min(length, (int(strong[-1]) + 1 if len(strong) else 1) + plan.spare_rank)

    points = plan.points_multiple * max(
        1, round((plan.points[0] + rank * plan.points[1]) / plan.points_multiple)
    )
    frequency, width, share = map(torch.from_numpy, _place_points(spectrum.numpy(), points, plan))
    basis, device = basis[:, :rank].T, values.device
    return Axis(
        reduce=(basis.to(torch.complex128) @ to_real).to(device, torch.complex64),
        steering=(basis @ real_tones(length, frequency)).to(device, torch.float32),
        strength=(strength[:rank] / strength.mean()).to(device, torch.float32),
        frequency=frequency.to(device),
        width=width.to(device, torch.float32),
        share=share.to(device, torch.float32),
    )


@lru_cache(maxsize=32)
def _constants(length: int) -> tuple[Tensor, Tensor]:
    """Return the map to real tones, and those tones on the uniform grid over -0.5 to 0.5."""
    return real_map(length), real_tones(length, even_frequencies(_OVERSAMPLING * length))


def _marginal_spectrum(covariance: Tensor, tones: Tensor) -> Tensor:
    """Climb the likelihood of a spectrum, given a sample covariance with unit noise."""
    length, points = tones.shape
    identity = torch.eye(length, dtype=tones.dtype)
    # Start from Capon's spectrum. Loading keeps it defined when snapshots are few.
    inverse = torch.linalg.inv(covariance + identity)
    spectrum = (tones * (inverse @ tones)).sum(0).reciprocal() * length / points
    for _ in range(_ITERATIONS):
        filters = torch.linalg.inv(torch.addmm(identity, tones * spectrum, tones.T)) @ tones
        seen, expected = (filters * (covariance @ filters)).sum(0), (filters * tones).sum(0)
        spectrum = spectrum * (seen / expected).clamp_min(1e-3)
    return spectrum


def _place_points(spectrum: np.ndarray, points: int, plan: AxisPlan) -> tuple[np.ndarray, ...]:
    """Return frequency, width and share of cells that hold equal parts of sqrt(log(1 + SNR))."""
    size = len(spectrum)
    snr = _smooth(spectrum * size, _OVERSAMPLING // 2)
    density = np.log1p(snr**2 / (1 + snr)) ** 0.5
    density = density + _EVEN_SHARE * density.mean() + 1e-9
    # Cutting the circle where it is emptiest makes the result independent of a timing offset.
    start = int(_smooth(density, size // 4).argmin()) if plan.circular else 0
    density, spectrum = np.roll(density, -start), np.roll(spectrum, -start)
    borders = (start + np.arange(size + 1)) / size - 0.5
    mass = np.concatenate([[0], density.cumsum()])
    marks = np.interp(np.linspace(0, mass[-1], 2 * points + 1), mass, borders)
    edges, centres = marks[::2], marks[1::2].copy()
    share = np.diff(np.interp(edges, borders, np.concatenate([[0], spectrum.cumsum()])))
    share = share + 1e-9 * share.sum()
    return centres, np.diff(edges), share / share.sum()


def _smooth(values: np.ndarray, reach: int) -> np.ndarray:
    kernel = np.hanning(2 * reach + 3)[1:-1]
    return np.convolve(np.pad(values, reach, "wrap"), kernel / kernel.sum(), "valid")
