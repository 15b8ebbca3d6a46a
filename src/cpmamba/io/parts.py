"""The parts of a data set that `convert` keeps: some subcarriers, or three splits."""

from dataclasses import dataclass, replace

import numpy as np

from cpmamba.csi import CSI, Band, BandView
from cpmamba.settings import check_seed
from cpmamba.timeline import PARTS, split_in_time

ENOUGH_TRACKS = 10
WINDOW_FRAMES = 20  # of the default task


@dataclass(frozen=True, eq=False)
class _Sounded(BandView):
    """A band with zeros where it was not sounded, since a target band has no mask."""

    mask: Band

    def __getitem__(self, index: tuple[np.ndarray, slice], /) -> np.ndarray:
        return np.where(self.mask[index], self.band[index], 0)


def bands(data: CSI, subcarriers: tuple[int, int] | None, offset: int | None) -> CSI:
    """Observe `subcarriers`, with the band `offset` above them as the target.

    With no `offset`, the matching part of the data's own target band is kept.
    """
    if subcarriers is None and offset is None:
        return data
    start, stop = subcarriers or (0, data.shape[3])
    chosen = data.within(start, stop)
    if offset is None and data.target is not None and 0 <= start < stop <= data.shape[3]:
        offset = data.subcarrier_offset
    if not offset:
        return chosen
    other = data.within(start + offset, stop + offset)
    target = other.observed if other.mask is None else _Sounded(other.observed, other.mask)
    return replace(chosen, target=target, subcarrier_offset=offset)


def split(data: CSI, seed: int = 0) -> dict[str, CSI]:
    """Deal out whole tracks at random. With few of them, cut every sample in time instead."""
    tracks = np.random.default_rng(check_seed(seed)).permutation(np.unique(data.tracks))
    long = data.shape[1] * min(PARTS.values()) >= WINDOW_FRAMES
    if len(tracks) < (ENOUGH_TRACKS if long else len(PARTS)):
        if not long:
            raise ValueError(
                f"too little to split: that needs {len(PARTS)} tracks or "
                f"{WINDOW_FRAMES / min(PARTS.values()):.0f} frames, and the data has "
                f"{len(tracks)} and {data.shape[1]}"
            )
        return split_in_time(data)
    counts = [max(1, round(share * len(tracks))) for share in PARTS.values()]
    counts[0] += len(tracks) - sum(counts)
    dealt = np.split(tracks, np.cumsum(counts)[:-1])
    return {name: data[np.isin(data.tracks, own)] for name, own in zip(PARTS, dealt, strict=True)}
