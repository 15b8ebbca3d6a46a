"""A data set as named arrays, and back: how .npz and .mat keep one, and users' files give one."""

import json
import math
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cpmamba.csi import CSI, Band, Grid
from cpmamba.io.arrays import Array
from cpmamba.io.axes import STANDARD, Axes, fit
from cpmamba.io.bands import Joined
from cpmamba.io.choice import Choice, Contents
from cpmamba.io.layouts import LAYOUTS

VERSION = 2  # 1 had no mask, no timestamps and no cpmamba_version
SECONDS = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}  # of each unit in one second
TIMESTAMPS = [*(f"timestamps_{unit}" for unit in SECONDS), "timestamps"]
KNOWN_FACTS = {"speed_kmh", "track"}
RESERVED = {"csi", "csi_axes", "cpmamba_version", "target", "subcarrier_offset", "origin"}
RESERVED |= Grid.model_fields.keys()


def as_text(values: np.ndarray) -> np.ndarray:
    """Decode bytes, which is how HDF5 keeps text. Other values stay as they are."""
    return np.char.decode(values, "utf-8", "replace") if values.dtype.kind == "S" else values


def dates_as_text(values: np.ndarray) -> np.ndarray:
    """Spell out dates and durations, for which HDF5 and MATLAB have no plain type."""
    return values.astype(str) if values.dtype.kind in "Mm" else values


def split(data: CSI, suffix: str) -> tuple[dict[str, Band], dict[str, Any]]:
    """Return the bands, and everything else, under the names that `assemble` knows."""
    facts: dict[str, np.ndarray] = {}
    for own, values in data.facts.items():
        if (name := _fact_name(own, suffix)) in facts:
            raise ValueError(f"two facts would be named {name!r} in {suffix}; use .h5")
        facts[name] = values
    bands = {"csi": data.observed, "target": data.target, "mask": data.mask}
    fields = {"cpmamba_version": VERSION, **data.grid.model_dump(exclude_defaults=True)}
    if data.target is not None:
        fields["subcarrier_offset"] = data.subcarrier_offset
    if data.timestamps_s is not None:
        fields["timestamps_s"] = data.timestamps_s
    if data.origin:
        fields["origin"] = json.dumps(dict(data.origin))
    return {name: band for name, band in bands.items() if band is not None}, fields | facts


def _fact_name(name: str, suffix: str) -> str:
    """Change a name that MATLAB forbids, or that would be read back as something else."""
    if suffix == ".mat":
        name = re.sub(r"\W", "_", name, flags=re.ASCII)
        name = (name if name[:1].isalpha() else f"fact_{name}")[:63]
    return f"fact_{name}" if name in {*RESERVED, "mask", *TIMESTAMPS} else name


def assemble(
    contents: Contents,
    choice: Choice,
    path: object,
    mask: str | None,
    timestamps: str | None,
    grid: Mapping[str, Any],
) -> CSI:
    """Make the data set of the chosen arrays, with what the arrays beside them say.

    `grid` holds the fields that the user stated, and the file's own are then not read.
    """
    axes = Axes(choice.names, choice.parts[0].shape, path)
    beside = _beside(contents.variables, choice.variable)
    data = _bands(choice, axes, beside)

    def is_fact(array: Array) -> bool:
        vectors = [(len(data), 1), (1, len(data))] if contents.matlab else []
        return array.shape in [(len(data),), *vectors] and array.dtype.kind in "biufcSUMm"

    def is_meant_as_fact(array: Array) -> bool:
        """A track's positions or a recording's speed at each frame are not, and are passed over."""
        return array.size == len(data) or (len(data) > 1 and array.size == max(array.shape))

    def side_array(given: str | None, usual: list[str], axis: int, option: str) -> tuple[str, Any]:
        """Take the array that the user named, or else the one with a usual name."""
        if given is not None:
            name = given and contents.find(given)
            beside.pop(name.rpartition("/")[2], None)
            return name, contents.variables.get(name)
        for name in filter(beside.__contains__, usual):
            if beside[name].shape != (len(data),):
                return name, beside.pop(name)
            if len(data) == axes.lengths[axis] > 1:
                raise ValueError(
                    f"{name} may have one value per sample or one per {axes.names[axis]}; add "
                    f'--{option} "" for the first or --{option} {name} for the second'
                )
        return "", None

    name, array = side_array(mask, ["mask"], -1, "mask")
    if array is not None:
        data = replace(data, mask=axes.mask(name, array, contents.matlab))
    given, _, unit = (None, "", "") if timestamps is None else timestamps.partition(":")
    time = axes.names.index("time") if "time" in axes.names else 0
    name, array = side_array(given, TIMESTAMPS, time, "timestamps")
    if array is not None:
        data = replace(data, timestamps_s=_seconds(name, array, unit, axes, named=bool(given)))

    facts = dict(data.facts)
    for name, array in beside.items():
        if name in KNOWN_FACTS and array.size == 1:
            facts[name] = array.load().ravel().repeat(len(data))
        elif name not in RESERVED and (
            is_fact(array) or (name in KNOWN_FACTS and is_meant_as_fact(array))
        ):
            facts[name] = as_text(array.load().ravel())
    stated = {
        name: beside[name].load().squeeze().tolist()
        for name in _grid_names(beside)
        if name not in grid
    }
    origin = {**data.origin, **_origin(beside.get("origin"))}
    return replace(data, grid=data.grid.replace(**stated), facts=facts, origin=origin)


