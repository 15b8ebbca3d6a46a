"""How other tools arrange CSI. Each is one entry in `LAYOUTS`."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from cpmamba.csi import CSI
from cpmamba.io.axes import Axes, parse_axes


@dataclass(frozen=True)
class Layout:
    """`parts` start the names of the uplink's history, its future and the downlink's future."""

    axes: str
    matlab: bool = False  # axes of length 1 at the end are dropped
    parts: tuple[str, ...] = ()
    gap: float = 0  # between uplink and downlink, in widths of the band
    describe: Callable[[CSI, Axes], CSI] = lambda data, axes: data  # adds what the tool fixes

    @property
    def names(self) -> tuple[str, ...]:
        return parse_axes(self.axes)

    def sets(self, variables: Iterable[str]) -> dict[str, dict[int, str]]:
        """Group variables by what follows the part's name, such as _train and _test."""
        found: dict[str, dict[int, str]] = {}
        for variable in variables:
            for part, start in enumerate(self.parts):
                if match := re.fullmatch(f"{start}(_.*)?", variable):
                    found.setdefault(match[1] or "", {})[part] = variable
        return found


def _llm4cp(data: CSI, axes: Axes) -> CSI:
    (speeds, users), array = axes.of("sample"), tuple(axes.of("antenna"))
    grid = data.grid.replace(array=array)
    facts: dict[str, np.ndarray] = {"speed_index": np.arange(speeds)}
    if (data.shape[3], array) == (48, (4, 4, 2)):  # the published set-up
        grid = grid.replace(carrier_hz=2.4e9, spacing_hz=180e3, interval_s=5e-4)
        # The files hold no speeds. These are those of its test set and of its generator.
        if slowest := {10: 10.0, 900: 10.1}.get(speeds):
            facts = {"speed_kmh": np.linspace(slowest, 100, speeds).round(1)}
    return replace(data, grid=grid, facts={name: row.repeat(users) for name, row in facts.items()})


def _csi_4cast(data: CSI, axes: Axes) -> CSI:
    if data.shape[2:] != (32, 300):
        return data
    grid = data.grid.replace(carrier_hz=2.4e9, spacing_hz=30e3, interval_s=2.5e-3)
    return replace(data, grid=grid)


LAYOUTS = {
    "llm4cp": Layout(
        "sample sample time subcarrier antenna antenna antenna",
        matlab=True,
        parts=("H_U_his", "H_U_pre", "H_D_pre"),
        describe=_llm4cp,
    ),
    "csi-4cast": Layout(
        "sample antenna time subcarrier",
        parts=("H_U_hist", "H_U_pred", "H_D_pred"),
        gap=0.5,
        describe=_csi_4cast,
    ),
    "wifo": Layout("sample time antenna subcarrier", parts=("X_val",)),
    "sionna": Layout("sample sample user_antenna sample antenna time subcarrier"),
    "sionna-uplink": Layout("sample sample antenna sample user_antenna time subcarrier"),
    "quadriga": Layout("user_antenna antenna subcarrier time", matlab=True),
    "matlab-5g": Layout("subcarrier time user_antenna antenna", matlab=True),
    "deepmimo": Layout("sample user_antenna antenna subcarrier time"),
}
