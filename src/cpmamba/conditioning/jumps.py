"""Decide which offsets of a history are the receiver's, and which the channel's own.

A moving channel also turns and fades from frame to frame, but smoothly. So each way of removing
the measured steps is tried, and one is taken only if it lowers the floor of the Doppler spectrum,
where jumps put their power and motion puts none. Without dropped frames, all is traceable.
"""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor

from cpmamba.conditioning import floors
from cpmamba.conditioning.floors import SPAN
from cpmamba.conditioning.offsets import (
    TINY,
    Planes,
    add_offsets,
    correlate,
    fit_offsets,
    last_whole,
    positions,
    power_of,
    wrap,
)

# How the jumps of one kind are removed.
NONE, FEW, EVERY = 0, 1, 2
FEWEST_FRAMES = SPAN + 1
_FEWEST_VALUES = 4  # in a frame; phase, timing and gain explain nearly any change of fewer
_FEWEST_LOOKS = 3
_ROUGH = 0.015  # radians or nepers, RMS: less jitter than this is left alone
_WAYS = tuple(itertools.product((NONE, FEW, EVERY), repeat=3))
_AGREED = 0.6  # squared size of the mean phase step: above it, the steps are not random
_SHARP = 5.0  # times the usual bend of the steps: such a lone step hardly needs more proof
_SLOW = 0.3  # of the power changes from frame to frame, at most, for that to hold


def shows_jumps(shape: Sequence[int]) -> bool:
    """Tell whether [time, antenna, subcarrier] is enough to tell a jump from motion."""
    return shape[0] >= FEWEST_FRAMES and shape[1] * shape[2] >= _FEWEST_VALUES


def measure(history: Planes) -> dict[str, Tensor]:
    """Compare each frame of [sample, time, antenna, subcarrier], near 1, with the one before it.

    `steps` [sample, time - 1, 3] are their offsets, and `change` is the share of power that these
    leave unexplained. `rough` [sample, 3] marks the kinds that may be jumps. `power` is by frame,
    and `profile` by subcarrier.
    """
    by_subcarrier = power_of(history)
    power = by_subcarrier.sum(2)
    correlation = correlate(history.frames(1, None), history.frames(None, -1))
    steps, shared = fit_offsets(correlation, power[:, 1:], power[:, :-1])
    bends = _wrapped(steps[:, 1:] - steps[:, :-1])
    # White jitter's third difference has 20 times its variance; motion's has next to none.
    jitter = (bends[:, 1:] - bends[:, :-1]).square().mean(1) / 20
    spread = steps.new_tensor([1, (int(history.real.shape[3]) ** 2 - 1) / 12, 1])
    return {
        "steps": steps,
        "change": 1 - shared,
        "rough": jitter * spread > _ROUGH**2,
        "power": power,
        "profile": by_subcarrier.sum(1),
    }


def choose(history: Planes, steps: Tensor, rough: Tensor, whole: Tensor | None) -> Tensor:
    """Return the way for each kind, as [sample, 3]. `whole` [sample, time] marks usable frames."""
    frames = int(history.real.shape[1])
    ways = torch.tensor(_WAYS, device=steps.device)
    removed = torch.stack([0 * steps, *_removals(steps)], 1)  # [sample, way, time - 1, kind]
    lagged = _lagged_sums(history, torch.cat([0 * removed[:, :, :1], removed.cumsum(2)], 2))
    looks = steps.new_ones(1, frames - SPAN + 1)
    if whole is not None:
        looks = whole.unfold(1, SPAN, 1).all(2).float()
    floor = floors.in_time(lagged, looks)
    # The share of power that each look's first step changes, once every offset is removed.
    energy, carried = (lagged.real[:, -1, at : at + frames - SPAN + 1] for at in (0, frames))
    changes = 1 - (carried / energy.clamp_min(TINY)).clamp(0, 1).square()
    chance, change = _chance(history, steps, floor, changes, looks)
    cost = _costs(steps, removed[:, FEW], change < _SLOW, ways)
    barred = (~rough).float() @ (ways > 0).float().T
    chosen = ways[(floor.log() + cost * chance + 1e3 * barred).argmin(1)]
    if whole is None:
        return chosen
    for row in (looks.sum(1) < _FEWEST_LOOKS).nonzero()[:, 0]:
        packed = Planes(*(part[row, whole[row]][None] for part in history))
        chosen[row] = chosen[row].maximum(_choose_packed(packed, whole[row]))
    return chosen


