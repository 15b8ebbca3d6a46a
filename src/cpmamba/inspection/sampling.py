"""Read a bounded, evenly spread sample of windows, in the way that the file makes cheap."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cpmamba.csi import CSI
from cpmamba.inspection.boxes import Boxes, Cut

UNPACKED_BYTES = 1 << 28
READ_VALUES = 1 << 24
MOST_READ = 1024  # windows
WINDOW_VALUES = 1 << 20
MOST_ANTENNAS = 512
_SMALL_FRAME = 4096  # values; larger frames get windows of 32 frames, not 64
_GOLDEN = (5**0.5 - 1) / 2
_FEWEST_PLACES = 4  # in a file whose windows are unpacked in many groups

Preference = Callable[[Cut], tuple[int, ...]]


@dataclass(frozen=True)
class Stretch:
    """Consecutive frames as they are stored, [time, antenna, subcarrier]."""

    sample: int
    frames: range
    values: np.ndarray
    sounded: np.ndarray | None


@dataclass(frozen=True)
class Sample:
    """Only the first stretch of a data set's sample may have fewer than `frames`."""

    cut: Cut
    frames: int
    stretches: list[Stretch]


def whole_band(cut: Cut) -> tuple[int, ...]:
    width = len(cut.subcarriers)
    return min(width, 48), min(cut.antennas, 4), width, cut.antennas


def whole_array(cut: Cut) -> tuple[int, ...]:
    return cut.antennas, len(cut.subcarriers)


def evenly(total: int, count: int) -> np.ndarray:
    """Pick up to `count` of `total` indices, one from each of equal parts.

    Their places within the parts vary, since samples often take their speeds in turn.
    """
    count = min(total, count)
    edges = np.arange(count + 1) * total // max(count, 1)
    return edges[:-1] + ((0.5 + np.arange(count) * _GOLDEN) % 1 * np.diff(edges)).astype(int)


def read_sample(data: CSI, prefer: Preference, share: float = 1.0) -> Sample:
    """Use a `share` of the budgets. Where whole frames exceed them, `prefer` ranks the cuts."""
    _, total, antennas, subcarriers = data.shape
    frames = min(total, 64 if antennas * subcarriers <= _SMALL_FRAME else 32)
    boxes = Boxes.of(data.observed)
    # A block is the windows that are unpacked together. Its axes are the samples' and then time.
    lengths = [*boxes.array.shape[: boxes.time], -(-total // frames)]
    steps = [*boxes.grain[:-1], max(1, boxes.grain[-1] // frames)]
    counts = [-(-length // step) for length, step in zip(lengths, steps, strict=True)]
    blocks, budget = math.prod(counts), int(share * UNPACKED_BYTES)

    costs = {
        cut: boxes.cost(steps[-1] * frames, cut)
        for cut in _cuts(min(antennas, MOST_ANTENNAS), subcarriers)
        if cut.size * frames <= WINDOW_VALUES
    }
    most = max(budget // min(_FEWEST_PLACES, -(-blocks // 4)), min(costs.values()))
    cut = max((cut for cut, cost in costs.items() if cost <= most), key=prefer)
    wanted = min(MOST_READ, int(share * READ_VALUES) // (cut.size * frames))
    windows = math.prod(lengths)
    if windows <= wanted and windows * costs[cut] <= budget * math.prod(steps):
        chosen, each = np.arange(blocks), wanted  # everything
    else:
        chosen = evenly(blocks, min(wanted, max(1, budget // costs[cut])))
        each = wanted // len(chosen)

    stretches: list[Stretch] = []
    mask = None if data.mask is None else Boxes.of(data.mask)
    for corner in np.array(np.unravel_index(chosen, counts)).T * steps:
        sizes = np.minimum(steps, lengths - corner)
        inside = np.array(np.unravel_index(evenly(sizes.prod(), each), sizes))
        *cells, numbers = inside + corner[:, None]
        samples = np.ravel_multi_index(cells, lengths[:-1]).tolist()
        stops = (total - (lengths[-1] - 1 - numbers) * frames).tolist()
        spans = [range(max(0, stop - frames), stop) for stop in stops]
        places = list(zip(samples, spans, strict=True))
        sounded = mask.read(places, cut) if mask else itertools.repeat(None)
        stretches += map(Stretch, samples, spans, boxes.read(places, cut), sounded)
    return Sample(cut, frames, sorted(stretches, key=lambda own: (own.sample, own.frames.start)))


def _cuts(antennas: int, subcarriers: int) -> list[Cut]:
    """Halve the antennas from the last, and the band from both ends, in every combination."""

    def halves(length: int) -> list[int]:
        return [-(-length >> times) for times in range(length.bit_length() + 1)]

    bands = [range((subcarriers - n) // 2, (subcarriers + n) // 2) for n in halves(subcarriers)]
    return [Cut(count, band) for count in halves(antennas) for band in bands]
