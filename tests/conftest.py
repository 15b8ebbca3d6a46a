from functools import cache
from pathlib import Path

import numpy as np
import pytest

from cpmamba.csi import CSI, Grid

REFERENCE = Path(__file__).parents[2] / "shared" / "reference"


@cache
def _expand(name):
    with np.load(REFERENCE / f"{name}.npz") as stored:
        parts = stored["gain"].astype(np.float32)
        cycles = stored["delay_s"][..., None] * (180e3 * np.arange(96))
        csi = (parts[..., 0] + 1j * parts[..., 1]) @ np.exp(-2j * np.pi * cycles).astype("c8")
        grid = Grid(
            carrier_hz=float(stored["carrier_hz"]),
            spacing_hz=180e3,
            interval_s=float(stored["interval_s"]),
        )
        csi *= stored["scale"].reshape(-1, 1, 1, 1)
        return CSI(csi, grid, facts={"speed_kmh": stored["speed_kmh"]})


@pytest.fixture(scope="session")
def reference():
    """Load a QuaDRiGa set by name: subcarriers 0:48 are its uplink and 48:96 its downlink."""
    if not REFERENCE.is_dir():
        pytest.skip("the QuaDRiGa reference channels are not beside this checkout")
    return _expand