def _choose_packed(packed: Planes, whole: Tensor) -> Tensor:
    """Choose from one sample's whole frames alone, where drops leave too few runs of them."""
    nothing = torch.zeros(3, dtype=torch.long, device=whole.device)
    if packed.real.shape[1] < FEWEST_FRAMES:
        return nothing
    found = measure(packed)
    (ways,) = choose(packed, found["steps"], found["rough"], None)
    # Uneven gaps make motion look like jitter, so then only gross jumps count.
    even = len(whole.nonzero()[:, 0].diff().unique()) == 1
    random = ways[0] == EVERY and _usual_step(found["steps"])[1].item() < _AGREED / 2
    return EVERY * (ways > 0) if even or random or ways[1] == EVERY else nothing


def align(history: Tensor) -> tuple[Tensor, Tensor]:
    """Measure, choose and correct a whole real [sample, time, antenna, subcarrier, 2] near 1.

    Also mark the samples [sample] that had jumps, and no `breaks`.
    """
    planes = Planes.of(history)
    found = measure(planes)
    ways = choose(planes, found["steps"], found["rough"], None)
    mended = (ways.sum(1) > 0) & (breaks(found["change"]).float().sum(1) == 0)
    return add_offsets(planes, corrections(found["steps"], ways)).pairs(), mended


def breaks(change: Tensor) -> Tensor:
    """Mark the steps [sample, time - 1] at which the channel itself became another."""
    others = (change.sum(1, keepdim=True) - change) / (int(change.shape[1]) - 1)
    return change > (3 * others + 0.2).clamp_max(0.6 + others / 2)


def drift(steps: Tensor) -> Tensor:
    """Return what stays of each step [sample, 1, 3]: the mean Doppler shift, if phases agree."""
    usual, agreement = _usual_step(steps)
    return usual * (agreement > _AGREED)


def corrections(steps: Tensor, ways: Tensor, whole: Tensor | None = None) -> Tensor:
    """Return the offsets [sample, time, 3] that give every frame those of the last whole one.

    A gain that jumps at every frame is brought to its likely next level instead.
    """
    few, every = _removals(steps)
    removed = few * (ways == FEW)[:, None] + every * (ways == EVERY)[:, None]
    so_far = torch.cat([0 * removed[:, :1], removed.cumsum(1)], 1)
    last, mean = last_whole(so_far, whole), so_far.mean(1, keepdim=True)
    variance = (so_far - mean).square().mean(1, keepdim=True)
    fleeting = (removed.square().mean(1, keepdim=True) / (2 * variance).clamp_min(TINY)).clamp_max(
        1
    )
    fleeting = fleeting * (ways == EVERY)[:, None] * steps.new_tensor([0, 0, 1])
    return last + fleeting * (mean - last) - so_far


def _chance(
    history: Planes, steps: Tensor, floor: Tensor, changes: Tensor, looks: Tensor
) -> tuple[Tensor, Tensor]:
    """Return how far a coherent channel's log floor might fall, and the mean of `changes`.

    The weights were set on simulated channels. Some whose Doppler aliases still pass for jumps.
    """
    antennas, subcarriers = map(int, history.real.shape[2:])
    values, count = antennas * subcarriers, looks.sum(1, keepdim=True).clamp_min(1)
    change = (changes * looks).sum(1, keepdim=True) / count
    chance = 0.02 + 0.4 / count + 5 / (count * values).sqrt()
    chance = chance + change * max(0.6 / antennas, 40 / values)
    # Aliased fading fills the Doppler spectrum as jumps do, and lifts its floor above the noise.
    fading = 0 * change + 0.5
    if subcarriers >= 2 * SPAN:
        noise = floors.in_frequency(Planes(history.real[:, -1], history.imag[:, -1]))
        fading = (1 - 1.3 * noise / floor.amin(1, keepdim=True)).clamp_min(0)
    # It gives itself away by phase steps that agree, or by changing more in one step than the next.
    unsteady = ((changes - change).abs() * looks).sum(1, keepdim=True) / count
    agreement = _usual_step(steps)[1][:, 0]
    return chance + 4 * fading * agreement + 8 * (fading + 0.15) * unsteady * change, change


