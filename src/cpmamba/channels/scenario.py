"""What to simulate: the fields of a scenario, the presets, and TOML files."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from cpmamba.csi import Grid
from cpmamba.request import MAX_OFFSET
from cpmamba.settings import Settings, unknown_name

SPLITS = {"train": 8_000, "validation": 1_000, "test": 10_000}  # samples in each, by default
MAX_ANTENNAS = 4_096
MAX_SAMPLE_VALUES = 1 << 27  # 1 GiB of one band

Count = Annotated[int, Field(ge=1)]
Pattern = Literal["directional", "omni"]
Polarization = Literal["V", "H", "VH", "cross"]


class Scenario(Settings):
    """One base station and where its users are. The defaults are the paper's set-up."""

    model: Literal["uma", "umi", "rma", "cdl-a", "cdl-b", "cdl-c", "cdl-d", "cdl-e"] = "uma"
    los: bool | Literal["random"] = False  # a CDL model has its own
    delay_spread_s: Annotated[float, Field(gt=0, le=1e-4)] = 300e-9  # CDL only
    path_loss: bool = True  # with shadowing; CDL has neither

    carrier_hz: Annotated[float, Field(ge=0.5e9, le=100e9)] = 2.4e9
    spacing_hz: PositiveFloat = 180e3
    subcarriers: Count = 48
    subcarrier_offset: Annotated[int, Field(ge=-MAX_OFFSET, le=MAX_OFFSET)] = 48  # 0: one band
    interval_s: PositiveFloat = 0.5e-3
    frames: Count = 20

    columns: Count = 4
    rows: Count = 4
    polarization: Polarization = "VH"
    element_spacing_wavelengths: PositiveFloat = 0.5
    pattern: Pattern = "directional"
    height_m: Annotated[float, Field(gt=1)] = 30.0
    downtilt_deg: float = 7.0

    user_columns: Count = 1
    user_polarization: Polarization = "V"
    user_pattern: Pattern = "directional"  # facing the way that the user travels
    user_height_m: Annotated[float, Field(gt=1)] = 1.5
    # Users stand in a sector of a ring, which opens towards the base station.
    distance_m: NonNegativeFloat = 200.0  # from the base station to the ring's centre
    min_radius_m: NonNegativeFloat = 20.0
    max_radius_m: NonNegativeFloat = 50.0
    sector_deg: Annotated[float, Field(ge=0, le=360)] = 120.0

    min_speed_kmh: NonNegativeFloat = 10.0
    max_speed_kmh: NonNegativeFloat = 100.0
    speeds_kmh: tuple[NonNegativeFloat, ...] = ()  # taken in turn, in place of the range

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


PRESETS = {
    "paper": Scenario(),
    "paper-omni": Scenario(user_pattern="omni"),
    "umi-nlos": Scenario(model="umi"),
    "umi-los": Scenario(model="umi", los=True),
}


def resolve(preset: str | Path, overrides: dict[str, Any]) -> tuple[str, Scenario]:
    """Return the preset's name and its scenario, from a name or a TOML file, with overrides."""
    name = str(preset)
    if name.lower().endswith(".toml"):
        try:
            fields = tomllib.loads(Path(preset).read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            raise ValueError(f"cannot read {preset} as UTF-8 TOML: {error}") from None
        name, overrides = str(fields.pop("preset", "paper")), fields | overrides
    if name not in PRESETS:
        raise unknown_name("preset", name, PRESETS)
    return name, PRESETS[name].replace(**overrides)
