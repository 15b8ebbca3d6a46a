"""The data type: CSI with its grid, bands and per-sample facts."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from cpmamba.settings import Settings

AXES = "[sample, time, antenna, subcarrier]"
MAX_OFFSET = 1_000_000  # subcarriers between two bands


class Grid(Settings):
    """Where CSI was sampled. `None` means unknown."""

    carrier_hz: PositiveFloat | None = None
    spacing_hz: PositiveFloat | None = None
    interval_s: PositiveFloat | None = None
    # The base station's columns, rows and polarisations; antennas are in that C order.
    array: tuple[PositiveInt, PositiveInt, PositiveInt] | None = None
    # The antenna axis unfolds to [user antenna, base station antenna].
    user_antennas: PositiveInt = 1

    def differences(self, other: "Grid") -> list[str]:
        """Describe each sampling step that both grids know and that differs by over 1%."""
        steps = {
            name: (getattr(self, name), getattr(other, name))
            for name in ("carrier_hz", "spacing_hz", "interval_s")
        }
        return [
            f"{name} is {theirs:g}, not {ours:g}"
            for name, (ours, theirs) in steps.items()
            if ours and theirs and not math.isclose(ours, theirs, rel_tol=0.01)
        ]


class Band(Protocol):
    """Complex values [sample, time, antenna, subcarrier], in memory or read on demand.

    It is indexed by an integer array of samples, in any order, and then a slice of frames.
    """

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype: ...

    def __getitem__(self, index: tuple[np.ndarray, slice], /) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class _Selection:
    """Some samples and subcarriers of a band, not yet read."""

    band: Band
    samples: np.ndarray
    subcarriers: slice

    @property
    def shape(self) -> tuple[int, ...]:
        _, frames, antennas, width = self.band.shape
        return len(self.samples), frames, antennas, len(range(width)[self.subcarriers])

    @property
    def dtype(self) -> np.dtype:
        return self.band.dtype

    def __getitem__(self, index: tuple[np.ndarray, slice], /) -> np.ndarray:
        return self.band[self.samples[index[0]], index[1]][..., self.subcarriers]


def check_layout(shape: tuple[int, ...], is_complex: bool, what: str = "CSI") -> None:
    """Refuse anything but complex values on the four standard axes."""
    if not is_complex:
        paired = len(shape) == 5 and shape[-1] == 2
        hint = "; join the last axis as real + 1j * imaginary" if paired else ""
        raise ValueError(f"{what} must be complex, but holds real or other values{hint}")
    if len(shape) != 4:
        raise ValueError(f"{what} needs the 4 axes {AXES}, but has shape {shape}")
    if 0 in shape:
        raise ValueError(f"{what} is empty: its shape is {shape}")


@dataclass(frozen=True, eq=False, repr=False)
class CSI:
    """A data set. `numpy.asarray` gives its observed band; indexing picks samples lazily.

    `target` is a second band, whose subcarrier 0 lies `subcarrier_offset` above the observed
    band's. If it has fewer frames, they are the last ones. `facts` holds one value per sample,
    such as `speed_kmh` and `track`. `origin` says how the data was made, in JSON types.
    """

    observed: Band
    grid: Grid = field(default_factory=Grid)
    target: Band | None = None
    subcarrier_offset: int = 0
    facts: Mapping[str, np.ndarray] = field(default_factory=dict)
    origin: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in ("observed", "target"):
            if hasattr(band := getattr(self, name), "detach"):  # a tensor
                object.__setattr__(self, name, band.numpy(force=True))
        check_layout(self.shape, self.observed.dtype.kind == "c")
        samples, frames, antennas, _ = self.shape
        if self.target is not None:
            shape = tuple(self.target.shape)
            check_layout(shape, self.target.dtype.kind == "c", "the target band")
            if (shape[0], shape[2]) != (samples, antennas) or shape[1] > frames:
                raise ValueError(f"the target band's shape {shape} does not fit {self.shape}")
        if (self.target is None) != (self.subcarrier_offset == 0):
            raise ValueError("a target band and a non-zero subcarrier_offset go together")
        for name, values in self.facts.items():
            if np.shape(values) != (samples,):
                raise ValueError(
                    f"{name} needs one value for each of {samples} samples, "
                    f"but has shape {np.shape(values)}"
                )

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.observed.shape)

    @property
    def speed_kmh(self) -> np.ndarray | None:
        return self.facts.get("speed_kmh")

    @property
    def tracks(self) -> np.ndarray:
        """The track of each sample. Without a `track` fact, each sample is its own."""
        return np.asarray(self.facts.get("track", np.arange(len(self))))

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        values = self.observed[np.arange(len(self)), slice(None)]
        return np.asarray(values, dtype=dtype or np.complex64)

    def __getitem__(self, samples: int | slice | np.ndarray | list[int]) -> "CSI":
        if isinstance(samples, tuple):
            raise ValueError("a data set is indexed by sample only; use numpy.asarray(data)[...]")
        rows = np.atleast_1d(np.arange(len(self))[samples])
        return replace(
            self,
            observed=_Selection(self.observed, rows, slice(None)),
            target=None if self.target is None else _Selection(self.target, rows, slice(None)),
            facts={name: np.asarray(values)[rows] for name, values in self.facts.items()},
        )

    def __repr__(self) -> str:
        target = f", subcarrier_offset={self.subcarrier_offset}" if self.subcarrier_offset else ""
        return f"CSI(shape={self.shape}{target}, grid={self.grid!r}, facts={list(self.facts)})"

    def band(self, start: int, stop: int) -> Band:
        """Return subcarriers `start` to `stop`, counted from the observed band's first."""
        stored = [(0, self.observed)]
        if self.target is not None:
            stored.append((self.subcarrier_offset, self.target))
        for first, band in stored:
            if first <= start < stop <= first + band.shape[3]:
                return _Selection(band, np.arange(len(self)), slice(start - first, stop - first))
        held = " and ".join(f"{first}:{first + band.shape[3]}" for first, band in stored)
        raise ValueError(
            f"subcarriers {start}:{stop} are not in one band of the data, which holds {held}; "
            "pick the observed range with subcarriers and the predicted one with subcarrier_offset"
        )


def as_csi(data: Any) -> CSI:
    """Wrap a bare array or tensor as a data set on an unknown grid."""
    if isinstance(data, CSI):
        return data
    return CSI(data if hasattr(data, "detach") else np.asarray(data))