def _costs(steps: Tensor, spikes: Tensor, slow: Tensor, ways: Tensor) -> Tensor:
    """Return what each of the `ways` must save, in units of chance. Removing less is cheaper."""
    bends = _wrapped(steps[:, 1:] - steps[:, :-1]).abs()
    others = (bends.sum(1) - bends.topk(2, 1).values.sum(1)) / (int(bends.shape[1]) - 2)
    sharp = slow & (spikes.abs().amax(1) > _SHARP * others)
    blunt = 1 - sharp.float() * float(int(steps.shape[1]) > 2 * SPAN)  # in fewer, nothing is usual
    few, every = ((ways == way).float().T for way in (FEW, EVERY))
    doubt = 0.25 * blunt @ few + 0.4 * every.sum(0)
    return doubt + 0.6 * (doubt > 0) + 0.05 * few.sum(0)


def _removals(steps: Tensor) -> tuple[Tensor, Tensor]:
    """Return what to take from each step if jumps are `FEW`, and if they come at `EVERY` frame."""
    usual, agreement = _usual_step(steps)
    steps = _wrapped(steps - usual)
    smooth = _median(steps[:, :-2], steps[:, 1:-1], steps[:, 2:])
    # Tukey's rule for the ends of a running median.
    first = _median(steps[:, :1], smooth[:, :1], 3 * smooth[:, :1] - 2 * smooth[:, 1:2])
    last = _median(steps[:, -1:], smooth[:, -1:], 3 * smooth[:, -1:] - 2 * smooth[:, -2:-1])
    return steps - torch.cat([first, smooth, last], 1), steps + usual * (agreement <= _AGREED)


def _usual_step(steps: Tensor) -> tuple[Tensor, Tensor]:
    mean = Planes(steps[..., :1].cos().mean(1, True), steps[..., :1].sin().mean(1, True))
    agreement = mean.real.square() + mean.imag.square()
    return torch.cat([mean.angle(), 0 * steps[:, :1, 1:]], 2), agreement


def _lagged_sums(history: Planes, offsets: Tensor) -> Planes:
    """Correlate each frame with the `SPAN` from itself back, once `offsets` are removed.

    `offsets` is [sample, way, time, kind]. The result is [sample, 27 ways, lag, time].
    """
    frames, position = int(history.real.shape[1]), positions(history.real)
    by_lag = [
        correlate(history.frames(lag, None), history.frames(None, -lag or None))
        for lag in range(SPAN)
    ]
    products = Planes(*(torch.cat(parts, 1)[:, None] for parts in zip(*by_lag, strict=True)))
    later = torch.cat([offsets[:, :, lag:] for lag in range(SPAN)], 2)
    earlier = torch.cat([offsets[:, :, : frames - lag] for lag in range(SPAN)], 2)
    phase, slope, _ = (earlier - later).unbind(3)
    sums = Planes(*(part.sum(3)[:, None] for part in products.turned(slope[..., None] * position)))
    sums = sums.turned(phase[:, :, None])
    gain = (-(earlier + later)[..., 2]).exp()[:, None, None]
    return Planes(*((part[:, :, :, None] * gain).flatten(1, 3) for part in sums))


def _median(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    return torch.maximum(torch.minimum(a, b), torch.minimum(torch.maximum(a, b), c))


def _wrapped(offsets: Tensor) -> Tensor:
    return torch.cat([wrap(offsets[..., :1]), offsets[..., 1:]], -1)
