import numpy as np
import pytest


@pytest.fixture(scope="session")
def jumpy():
    """Give each frame its own phase, timing error (on 180 kHz) and gain; the last keeps none."""

    def add(csi, phase=np.pi, timing_s=50e-9, gain_db=0.0):
        draws = np.random.default_rng(5).uniform(-1, 1, (3, *csi.shape[:2], 1, 1))
        angle = phase * draws[0] + 2 * np.pi * 180e3 * timing_s * draws[1] * np.arange(csi.shape[3])
        factor = 10 ** (gain_db * draws[2] / 20) * np.exp(1j * angle)
        return (csi * factor / factor[:, -1:]).astype(np.complex64)

    return add


@pytest.fixture(scope="session")
def misfit():
    """1 - SGCS per subcarrier."""

    def mean(forecast, truth):
        forecast, truth = np.asarray(forecast, complex), np.asarray(truth, complex)
        powers = np.sum(np.abs(forecast) ** 2, 2) * np.sum(np.abs(truth) ** 2, 2)
        return 1 - np.mean(np.abs(np.sum(forecast.conj() * truth, 2)) ** 2 / powers)

    return mean
