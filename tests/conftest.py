from functools import cache
from pathlib import Path

import numpy as np
import pytest

import cpmamba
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


@pytest.fixture(scope="session")
def shipped():
    """Load a predictor once, so that its compiled graphs are shared between tests."""
    return cache(cpmamba.load)


@pytest.fixture(scope="session")
def users():
    """Simulate noise-free test users: `users(count, frames=..., any other scenario field)`."""

    @cache
    def simulate(count, preset="paper", **fields):
        return np.asarray(cpmamba.simulate(preset, count, seed=11, split="test", **fields))

    return simulate


@pytest.fixture(scope="session")
def noisy():
    def add(csi, snr_db=18):
        rng = np.random.default_rng(3)
        power = np.mean(np.abs(csi) ** 2, axis=(1, 2, 3), keepdims=True) * 10 ** (-snr_db / 10)
        noise = rng.normal(size=(*csi.shape, 2)).view(complex)[..., 0]
        return (csi + noise * np.sqrt(power / 2)).astype(np.complex64)

    return add


@pytest.fixture(scope="session")
def nmse():
    def mean_over_samples(forecast, truth):
        error, power = (
            np.sum(np.abs(np.asarray(part, complex)) ** 2, axis=(1, 2, 3))
            for part in (forecast - truth, truth)
        )
        return np.mean(error / power)

    return mean_over_samples