def _beside(variables: Mapping[str, Array], chosen: str) -> dict[str, Array]:
    """Return the other arrays at the top level and at the CSI's own, by their last names."""
    levels = dict.fromkeys(["", chosen.partition(",")[0].rpartition("/")[0]])
    return {
        name.rpartition("/")[2]: array
        for level in levels
        for name, array in variables.items()
        if name.rpartition("/")[0] == level and array.size and name not in chosen.split(",")
    }


def _bands(choice: Choice, axes: Axes, beside: dict[str, Array]) -> CSI:
    def band(array: Array | None) -> Band:
        if array is None or not array.size or (array.is_complex == ("complex" in axes.names)):
            raise ValueError(f"the array that goes with {choice.variable} is not CSI of its form")
        return Axes(axes.names, array.shape, axes.path).band(array)

    observed, target, offset = band(choice.parts[0]), None, 0
    for array in choice.parts.values():
        pairs = zip(axes.names, array.shape, axes.lengths, strict=True)
        if any(length != first for name, length, first in pairs if name != "time"):
            raise ValueError(f"its parts of shape {axes.lengths} and {array.shape} do not fit")
    if 1 in choice.parts:
        observed = Joined(observed, band(choice.parts[1]))
    layout = LAYOUTS[choice.layout] if choice.layout else None
    if layout and 2 in choice.parts:
        target, offset = band(choice.parts[2]), round(observed.shape[3] * (1 + layout.gap))
        if choice.parts[2].shape != choice.parts[1].shape:
            raise ValueError("its uplink and downlink futures differ in length")
    elif {"target", "subcarrier_offset"} <= beside.keys():
        target = band(fit(beside["target"], axes.names, STANDARD))
        offset = int(beside["subcarrier_offset"].load().item())

    origin: dict[str, Any] = {"layout": choice.layout} if layout else {}
    grid = Grid(user_antennas=math.prod(axes.of("user_antenna")))
    if 1 in choice.parts:
        origin["history_frames"] = axes.of("time")[0]
    data = CSI(observed, grid, target, offset, origin=origin)
    return layout.describe(data, axes) if layout else data


def _seconds(name: str, array: Array, unit: str, axes: Axes, named: bool) -> np.ndarray | None:
    """Return timestamps as [sample, time] or [1, time]."""
    if unit and unit not in SECONDS:
        raise ValueError(f"the unit of timestamps is one of {', '.join(SECONDS)}, not {unit!r}")
    unit = unit or next((unit for unit in SECONDS if name.endswith(f"_{unit}")), "")
    frames = math.prod(axes.of("time"))
    if (times := axes.times(array)) is None or array.dtype.kind not in "iufMm":
        if not unit and not named:
            return None
        raise ValueError(
            f"its timestamps {name} need a number for each of {frames} frames, or for each sample "
            f"and frame, but hold {array.dtype} of shape {array.shape}"
        )
    values = times.load().reshape(-1, frames)
    if values.dtype.kind in "Mm":
        return (values - values.min()) / np.timedelta64(1, "s")
    values = values.astype(np.float64)
    if not unit and frames > 1 and np.median(steps := np.diff(values)) >= 1:
        if not named and np.ptp(steps) == 0:
            return None  # a count of frames
        raise ValueError(
            f"the unit of {name} is unclear, as frames lie {np.median(steps):g} apart; "
            f"add --timestamps {name}:us, or s, ms or ns"
        )
    return values / SECONDS[unit or "s"]


def _grid_names(beside: Mapping[str, Array]) -> list[str]:
    """`array` is a common name, so it is the geometry only if it holds three counts."""

    def is_geometry(array: Array) -> bool:
        numbers = array.size == 3 and array.dtype.kind in "iuf"
        return numbers and all(n >= 1 and n % 1 == 0 for n in array.load().ravel().tolist())

    names = [name for name in Grid.model_fields if name in beside]
    return [name for name in names if name != "array" or is_geometry(beside[name])]


def _origin(array: Array | None) -> dict[str, Any]:
    """Read `origin` if it is a JSON object, and not a position or a remark."""
    if array is None or array.dtype.kind not in "SU" or array.size != 1:
        return {}
    try:
        origin = json.loads(array.load().item())
    except ValueError:
        return {}
    return origin if isinstance(origin, dict) else {}
