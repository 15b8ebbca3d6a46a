"""What conditioning found, with sizes and indices: jumps, bursts and null subcarriers."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from cpmamba.conditioning.offsets import KINDS, offsets_between, wrap
from cpmamba.inspection.gaps import Places
from cpmamba.inspection.window import Window


@dataclass(frozen=True)
class Jump:
    """The steps from frame to frame, in the windows where this kind jumps."""

    windows: int
    rms: float
    largest: float
    unit: str


def measure_jumps(windows: list[Window], spacing_hz: float | None) -> dict[str, Jump]:
    """Return only the kinds that jump."""
    timing = (1e9 / spacing_hz, "ns") if spacing_hz else (1, "cycles per subcarrier")
    units = [(180 / math.pi, "deg"), (timing[0] / math.tau, timing[1]), (20 / math.log(10), "dB")]
    steps = [(window.jumps, _steps(window)) for window in windows if window.jumps.any()]
    jumps = {}
    for index, (kind, (factor, unit)) in enumerate(zip(KINDS, units, strict=True)):
        own = [found[:, index] for ways, found in steps if ways[index] and len(found)]
        if own:
            sizes = factor * torch.cat(own).abs()
            rms = float(sizes.square().mean().sqrt())
            jumps[kind] = Jump(len(own), rms, float(sizes.max()), unit)
    return jumps


def find_bursts(windows: list[Window]) -> Places:
    bursts = Places()
    for window in windows:
        # Conditioning also drops frames that it cannot align, but those are incomplete.
        lost = (window.observed.sum((1, 2)) * ~window.kept.flatten(1).any(1)).numpy()
        frames = np.argsort(-lost, kind="stable")[: int(window.findings.bursts[0])]
        for frame in sorted(window.stored[frames].tolist()):
            bursts = bursts.plus(np.ones(1, bool), window.sample, frame)
    return bursts


def find_null_subcarriers(windows: list[Window], first: int) -> tuple[int, ...]:
    """Return those that hold zeros or noise alone, in half of the windows or more."""
    if not windows:
        return ()
    share = torch.stack([window.null.all(0) for window in windows]).float().mean(0)
    return tuple((first + (share >= 0.5).nonzero()[:, 0]).tolist())


def _steps(window: Window) -> torch.Tensor:
    """Return what conditioning took from each step between frames, as [step, kind]."""
    frames = window.kept.flatten(1).any(1)
    offsets = offsets_between((window.raw * window.kept)[frames], window.conditioned[frames])
    steps = offsets.diff(dim=0)
    return torch.cat([wrap(steps[:, :2]), steps[:, 2:]], 1)
