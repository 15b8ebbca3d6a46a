"""Group samples by speed."""

from dataclasses import dataclass

import numpy as np

from cpmamba.csi import CSI

MAX_DISTINCT = 20  # more speeds than this are binned
MAX_BINS = 10


@dataclass(frozen=True)
class SpeedGroups:
    """`group` indexes each sample's row of `ranges_kmh` [group, (low, high)].

    Without a speed for every sample there are no ranges, and all samples are in group 0.
    """

    group: np.ndarray
    ranges_kmh: np.ndarray

    @classmethod
    def of(cls, data: CSI) -> "SpeedGroups":
        speeds = np.asarray(np.nan if data.speed_kmh is None else data.speed_kmh, dtype=float)
        if not np.isfinite(speeds).all():
            return cls(np.zeros(len(data), int), np.empty((0, 2)))
        distinct, group = np.unique(speeds, return_inverse=True)
        repeated = len(distinct) <= max(1, len(speeds) // 2)
        if len(distinct) <= MAX_DISTINCT and (repeated or (distinct % 1 == 0).all()):
            return cls(group, np.stack([distinct, distinct], 1))
        least = np.ptp(speeds) / MAX_BINS
        round_widths = 10 ** np.floor(np.log10(least)) * np.array([1, 2, 5, 10])
        width = round_widths[np.argmax(round_widths >= least)]
        # The top speed joins the bin below it, where it would otherwise open one alone.
        bins = np.minimum(np.floor(speeds / width), np.ceil(speeds.max() / width) - 1)
        occupied, group = np.unique(bins, return_inverse=True)
        return cls(group, (np.stack([occupied, occupied + 1], 1) * width).round(12))

    def __len__(self) -> int:
        return max(1, len(self.ranges_kmh))

    @property
    def centres_kmh(self) -> list[float]:
        return self.ranges_kmh.mean(1).tolist()

    @property
    def labels(self) -> list[str]:
        return [f"{low:g}" if low == high else f"{low:g}-{high:g}" for low, high in self.ranges_kmh]

    def find(self, speed_kmh: float) -> int:
        """Return the group that holds a speed."""
        low, high = self.ranges_kmh.T
        holds = (low <= speed_kmh) & (speed_kmh <= high) | np.isclose(low, speed_kmh, 1e-6, 0)
        if not holds.any():
            known = ", ".join(self.labels) or "none"
            raise ValueError(f"no samples at {speed_kmh:g} km/h; the speeds are {known}")
        return int(np.flatnonzero(holds)[-1])
