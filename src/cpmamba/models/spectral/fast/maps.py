"""The parts of `spectral-fast` that have no weights.

`rows` are a history whose blocks of subcarriers are in the basis of real tones, with the axes
[sample, time, part, line, position]. A line is one antenna in one block.
"""

import torch
from torch import Tensor

from cpmamba.algebra import square_repeatedly
from cpmamba.models.spectral.fast.plan import Plan

GROUPS = 2  # strong and weak beams
TINY = 1e-20  # beside values that were scaled to about 1
_SQUARINGS = (8, 5)  # to the strong beams' projector, and on to that of all beams


def peak_of(csi: Tensor) -> Tensor:
    """Return the largest part in each sample of [sample, time, antenna, subcarrier, 2]."""
    return csi.flatten(1).abs().amax(1).clamp_min(1e-36).view(-1, 1, 1, 1, 1)


def to_rows(history: Tensor, plan: Plan, frames: int) -> Tensor:
    """Map real [sample, time, antenna, subcarrier, 2] to rows."""
    blocks = history if plan.blocks == 1 else history.index_select(3, plan.cut)
    return blocks.reshape(-1, frames, 1, plan.lines, 2 * plan.width) @ plan.to_real


def sample_blocks(rows: Tensor, plan: Plan) -> Tensor:
    """Return the rows that `plan.sampled` designs the filter from."""
    return rows if plan.sampled is plan else rows.index_select(3, plan.sampled_lines)


def to_bins(rows: Tensor, analysis: Tensor, plan: Plan, frames: int) -> Tensor:
    """Return [sample, bin, (time, part), line]."""
    snapshots = rows.reshape(-1, 2 * frames * plan.lines, plan.width)
    return (analysis @ snapshots.transpose(1, 2)).view(-1, plan.bins, 2 * frames, plan.lines)


def design_projectors(rows: Tensor, controls: Tensor, plan: Plan) -> Tensor:
    """Return soft projectors on the strong and the weak beams, [sample, group, 1, row, row].

    Squaring I - R / n up to the power n gives exp(-R), which passes only what is not a beam.
    """
    size = 2 * plan.antennas
    frames = rows.reshape(-1, plan.window, size, plan.blocks * plan.width)
    covariance = _sum(frames @ frames.transpose(2, 3), plan.window).view(-1, size, size)
    covariance = covariance + plan.quarter_turn @ covariance @ plan.quarter_turn.T
    trace = (covariance * plan.identity).sum((1, 2), keepdim=True) / 2
    steps = 2 ** sum(_SQUARINGS)
    threshold, offset = controls.split(1, 2)  # in units of an antenna's power, and of itself
    scale = trace * (threshold * (steps / plan.antennas) + 1) + TINY
    not_strong = plan.identity * (1 + offset / steps) - covariance / scale
    not_strong = square_repeatedly(not_strong, _SQUARINGS[0])
    beams = plan.identity - square_repeatedly(not_strong, _SQUARINGS[1])
    beams = beams @ beams
    weak = beams @ not_strong
    return torch.stack([beams - weak, weak], 1)[:, :, None]


def apply(bins: Tensor, taps: Tensor, projectors: Tensor, plan: Plan) -> Tensor:
    """Filter the last frames' bins into real [sample, instant, antenna, subcarrier, 2]."""
    future = (taps @ bins).flatten(2).transpose(1, 2) @ plan.delay_tones.T
    future = future.view(-1, GROUPS, plan.instants, 2 * plan.antennas, plan.blocks * plan.width)
    future = _sum(projectors @ future, GROUPS).view(-1, 2, plan.lines, plan.width)
    future = _sum(future @ plan.from_real, 2)
    future = future.view(-1, plan.instants, plan.antennas, plan.blocks * plan.width, 2)
    return future if plan.blocks == 1 else future.index_select(3, plan.paste)


def periodogram(bins: Tensor, noise: Tensor, plan: Plan) -> Tensor:
    """Return each bin's Doppler periodograms over its noise, [sample, bin, (window, Doppler)]."""
    real = (plan.time_to_real @ bins).view(-1, plan.bins, plan.window, 2 * plan.lines)
    power = (real @ real.transpose(2, 3)).flatten(2) @ plan.periodogram
    return (power / (noise * plan.lines)).clamp_min(0.05)


def around(features: Tensor, reach: int, plan: Plan) -> Tensor:
    """Set each bin's features, [sample, bin, feature], beside its neighbours'. Delay wraps."""
    return features.index_select(1, plan.neighbours[reach]).view(
        -1, plan.bins, (2 * reach + 1) * int(features.shape[2])
    )


def _sum(terms: Tensor, count: int) -> Tensor:
    """Sum over axis 1 and flatten the rest. ONNX Runtime does this far sooner as a product."""
    return torch.ones(1, count, device=terms.device) @ terms.flatten(2)
