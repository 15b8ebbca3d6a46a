"""Name the axes of a stored array, and put them in the standard order."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cpmamba.csi import broadcast_mask
from cpmamba.io.arrays import Array, held, of_pairs
from cpmamba.io.bands import StoredBand
from cpmamba.settings import unknown_name

STANDARD = ("sample", "time", "antenna", "subcarrier")
NAMES = ("sample", "time", "user_antenna", "antenna", "subcarrier", "complex")  # in folding order
_SINGLE = ("time", "subcarrier", "complex")


def parse_axes(axes: str | Sequence[str]) -> tuple[str, ...]:
    """Check names with spaces or commas between."""
    names = (axes if isinstance(axes, str) else " ".join(axes)).lower().replace(",", " ").split()
    for name in names:
        if name not in NAMES:
            raise unknown_name("axis", name, NAMES)
        if name in _SINGLE and names.count(name) > 1:
            raise ValueError(f"only one axis can be {name}")
    if not names:
        raise ValueError(f"axes takes names from {', '.join(NAMES)}")
    return tuple(names)


def fit(array: Array, names: Sequence[str], droppable: Sequence[str] = ()) -> Array | None:
    """Give the array one axis for each name, if only axes of length 1 stand in the way.

    MATLAB drops such axes at the end, which `droppable` names may have suffered, and has no
    array with fewer than two.
    """
    count = len(array.shape)
    if count == len(names):
        return array
    if count < len(names) and set(names[count:]) <= set(droppable):
        return array.with_axes([*range(count), *[None] * (len(names) - count)])
    longer = [axis for axis, length in enumerate(array.shape) if length != 1]
    return array.with_axes(longer) if len(longer) == len(names) else None


@dataclass(frozen=True)
class Axes:
    """The axes of one stored array of CSI, in the file's order."""

    names: tuple[str, ...]
    lengths: tuple[int, ...]
    path: object

    def of(self, *names: str) -> list[int]:
        """Return the lengths of the axes with these names."""
        return [n for name, n in zip(self.names, self.lengths, strict=True) if name in names]

    def band(self, array: Array) -> StoredBand:
        if "complex" not in self.names:
            return self._fold(array, self.names)
        if self.of("complex") != [2]:
            raise ValueError(f"its complex axis must have length 2, not {self.of('complex')[0]}")
        last = np.argsort([name == "complex" for name in self.names], kind="stable").tolist()
        return self._fold(of_pairs(array.with_axes(last)), self._real_names)

    def mask(self, name: str, array: Array, matlab: bool) -> StoredBand:
        """Arrange a mask that has these axes, or broadcasts against them as its language would."""
        lengths = tuple(self.of(*self._real_names))
        own, lacking = list(range(len(array.shape))), [None] * (len(lengths) - len(array.shape))
        array = array.with_axes([*own, *lacking] if matlab else [*lacking, *own])
        if len(array.shape) != len(lengths) or any(
            length not in (1, full) for length, full in zip(array.shape, lengths, strict=True)
        ):
            raise ValueError(
                f"its mask {name} needs the CSI's shape {lengths}, with 1 on any axis that it "
                f'does not vary along, but has {array.shape}; --mask "" ignores it'
            )
        if array.shape != lengths:
            array = held(broadcast_mask(array.load(), lengths))
        elif array.dtype.kind != "b":
            array = array.through(lambda part: broadcast_mask(part, part.shape), np.dtype(bool))
        return self._fold(array, self._real_names)

    def times(self, array: Array) -> Array | None:
        """Arrange values per frame as [sample, ..., time], or return `None` if they are not."""
        frames = math.prod(self.of("time"))
        if array.size == frames == max(array.shape, default=1):
            return array
        names = [name for name in self.names if name in ("sample", "time")]
        longer = [(name, n) for name, n in zip(names, self.of(*names), strict=True) if n != 1]
        own = [axis for axis, length in enumerate(array.shape) if length != 1]
        if [array.shape[axis] for axis in own] != [length for _, length in longer]:
            return None
        order = sorted(range(len(own)), key=lambda index: longer[index][0] == "time")
        return array.with_axes([own[index] for index in order])

    @property
    def _real_names(self) -> tuple[str, ...]:
        return tuple(name for name in self.names if name != "complex")

    def _fold(self, array: Array, names: Sequence[str]) -> StoredBand:
        order: list[int | None] = []
        for wanted in NAMES[:-1]:
            order += [axis for axis, name in enumerate(names) if name == wanted] or [None]
        return StoredBand(array.with_axes(order), max(1, names.count("sample")), self.path)
