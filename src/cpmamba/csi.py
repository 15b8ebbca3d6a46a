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
class BandView:
    """A band made from another as it is read. A subclass gives `__getitem__`, and any new shape."""

    band: Band

    @property
    def shape(self) -> tuple[int, ...]:
        return self.band.shape

    @property
    def dtype(self) -> np.dtype:
        return self.band.dtype


@dataclass(frozen=True, eq=False)
class _Selection(BandView):
    """Some samples, subcarriers and frames of a band, not yet read."""

    samples: np.ndarray
    subcarriers: slice = field(default_factory=lambda: slice(None))
    frames: slice = field(default_factory=lambda: slice(None))

    @property
    def shape(self) -> tuple[int, ...]:
        _, frames, antennas, width = self.band.shape
        frames, width = len(range(frames)[self.frames]), len(range(width)[self.subcarriers])
        return len(self.samples), frames, antennas, width

    def __getitem__(self, index: tuple[np.ndarray, slice], /) -> np.ndarray:
        frames = range(self.band.shape[1])[self.frames][index[1]]
        values = self.band[self.samples[index[0]], slice(frames.start, frames.stop, frames.step)]
        return values[..., self.subcarriers]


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
    `mask` is true where the observed band was sounded, and `timestamps_s` is each frame's time,
    as [sample, time]. An array given for either is broadcast.
    """

    observed: Band
    grid: Grid = field(default_factory=Grid)
    target: Band | None = None
    subcarrier_offset: int = 0
    facts: Mapping[str, np.ndarray] = field(default_factory=dict)
    origin: Mapping[str, Any] = field(default_factory=dict)
    mask: Band | None = None
    timestamps_s: np.ndarray | None = None

    def __post_init__(self) -> None:
        for name in ("observed", "target", "mask", "timestamps_s"):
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
        if isinstance(self.mask, np.ndarray | list):
            object.__setattr__(self, "mask", broadcast_mask(self.mask, self.shape))
        elif self.mask is not None and tuple(self.mask.shape) != self.shape:
            raise ValueError(f"the mask's shape {self.mask.shape} is not the data's, {self.shape}")
        if self.timestamps_s is not None:
            object.__setattr__(self, "timestamps_s", _check_times(self.timestamps_s, self.shape))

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
            observed=_Selection(self.observed, rows),
            target=None if self.target is None else _Selection(self.target, rows),
            facts={name: np.asarray(values)[rows] for name, values in self.facts.items()},
            mask=None if self.mask is None else _Selection(self.mask, rows),
            timestamps_s=None if self.timestamps_s is None else self.timestamps_s[rows],
        )

    def masked(self, mask: Any) -> "CSI":
        """Return the data with only what both `mask` and its own mask mark as observed."""
        mask = broadcast_mask(mask, self.shape)
        if self.mask is not None:
            mask = mask & self.mask[np.arange(len(self)), slice(None)]
        return replace(self, mask=mask)

    def between(self, start: int, stop: int) -> "CSI":
        """Return frames `start` to `stop` of every sample, lazily."""
        rows, total = np.arange(len(self)), self.shape[1]
        if not 0 <= start < stop <= total:
            raise ValueError(f"frames {start}:{stop} are not among the data's {total}")

        def cut(band: Band | None) -> Any:
            if band is None or (skipped := total - band.shape[1]) >= stop:
                return None
            return _Selection(band, rows, frames=slice(max(0, start - skipped), stop - skipped))

        target = cut(self.target)
        return replace(
            self,
            observed=cut(self.observed),
            target=target,
            subcarrier_offset=0 if target is None else self.subcarrier_offset,
            mask=cut(self.mask),
            timestamps_s=None if self.timestamps_s is None else self.timestamps_s[:, start:stop],
        )

    def within(self, start: int, stop: int) -> "CSI":
        """Return the subcarriers that `band` picks, as a data set with no target band."""
        band, times = self.band(start, stop), self.timestamps_s
        mask = None
        if self.mask is not None and start >= 0 and stop <= self.shape[3]:
            mask = _Selection(self.mask, np.arange(len(self)), slice(start, stop))
        times = None if times is None else times[:, -band.shape[1] :]
        return replace(
            self, observed=band, target=None, subcarrier_offset=0, mask=mask, timestamps_s=times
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


def broadcast_mask(mask: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Return a user's mask as a read-only view of booleans with this shape."""
    mask = mask.numpy(force=True) if hasattr(mask, "detach") else np.asarray(mask)
    if mask.dtype.kind != "b" and (mask.dtype.kind not in "iuf" or not np.isin(mask, (0, 1)).all()):
        raise ValueError("mask must hold only true (observed) and false (missing)")
    try:
        return np.broadcast_to(mask.astype(bool, copy=False), shape)
    except ValueError:
        raise ValueError(
            f"a mask of shape {mask.shape} does not broadcast against {tuple(shape)}"
        ) from None


def _check_times(times: Any, shape: tuple[int, ...]) -> np.ndarray:
    times = np.asarray(times)
    if times.dtype.kind not in "iuf" or times.shape not in (shape[:2], (1, shape[1]), shape[1:2]):
        raise ValueError(
            f"timestamps_s needs a number for each of {shape[1]} frames, as [time] or "
            f"[sample, time], but holds {times.dtype} of shape {times.shape}"
        )
    times = np.atleast_2d(times.astype(np.float64, copy=False))
    if len(wrong := np.argwhere(~np.isfinite(times))):
        raise ValueError("the timestamp of sample {}, frame {} is not finite".format(*wrong[0]))
    if len(wrong := np.argwhere(np.diff(times, prepend=-np.inf) < 0)):
        raise ValueError("time runs backwards at sample {}, frame {}".format(*wrong[0]))
    return np.broadcast_to(times, shape[:2])


def as_csi(data: Any) -> CSI:
    """Wrap a bare array or tensor as a data set on an unknown grid."""
    if isinstance(data, CSI):
        return data
    return CSI(data if hasattr(data, "detach") else np.asarray(data))
