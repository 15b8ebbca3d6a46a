"""Find what a history did not observe, and fill it in."""

from typing import Any

import numpy as np
import torch
from einops import rearrange
from torch import Tensor
from torch.nn.functional import pad

from cpmamba.csi import broadcast_mask
from cpmamba.spectrum import fit_spectrum

WINDOW = 48  # frames or subcarriers conditioned together; a pattern of them fits an int64
FITTED_PATTERNS = 24  # the commonest patterns of gaps, from which a spectrum is estimated
DELAY_GROUPS = 48  # at most, each with a Doppler spectrum of its own
ROWS_PER_GROUP = 32
FILTER_VALUES = 1 << 19  # bounds the filters held at once
# A comb cannot tell a frequency from its aliases. These are the centres of the range that is
# assumed, as a share of its width: Doppler shifts lie around zero, and delays mostly after it.
DOPPLER_CENTRE = 0.0
DELAY_CENTRE = -0.3


def as_tensor(csi: Tensor | np.ndarray) -> Tensor:
    """Return a user's values as a plain complex64 tensor."""
    if isinstance(csi, Tensor):
        return csi.detach().to(torch.complex64).resolve_conj()
    # A fresh copy has the plain strides and the write access that torch asks for.
    return torch.from_numpy(np.array(csi, np.complex64, order="C"))


def as_mask(mask: Any, shape: tuple[int, ...]) -> Tensor:
    """Return a user's mask as booleans of this shape."""
    mask = broadcast_mask(mask, shape)
    # Only what the mask stores is copied, not its repeats.
    stored = mask[tuple(slice(None if stride else 1) for stride in mask.strides)]
    return torch.from_numpy(stored.copy()).expand(shape)


def drop_blanks(csi: Tensor, mask: Tensor | None) -> Tensor:
    """Return the mask of frames [..., antenna, subcarrier], made false where they are blank.

    That is a frame of NaN alone, and in any frame an antenna or a subcarrier of zeros alone.
    """
    observed = torch.ones_like(csi, dtype=torch.bool) if mask is None else mask
    observed = observed & (observed & ~csi.isnan()).flatten(-2).any(-1)[..., None, None]
    live = observed & (csi != 0)
    return observed & live.any(-1, keepdim=True) & live.any(-2, keepdim=True)


def null_lines(live: Tensor, sounded: Tensor) -> Tensor:
    """Mark the lines of [sample, antenna, subcarrier] that were sounded, and are nowhere live."""
    dead, null = (sounded.any(axis, True) & ~live.any(axis, True) for axis in (2, 1))
    return dead | null


def find_observed(
    history: Tensor, mask: Tensor | None, origin: tuple[slice, slice]
) -> tuple[Tensor, Tensor | None, Tensor]:
    """Return the history with zeros where it is missing, what was observed, and its peak.

    What was observed is `None` when everything was. The peak is each sample's largest real or
    imaginary part, as [sample, 1, 1, 1]. `origin` holds the samples and frames that `history`
    was cut from, so that an error names the user's own indices.
    """
    sizes = torch.view_as_real(history).abs().flatten(1)
    peak = sizes.amax(1)
    if mask is None and sizes.amin().item() > 0 and peak.amax().item() < np.inf:
        return history, None, peak.view(-1, 1, 1, 1)

    observed = drop_blanks(history, mask)
    history = torch.where(observed, history, 0)
    peak = torch.view_as_real(history).abs().flatten(1).amax(1)
    if not peak.isfinite().all():
        sample, frame, antenna, subcarrier = (~history.isfinite()).nonzero()[0].tolist()
        raise ValueError(
            f"NaN or infinity in sample {sample + origin[0].start}, frame "
            f"{frame + origin[1].start}, antenna {antenna}, subcarrier {subcarrier}; "
            "only a whole frame may be NaN, unless mask marks the value as missing"
        )
    if len(empty := (peak == 0).nonzero()):
        raise ValueError(
            f"sample {int(empty[0]) + origin[0].start} has no observed frame: "
            f"its last {history.shape[1]} are all zero, NaN or masked"
        )
    return history, None if observed.all() else observed, peak.view(-1, 1, 1, 1)


def fill_missing(history: Tensor, observed: Tensor) -> Tensor:
    """Replace each missing value by its Gaussian mean, given the rest of its own sample.

    Both are [sample, time, antenna, subcarrier]. An antenna that was never observed stays zero,
    as nothing says how it relates to the others.
    """
    filled = torch.where(observed, history, 0)
    for sample, known in zip(filled, observed.expand_as(history), strict=True):
        dropped = ~known.flatten(1).any(1)
        if dropped.all():
            continue
        if not known[~dropped].all():
            sample.copy_(_fill_partial_frames(sample, known, dropped))
        if dropped.any():
            sample[dropped] = _estimate_frames(sample, dropped)[dropped]
    return filled


