"""The windows that are analysed: on an even clock, near 1 in size, and conditioned."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from cpmamba.conditioning import Conditioner, Conditioning
from cpmamba.csi import CSI
from cpmamba.inspection.sampling import Sample, Stretch, evenly
from cpmamba.missing import find_observed
from cpmamba.models.spectral.beams import MIN_NOISE, find_beams, observed_noise
from cpmamba.timeline import Clock

ANALYSED_VALUES = 1 << 22
MOST_ANALYSED = 32  # windows


@dataclass(frozen=True)
class Window:
    """Tensors are [time, antenna, subcarrier], and zero or false where a value is missing."""

    sample: int
    stored: np.ndarray  # [time]: each frame's index in its sample, or -1 if it was lost
    raw: Tensor
    sounded: Tensor  # the data's own mask, which is true in lost frames
    observed: Tensor  # in `raw`
    conditioned: Tensor
    kept: Tensor  # in `conditioned`, which lacks bursts and silent subcarriers too
    null: Tensor  # [antenna, subcarrier]: dead antennas and null subcarriers
    findings: Conditioning

    @property
    def jumps(self) -> np.ndarray:
        """The way in which phase, timing and gain jump; 0 where they do not."""
        return self.findings.jumps[0]


@dataclass(frozen=True)
class Signal:
    """A window's conditioned values on some of its antennas, with their power per value."""

    window: Window
    antennas: list[int]
    values: Tensor
    kept: Tensor
    power: float
    noise: float  # 0 if there is too little to measure

    @classmethod
    def of(cls, window: Window, *groups: list[int]) -> "Signal | None":
        """Take these groups of antennas, each of which has a noise level of its own."""
        heard = (window.conditioned.abs().square().sum((0, 2)) > 1e-30).tolist()
        live = [own for group in groups if (own := [a for a in group if heard[a]])]
        if not (antennas := sorted(antenna for group in live for antenna in group)):
            return None
        values, kept = window.conditioned[:, antennas], window.kept[:, antennas]
        noise = sum(_noise_energy(window.conditioned[:, own], window.kept[:, own]) for own in live)
        energy, count = float(values.abs().square().sum()), int(kept.sum())
        return cls(window, antennas, values, kept, energy / count, noise / count)

    @property
    def noise_ratio(self) -> float:
        """Noise over signal."""
        return self.noise / (self.power - self.noise)


def pick_windows(data: CSI, sample: Sample, interval_s: float | None) -> list[Window]:
    """Condition an even spread of the stretches that hold the most frames with anything in them."""
    placed = [_place(data, own, sample.frames, interval_s) for own in sample.stretches]
    filled = [
        int(_live_frames(own)[rows[rows >= 0]].sum())
        for own, rows in zip(sample.stretches, placed, strict=True)
    ]
    usable = [index for index, count in enumerate(filled) if 2 * count > max(filled)]
    count = min(MOST_ANALYSED, ANALYSED_VALUES // (sample.frames * sample.cut.size))
    chosen = [usable[index] for index in evenly(len(usable), count)]
    # Where frames share ticks, a stretch covers fewer ticks than it has frames.
    start = min((int((placed[index] >= 0).argmax()) for index in chosen), default=0)
    return [_condition(sample.stretches[index], placed[index][start:]) for index in chosen]


def _noise_energy(values: Tensor, kept: Tensor) -> float:
    energy = float(values.abs().square().sum())
    unit = values / (energy / int(kept.sum())) ** 0.5
    share = find_beams(unit)[2] if kept.all() else observed_noise(unit, kept)
    return energy * min(share, 0.99) if share > 1.01 * MIN_NOISE else 0.0


def _live_frames(stretch: Stretch) -> np.ndarray:
    live = (stretch.values != 0) & np.isfinite(stretch.values)
    return (live if stretch.sounded is None else live & stretch.sounded).any((1, 2))


def _place(data: CSI, stretch: Stretch, frames: int, interval_s: float | None) -> np.ndarray:
    """Return the row of the stretch at each of the last `frames` ticks, or -1."""
    rows = np.arange(len(stretch.frames))
    ticks = rows - rows[-1]
    if data.timestamps_s is not None and interval_s:
        times = data.timestamps_s[stretch.sample, stretch.frames.start : stretch.frames.stop]
        ticks = Clock.of(times[None], interval_s).ticks[0] if np.ptp(times) else 0 * rows
    placed = np.full(frames, -1)
    np.maximum.at(placed, ticks[ticks > -frames] - 1, rows[ticks > -frames])
    return placed


def _condition(stretch: Stretch, rows: np.ndarray) -> Window:
    there = torch.from_numpy(rows >= 0).view(1, -1, 1, 1)
    values = torch.from_numpy(stretch.values[None, rows])
    mask = None if stretch.sounded is None else torch.from_numpy(stretch.sounded[None, rows])
    everything = torch.ones_like(values, dtype=torch.bool)
    sounded = everything if mask is None else mask | ~there
    usable = sounded & there & values.isfinite()
    raw, observed, peak = find_observed(values, usable, (slice(0, 1), slice(0, len(rows))))
    raw = torch.view_as_complex(torch.view_as_real(raw) / peak[..., None])
    found = Conditioner()(raw, observed, None if mask is None else mask & there)
    return Window(
        sample=stretch.sample,
        stored=np.where(rows >= 0, rows + stretch.frames.start, -1),
        raw=raw[0],
        sounded=sounded[0],
        observed=(everything if observed is None else observed)[0],
        conditioned=found.history[0],
        kept=(everything if found.observed is None else found.observed)[0],
        null=~everything[0, 0] if found.null is None else found.null[0].expand(raw.shape[2:]),
        findings=found.findings,
    )
