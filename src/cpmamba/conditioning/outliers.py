"""Values that were stored, but are no channel: bursts of interference, and silent subcarriers."""

import torch
import torch.nn.functional as F
from torch import Tensor

from cpmamba.conditioning.offsets import with_offsets

_BURST_POWER = 1.25  # of a frame, over the stronger of its neighbours
_BURST_CHANGE = (3.0, 0.1)  # of the usual change between frames: so many times it, and so much more
_MOST_CHANCE = 0.15  # with fewer than some 45 values, a deep fade looks the same
_EDGE = 4.0  # of power between adjacent subcarriers, which no oversampled channel reaches
_MOST_EDGES = 0.02  # of the other adjacent pairs
_SILENT_POWER = 0.25  # of the mean
_SILENT_COHERENCE = 0.4  # of the way from noise's to the band's own


def find_bursts(power: Tensor, change: Tensor) -> Tensor:
    """Mark frames [sample, time] that are stronger than both neighbours, and unlike both.

    `change` [sample, time - 1] is the share of each frame that no offset of the last one explains.
    """
    times, more = _BURST_CHANGE
    usual = change.median(1, keepdim=True).values
    unlike, calm = change > times * usual + more, change < times * usual
    # A frame at either end has one neighbour, which must not itself lie in a fade.
    rises = torch.cat([calm[:, 1:2], unlike & (power[:, 1:] > _BURST_POWER * power[:, :-1])], 1)
    falls = torch.cat([unlike & (power[:, :-1] > _BURST_POWER * power[:, 1:]), calm[:, -2:-1]], 1)
    return rises & falls & (power > power.median(1, keepdim=True).values)


def has_edge(profile: Tensor) -> bool:
    """Return whether any power [sample, subcarrier] has the edge that a silent subcarrier makes."""
    power = profile.numpy(force=True)
    below, above = power[:, :-1], power[:, 1:]
    return bool(((below > _EDGE * above) | (above > _EDGE * below)).any())


def find_silence(history: Tensor, steps: Tensor) -> Tensor:
    """Mark the subcarriers [sample, subcarrier] of a complex history that hold noise alone.

    They are weak and unrelated from frame to frame, and a run of them ends in sharp edges.
    `steps` are the offsets from each frame to the next.
    """
    power = history.abs().square().mean((1, 2))
    products = (history[:, 1:] * history[:, :-1].conj()).mean(2, keepdim=True)
    related = with_offsets(products, steps * steps.new_tensor([-1, -1, 0])).mean((1, 2)).abs()
    usual = related.sum(1, keepdim=True) / power.sum(1, keepdim=True)
    chance = (history != 0).sum((1, 2)).amax(1, keepdim=True) ** -0.5  # what noise alone shows
    quiet = power < _SILENT_POWER * power.mean(1, keepdim=True)
    quiet &= related < (chance + _SILENT_COHERENCE * (usual - chance)) * power
    below, above = power[:, :-1], power[:, 1:]
    ends = quiet[:, 1:] != quiet[:, :-1]
    smooth = (below < _EDGE * above) & (above < _EDGE * below)
    loud = ~quiet[:, 1:] & ~quiet[:, :-1] & (below > 0) & (above > 0)
    # Where the channel has edges of its own, they mean nothing.
    quiet &= (loud & ~smooth).sum(1, keepdim=True) <= _MOST_EDGES * loud.sum(1, keepdim=True)
    soft = ends & smooth
    run = F.pad(ends, (1, 0)).cumsum(1)
    faded = torch.zeros_like(run).scatter_add_(1, run[:, 1:], soft.long())
    faded = faded.scatter_add_(1, run[:, :-1], soft.long()).gather(1, run)
    return quiet & (faded == 0) & (power > 0) & (usual > 2 * chance) & (chance < _MOST_CHANCE)
