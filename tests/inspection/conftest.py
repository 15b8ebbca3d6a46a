from typing import NamedTuple

import numpy as np
import pytest


class Channel(NamedTuple):
    """With each sample's true moments, in cycles per frame and per subcarrier."""

    clean: np.ndarray
    csi: np.ndarray
    shift: np.ndarray
    spread: np.ndarray
    delay_spread: np.ndarray


@pytest.fixture(scope="session")
def channel():
    """Sum paths with Jakes' Doppler shifts around `shift`, and exponential delays."""

    def make(shape=(3, 20, 4, 32), snr_db=20, doppler=0.05, shift=0.0, delay=0.03, paths=40):
        samples, frames, antennas, subcarriers = shape
        rng = np.random.default_rng(5)
        cycles = shift + doppler * np.cos(rng.uniform(0, 2 * np.pi, (samples, paths)))
        delays = rng.exponential(delay, (samples, paths))
        gains = np.exp(2j * np.pi * rng.random((samples, paths, antennas)))
        in_time = np.exp(2j * np.pi * cycles[..., None] * np.arange(frames))
        in_band = np.exp(-2j * np.pi * delays[..., None] * np.arange(subcarriers))
        clean = np.einsum("spt,spa,spk->stak", in_time, gains, in_band, optimize=True)
        clean /= np.sqrt(np.mean(abs(clean) ** 2, (1, 2, 3), keepdims=True))
        noise = rng.normal(size=(*shape, 2)).view(complex)[..., 0] / np.sqrt(2)
        csi = (clean + noise * 10 ** (-snr_db / 20)).astype(np.complex64)
        return Channel(clean, csi, cycles.mean(1), cycles.std(1), delays.std(1))

    return make
