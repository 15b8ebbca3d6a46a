"""Antennas that are dead, much weaker than the rest, or copies of another."""

from dataclasses import dataclass, field
from functools import cache

import numpy as np
import torch

from cpmamba.inspection.sampling import evenly
from cpmamba.inspection.window import Signal, Window

WEAK_DB = -15.0
_SNAPSHOTS = 1024  # of each window, in which antennas are compared
_FEWEST_SNAPSHOTS = 8
_ROUNDING = 1e-11  # of the power: what float32 leaves between a copy and its original
_MOST_DIFFERENCE = 0.02  # of the power, between two copies
_NOISE_WINDOWS = 3


@dataclass(frozen=True)
class Antennas:
    dead: tuple[int, ...] = ()  # all zero or NaN, in one window or more
    dead_in_windows: int = 0
    noise_only: tuple[int, ...] = ()
    weak_db: dict[int, float] = field(default_factory=dict)  # against the strongest
    duplicates: tuple[tuple[int, ...], ...] = ()  # groups that are equal up to a factor
    power_db: tuple[float, ...] = ()  # of each antenna against the strongest

    def groups(self, count: int) -> tuple[list[int], list[int]]:
        """Of the first `count`, return the usual and the weak ones with a channel of their own."""
        copies = (antenna for group in self.duplicates for antenna in group[1:])
        own = sorted({*range(count)} - {*self.noise_only, *copies}) or range(count)
        return [a for a in own if a not in self.weak_db], [a for a in own if a in self.weak_db]


def check_antennas(windows: list[Window]) -> Antennas:
    if not windows:
        return Antennas()
    dead = [window.null.all(1).nonzero()[:, 0].tolist() for window in windows]
    product, energy, count = (np.sum(own, 0) for own in zip(*map(_sums, windows), strict=True))
    with np.errstate(divide="ignore", invalid="ignore"):
        power = np.nan_to_num(energy.diagonal() / count.diagonal())
        power_db = 10 * np.log10(power / power.max())
        difference = 1 - np.abs(product) ** 2 / (energy * energy.T)

    @cache
    def noise_share(antenna: int) -> float:
        """From this antenna alone, as copies and weak ones mislead an estimate across them."""
        chosen = (windows[index] for index in evenly(len(windows), _NOISE_WINDOWS))
        signals = filter(None, (Signal.of(window, [antenna]) for window in chosen))
        return float(np.median([own.noise / own.power for own in signals] or [0]))

    # However alike their channels, two receivers differ by the noise of both.
    original: dict[int, int] = {}
    alike = np.triu((difference < _MOST_DIFFERENCE) & (count >= _FEWEST_SNAPSHOTS), 1)
    for first, second in np.argwhere(alike).tolist():
        if first in original or second in original:
            continue
        if difference[first, second] < _ROUNDING + 0.1 * (noise_share(first) + noise_share(second)):
            original[second] = first

    weaker = np.flatnonzero((power > 0) & (power_db < -3)).tolist()
    noise_only = [a for a in weaker if noise_share(a) > 0.7 and noise_share(power.argmax()) < 0.4]
    return Antennas(
        dead=tuple(sorted({antenna for own in dead for antenna in own})),
        dead_in_windows=sum(map(bool, dead)),
        noise_only=tuple(noise_only),
        weak_db={
            a: float(power_db[a]) for a in weaker if power_db[a] < WEAK_DB and a not in noise_only
        },
        duplicates=tuple(
            (first, *(copy for copy, own in original.items() if own == first))
            for first in sorted({*original.values()})
        ),
        power_db=tuple(power_db.tolist()),
    )


def _sums(window: Window) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sum a * conj(b), |a|^2 and 1 over the values that antennas [a, b] both have."""
    kept = window.kept.transpose(0, 1).flatten(1)
    columns = kept.any(0).nonzero()[:, 0]
    columns = columns[evenly(len(columns), _SNAPSHOTS)]
    both = kept[:, columns].double()
    rows = window.raw.transpose(0, 1).flatten(1)[:, columns].to(torch.complex128) * both
    rows = rows / (rows.abs().square().mean().sqrt() + 1e-100)
    return (rows @ rows.mH).numpy(), (rows.abs().square() @ both.T).numpy(), (both @ both.T).numpy()
