"""What to simulate: the fields of a scenario, the presets, and TOML files."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import (
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from cpmamba.csi import MAX_OFFSET, Grid
from cpmamba.settings import Settings, unknown_name

SPLITS = {"train": 8_000, "validation": 1_000, "test": 10_000}  # samples in each, by default
_SPEED_RANGE = {"min_speed_kmh", "max_speed_kmh"}
_SPEED_FIELDS = {"speeds_kmh", *_SPEED_RANGE}
MAX_ANTENNAS = 4_096
MAX_SAMPLE_VALUES = 1 << 27  # 1 GiB of one band

Model = Literal["uma", "umi", "rma", "cdl-a", "cdl-b", "cdl-c", "cdl-d", "cdl-e"]
Pattern = Literal["directional", "omni"]
Polarization = Literal["V", "H", "VH", "cross"]


class Scenario(Settings):
    """One base station and where its users are. The defaults are the paper's set-up."""

    model: Model = Field(default="uma", description="uma, umi, rma, or cdl-a to cdl-e.")
    los: bool | Literal["random"] = Field(
        default=False, description="true, false or random. Not for CDL."
    )
    delay_spread_s: float = Field(default=300e-9, gt=0, le=1e-4, description="For CDL only.")
    path_loss: bool = Field(default=True, description="With shadowing. CDL has neither.")

    carrier_hz: float = Field(default=2.4e9, ge=0.5e9, le=100e9)
    spacing_hz: float = Field(default=180e3, gt=0, description="Between subcarriers.")
    subcarriers: PositiveInt = Field(default=48, description="In each band.")
    subcarrier_offset: int = Field(
        default=48,
        ge=-MAX_OFFSET,
        le=MAX_OFFSET,
        description="Of the downlink band; 0 leaves it out.",
    )
    interval_s: float = Field(default=0.5e-3, gt=0, description="Between frames.")
    frames: PositiveInt = 20

    columns: PositiveInt = Field(default=4, description="Of the base station's array.")
    rows: PositiveInt = 4
    polarization: Polarization = Field(default="VH", description="V, H, VH or cross.")
    element_spacing_wavelengths: PositiveFloat = 0.5
    pattern: Pattern = Field(default="directional", description="directional or omni.")
    height_m: float = Field(default=30.0, gt=1, description="Of the base station.")
    downtilt_deg: float = 7.0

    user_columns: PositiveInt = 1
    user_polarization: Polarization = "V"
    user_pattern: Pattern = Field(default="directional", description="It faces the way of travel.")
    user_height_m: float = Field(default=1.5, gt=1)
    distance_m: float = Field(
        default=200.0, ge=0, description="To the centre of the ring of users."
    )
    min_radius_m: float = Field(default=20.0, ge=0, description="Of that ring.")
    max_radius_m: NonNegativeFloat = 50.0
    sector_deg: float = Field(
        default=120.0, ge=0, le=360, description="Of it, towards the base station."
    )

    min_speed_kmh: NonNegativeFloat = 10.0
    max_speed_kmh: NonNegativeFloat = 100.0
    speeds_kmh: tuple[NonNegativeFloat, ...] = Field(
        default=(), description="Speeds to take in turn, in place of the range."
    )

    @field_validator("model", "pattern", "user_pattern", mode="before")
    @classmethod
    def _in_any_case(cls, name: Any) -> Any:
        return name.lower() if isinstance(name, str) else name

    @field_validator("speeds_kmh", mode="before")
    @classmethod
    def _one_or_several(cls, speeds: Any) -> Any:
        return np.ravel(speeds).tolist()

    @model_validator(mode="after")
    def _check(self) -> Self:
        for low, high in (("min_speed_kmh", "max_speed_kmh"), ("min_radius_m", "max_radius_m")):
            if getattr(self, low) > getattr(self, high):
                raise ValueError(
                    f"{low} ({getattr(self, low):g}) is above {high} ({getattr(self, high):g})"
                )
        if self.antennas > MAX_ANTENNAS:
            raise ValueError(f"{self.antennas:,} antennas are past the limit of {MAX_ANTENNAS:,}")
        if self.frames * self.antennas * self.subcarriers > MAX_SAMPLE_VALUES:
            raise ValueError(
                f"frames x antennas x subcarriers is past the limit of {MAX_SAMPLE_VALUES:,}"
            )
        return self

    @property
    def array(self) -> tuple[int, int, int]:
        """The base station's columns, rows and polarisations."""
        return self.columns, self.rows, _ports(self.polarization)

    @property
    def user_array(self) -> tuple[int, int, int]:
        return self.user_columns, 1, _ports(self.user_polarization)

    @property
    def antennas(self) -> int:
        """The length of the antenna axis: the user's antennas times the base station's."""
        return self.grid.user_antennas * self.columns * self.rows * self.array[2]

    @property
    def grid(self) -> Grid:
        return Grid(
            carrier_hz=self.carrier_hz,
            spacing_hz=self.spacing_hz,
            interval_s=self.interval_s,
            array=self.array,
            user_antennas=self.user_columns * self.user_array[2],
        )


def _ports(polarization: Polarization) -> int:
    return 1 if polarization in ("V", "H") else 2


# After RAN1's work on CSI prediction: 32 ports every 5 ms, and users of two antennas.
_3GPP = Scenario(
    los="random",
    carrier_hz=2e9,
    subcarrier_offset=0,
    interval_s=5e-3,
    columns=8,
    rows=2,
    polarization="cross",
    height_m=25.0,
    user_polarization="VH",
    user_pattern="omni",
    min_speed_kmh=6.0,
    max_speed_kmh=60.0,
)
_OBSERVATIONS = {"3gpp-5": 5, "3gpp-10": 10}  # frames of history, before the 4 to predict

PRESETS = {
    "paper": Scenario(),
    "paper-omni": Scenario(user_pattern="omni"),
    "umi-nlos": Scenario(model="umi"),
    "umi-los": Scenario(model="umi", los=True),
    **{name: _3GPP.replace(frames=frames + 4) for name, frames in _OBSERVATIONS.items()},
}


def default_frames(origin: Mapping[str, Any]) -> int:
    """Return the frames of history that go with a data set's preset: the paper's 16 for most."""
    return _OBSERVATIONS.get(str(origin.get("preset")), 16)


def resolve(preset: str | Path, overrides: dict[str, Any]) -> tuple[str, Scenario]:
    """Return the preset's name and its scenario, from a name or a TOML file, with overrides."""
    name = str(preset)
    if name.lower().endswith(".toml"):
        try:
            fields = tomllib.loads(Path(preset).read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            raise ValueError(f"cannot read {preset} as UTF-8 TOML: {error}") from None
        for key in fields.keys() & {"samples", "seed", "split", "out"}:
            raise ValueError(
                f"{key} is no field of a scenario; give it as --{key}, not in {preset}"
            )
        if overrides.keys() & _SPEED_FIELDS:  # the file's list or range gives way to the other
            stale = _SPEED_RANGE if "speeds_kmh" in overrides else {"speeds_kmh"}
            fields = {key: value for key, value in fields.items() if key not in stale}
        name, overrides = str(fields.pop("preset", "paper")), fields | overrides
    if np.size(overrides.get("speeds_kmh", ())) and overrides.keys() & _SPEED_RANGE:
        raise ValueError("give speeds_kmh, or min_speed_kmh and max_speed_kmh, not both")
    if name not in PRESETS:
        raise unknown_name("preset", name, PRESETS)
    return name, PRESETS[name].replace(**overrides)
