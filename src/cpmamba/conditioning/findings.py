"""What conditioning found in each sample, and did about it."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
from torch import Tensor

from cpmamba.conditioning.offsets import KINDS


@dataclass(frozen=True)
class Conditioning:
    """The sample is each array's first axis. `str` gives one line, or none if nothing was done."""

    # [sample, (phase, timing, gain)]: 0 if left alone, 1 if a few jumps were removed, 2 if all.
    jumps: np.ndarray
    dropped_frames: np.ndarray
    bursts: np.ndarray  # frames left out for interference
    null_subcarriers: np.ndarray
    dead_antennas: np.ndarray

    @classmethod
    def nothing(cls, samples: int) -> "Conditioning":
        counts = np.zeros((samples, len(KINDS) + 4), np.int32)
        return cls(counts[:, : len(KINDS)], *counts[:, len(KINDS) :].T)

    @classmethod
    def joined(cls, parts: Sequence["Conditioning"]) -> "Conditioning":
        if len(parts) == 1:
            return parts[0]
        columns = ([getattr(part, each.name) for part in parts] for each in fields(cls))
        return cls(*map(np.concatenate, columns))

    def count_lines(self, null: Tensor) -> None:
        """Note the null subcarriers and dead antennas that `null_lines` marked."""
        self.null_subcarriers[:], self.dead_antennas[:] = (
            null.all(axis).sum(1).cpu() for axis in (1, 2)
        )

    def __str__(self) -> str:
        return self.describe("sample")

    def describe(self, unit: str) -> str:
        """Say what was done, calling each row a `unit`."""
        total = len(self.jumps)

        def among(found: np.ndarray) -> str:
            return "" if total == 1 else f" in {np.count_nonzero(found):,} of {total:,} {unit}s"

        done = []
        if kinds := [kind for kind, ways in zip(KINDS, self.jumps.T, strict=True) if ways.any()]:
            listed = " and ".join(filter(None, [", ".join(kinds[:-1]), kinds[-1]]))
            done.append(f"removed jumps of {listed}{among(self.jumps.sum(1))}")
        for counts, what in (
            (self.dropped_frames, "dropped frame"),
            (self.bursts, "interference burst"),
            (self.null_subcarriers, "null subcarrier"),
            (self.dead_antennas, "dead antenna"),
        ):
            if most := counts.max(initial=0):
                bound = "up to " * bool(counts[counts > 0].min() < most)
                done.append(f"left out {bound}{most} {what}{'s' * int(most > 1)}{among(counts)}")
        return "; ".join(done)
