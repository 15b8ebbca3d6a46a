"""Find out what kind of data is scored, from a spread of its windows and without any predictor."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from cpmamba.conditioning import Conditioner, jumps
from cpmamba.conditioning.offsets import Planes
from cpmamba.evaluation.frames import Frames
from cpmamba.evaluation.noise_floor import has_noise_floor
from cpmamba.windows import Windows

_WINDOWS, _FEWEST_WINDOWS, _VALUES = 32, 4, 1 << 22  # that are read
_FRAMES = 20  # in each, whatever the task's length
# Shares of those windows. Aliased motion can pass for jumps, but not where frames are alike.
_MOST, _SOME = 0.7, 0.15
_ALIKE = 0.2  # the share of a frame's power that the frame before it leaves unexplained
_FEWEST_VALUES = 8  # in a frame; a phase and a slope explain almost any change in fewer
_NOISY = 0.5
_CONDITIONER = Conditioner(refine=False)


@dataclass(frozen=True)
class Survey:
    jumps: bool  # in phase or timing, so that the future's cannot be known
    measured: bool  # it holds noise of its own
    silent: np.ndarray | None = None  # [antenna, subcarrier] of the observed band: noise alone

    @classmethod
    def of(cls, windows: Windows, align: bool | None, measured: bool | None) -> "Survey":
        """Decide whichever of `align` and `measured` the user left open."""
        origin = windows.data.origin
        if measured is None and (origin.get("measured") or "scenario" in origin):
            measured = bool(origin.get("measured"))
        if align is None and "scenario" in origin and not (measured or "impairments" in origin):
            align = False
        if align is None and math.prod(windows.shape[2:]) < _FEWEST_VALUES:
            align = False
        if measured is False and align is not None:
            return cls(align, False)

        jumpy, alike, noisy, null = [], [], [], []
        for values, observed, sounded in _spread(windows):
            done = _CONDITIONER(values, observed, sounded)
            jumpy.append(done.findings.jumps[0, :2].any())
            alike.append(bool(jumpy[-1]) and _change(done.history) < _ALIKE)
            seen = torch.ones_like(values, dtype=torch.bool) if observed is None else observed
            if done.null is not None:
                null.append((done.null & seen.any(1))[0].numpy())
            noisy.append(measured is None and has_noise_floor(values[0], seen[0]))
        if not jumpy:
            return cls(bool(align), bool(measured))
        if align is None:
            align = bool(np.mean(jumpy) >= _MOST or np.mean(alike) >= _SOME)
        if measured is None:
            measured = bool(np.mean(noisy) >= _NOISY)
        silent = np.sum(null, 0) >= _MOST * len(jumpy)
        return cls(align, measured, silent if measured and silent.any() else None)


def _change(history: Tensor) -> float:
    return float(jumps.measure(Planes(history.real, history.imag))["change"].median())


def _spread(windows: Windows) -> Iterator[tuple[Tensor, Tensor | None, Tensor | None]]:
    """Yield single windows of the observed band near 1, what they observed, and their mask."""
    task, (_, total, _, width) = windows.task, windows.data.shape
    band, length = windows.data.within(*task.subcarriers or (0, width)), min(total, _FRAMES)
    count = np.clip(_VALUES // (length * math.prod(band.shape[2:])), _FEWEST_WINDOWS, _WINDOWS)
    # Not evenly spaced, since samples often take their speeds in turn.
    for window in np.sort(np.random.default_rng(0).permutation(len(windows))[:count]):
        sample, first = windows.locate(window)
        first = min(first, band.shape[1] - min(length, band.shape[1]))
        index = (np.array([sample]), slice(first, first + length))
        mask = None if band.mask is None else np.array(band.mask[index], bool)
        values = np.array(band.observed[index], np.complex64, order="C")
        frames = Frames.checked(values, mask, [(sample, first)], may_be_empty=True)
        if frames.present.any():
            yield frames.unit, frames.observed, None if mask is None else torch.from_numpy(mask)