def _fill_partial_frames(sample: Tensor, known: Tensor, dropped: Tensor) -> Tensor:
    """Fill [time, antenna, subcarrier] along time where that is possible, else along frequency."""
    wanted = ~dropped.view(-1, 1, 1)
    for fewest in (2, 1):
        for axis, centre in ((0, DOPPLER_CENTRE), (2, DELAY_CENTRE)):
            usable = known.sum(axis, keepdim=True) >= fewest
            if not (wanted & ~known & usable).any():
                continue
            lines = sample.movedim(axis, 2)
            estimate, reached = _interpolate(
                lines.flatten(0, 1)[None], (known & usable).movedim(axis, 2).flatten(0, 1), centre
            )
            new = wanted & ~known & reached.reshape(lines.shape).movedim(2, axis)
            sample = torch.where(new, estimate.reshape(lines.shape).movedim(2, axis), sample)
            known = known | new
    return sample


def _estimate_frames(sample: Tensor, dropped: Tensor) -> Tensor:
    """Estimate whole frames delay by delay, since each delay has few Doppler shifts."""
    _, antennas, subcarriers = sample.shape
    bins = max(-(-ROWS_PER_GROUP // antennas), -(-subcarriers // DELAY_GROUPS))
    bins = min(bins, subcarriers)
    delays = torch.fft.ifft(pad(sample, (0, -subcarriers % bins)))
    groups = rearrange(delays, "t a (g d) -> g (a d) t", d=bins)
    estimate, _ = _interpolate(groups, ~dropped.expand(groups.shape[1:]), DOPPLER_CENTRE)
    return torch.fft.fft(rearrange(estimate, "g (a d) t -> t a (g d)", d=bins))[..., :subcarriers]


def _interpolate(lines: Tensor, known: Tensor, centre: float) -> tuple[Tensor, Tensor]:
    """Estimate [group, row, position] from the values that `known` [row, position] marks.

    The rows of a group share a spectrum. Also return which positions had a known value in reach.
    """
    groups, rows, length = lines.shape
    width = min(WINDOW, length)
    starts = [*range(0, length - width, WINDOW // 2), length - width]
    offsets = torch.arange(width, device=lines.device)
    position = (offsets.new_tensor(starts)[:, None] + offsets).flatten()
    windows = lines[..., position].view(groups, -1, width)
    seen = known[:, position].view(-1, width)

    # Overlapping windows are blended, and each counts most at its middle.
    weight = torch.minimum(offsets + 1, width - offsets) ** 2 * seen.any(1, keepdim=True).float()
    windows = _condition(windows, seen, centre).mul_(weight)
    total = weight.new_zeros(rows, length).index_add_(1, position, weight.view(rows, -1))
    blended = torch.zeros_like(lines).index_add_(2, position, windows.view(groups, rows, -1))
    return blended.div_(total.clamp(min=1)), total > 0


def _condition(windows: Tensor, seen: Tensor, centre: float) -> Tensor:
    """Fit each group's spectrum to [group, row, position], and return the conditional mean."""
    groups, _, width = windows.shape
    bits = 1 << torch.arange(width, device=seen.device)
    codes, pattern_of, counts = (seen * bits).sum(1).unique(return_inverse=True, return_counts=True)
    patterns = (codes[:, None] & bits) > 0

    fitted = (counts * patterns.sum(1) ** 2).argsort(descending=True, stable=True)[:FITTED_PATTERNS]
    members = (windows[:, pattern_of == index].to(torch.complex128) for index in fitted)
    scatter = torch.stack([rows.mT @ rows.conj() for rows in members], 1)
    spectrum = fit_spectrum(scatter, counts[fitted], patterns[fitted], centre)

    mean = torch.empty_like(windows)
    for rows in pattern_of.argsort().split(max(1, FILTER_VALUES // (groups * width**2))):
        present, index = pattern_of[rows].unique_consecutive(return_inverse=True)
        smoothers = spectrum.smoothers(patterns[present]).to(windows.dtype)
        if len(present) == 1:
            mean[:, rows] = windows[:, rows] @ smoothers[:, 0].mT
        else:
            mean[:, rows] = (smoothers[:, index] * windows[:, rows, None]).sum(3)
    return mean
