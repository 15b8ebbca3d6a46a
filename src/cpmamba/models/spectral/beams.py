"""Eigenbeams and the noise level, from a sample alone."""

import torch
from torch import Tensor

from cpmamba.missing import fill_missing

MIN_NOISE = 2e-5  # of the sample's power: cleaner input is treated as 47 dB
_FEW_VALUES = 256
_NOISE_PATCH = (16, 32, 48)  # frames, antennas and subcarriers: enough to find an empty range


def strongest_directions(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Return the falling eigenvalues and the eigenvectors of [antenna, snapshot]'s Gram matrix."""
    power, vectors = torch.linalg.eigh(_gram(rows))
    return power.flip(0), vectors.flip(1).to(torch.complex64)


def find_beams(history: Tensor, noise: float | None = None) -> tuple[Tensor, Tensor, float]:
    """Analyse one sample, [time, antenna, subcarrier].

    Return the directions that rise above the noise as [antenna, beam], their SNR, and the noise
    power per value, which is estimated unless it is given.
    """
    frames, antennas, subcarriers = history.shape
    snapshots = frames * subcarriers
    power, vectors = strongest_directions(history.transpose(0, 1).flatten(1))
    if noise is None:
        # Each axis bounds the noise from above, and one with room to spare gives it exactly.
        patch = history[_patch(history.shape)]
        views = [patch.flatten(1), patch.flatten(0, 1).T]
        if history.numel() <= _FEW_VALUES:  # no axis has snapshots to spare, but sliding tiles do
            tiles = history.unfold(0, min(6, -(-frames // 2)), 1)
            tiles = tiles.unfold(2, min(8, -(-subcarriers // 2)), 1)
            views.append(tiles.flatten(3).flatten(0, 2).T)
        noise = min(_noise_over_antennas(power.flip(0), snapshots), *map(_noise_along, views))
    noise = max(noise, MIN_NOISE * float(power.mean()) / snapshots)
    level = (power / (noise * snapshots)).float()
    largest_of_noise = (1 + (antennas / snapshots) ** 0.5) ** 2  # Marchenko and Pastur
    count = max(1, int((level > largest_of_noise + 1e-5 * level.sum()).sum()))
    return vectors[:, :count], (level[:count] - 1).clamp_min(0.01), noise


def observed_noise(history: Tensor, observed: Tensor) -> float:
    """Estimate the noise of one sample with gaps, from its observed values alone."""
    patch = _patch(history.shape)
    if observed[patch].any():
        history, observed = history[patch], observed[patch]
    patterns = len({frame.tobytes() for frame in observed.numpy(force=True)})
    if patterns > 1 and (history.numel() <= _FEW_VALUES or 2 * patterns > len(observed) + 2):
        # No whole block is left to analyse, so fill the gaps, and allow for their having no noise.
        filled = fill_missing(history[None], observed[None])[0]
        noise = find_beams(filled)[2]
        clean = noise < 2 * MIN_NOISE * float(filled.abs().square().mean())
        return 0.0 if clean else noise / float(observed.float().mean())
    bounds = []
    for axis in range(3):
        rows, seen = (part.movedim(axis, 0).flatten(1) for part in (history, observed))
        fullest = seen[:, seen.sum(0).argmax()]
        rows = rows[fullest][:, seen[fullest].all(0)]
        if axis == 1:
            bounds.append(_noise_over_antennas(torch.linalg.eigvalsh(_gram(rows)), rows.shape[1]))
        else:
            bounds.append(_noise_along(rows))
    return min(bounds)


def _patch(shape: tuple[int, ...]) -> tuple[slice, slice, slice]:
    """Pick the newest frames, antennas from all over the array, and the band's middle."""
    frames, antennas, subcarriers = _NOISE_PATCH
    first = max(0, (shape[2] - subcarriers) // 2)
    return (
        slice(-frames, None),
        slice(None, None, -(-shape[1] // antennas)),
        slice(first, first + subcarriers),
    )


def _noise_along(rows: Tensor) -> float:
    return _noise_floor(torch.linalg.eigvalsh(_gram(rows)), rows.shape[1])


def _noise_over_antennas(power: Tensor, snapshots: int) -> float:
    """Dead and duplicated antennas give eigenvalues of zero, which say nothing of the noise."""
    return _noise_floor(power[power >= 3e-7 * power[-1]], snapshots)


def _gram(rows: Tensor) -> Tensor:
    return (rows @ rows.mH).to(torch.complex128)


def _noise_floor(power: Tensor, snapshots: int) -> float:
    """Return the noise that would explain the weakest third of a Gram matrix's eigenvalues."""
    rank, longer = min(len(power), snapshots), max(len(power), snapshots)
    weakest = power[-rank:][: max(1, rank // 3)].mean() / longer
    spread = ((rank - 1) / longer) ** 0.5
    return float(weakest) / (1 - 1.1 * spread + 0.19 * spread**2)  # a fit to the same law
