import numpy as np
import pytest

import cpmamba
from cpmamba.classical import pad
from cpmamba.csi import CSI, Grid

PAD = cpmamba.load("pad")


def white(*shape):
    return np.random.default_rng(0).normal(size=(*shape, 2)).view(complex)[..., 0] / 2**0.5


def one_path_per_bin():
    """A 3 x 2 array of two polarisations, with far more Doppler shifts than one filter holds."""
    doppler = np.random.default_rng(1).uniform(-0.1, 0.1, (3, 2, 2, 8))
    bins = white(3, 2, 2, 8) * np.exp(2j * np.pi * doppler * np.arange(20).reshape(-1, 1, 1, 1, 1))
    return np.fft.fftn(bins, axes=(1, 2, 4)).reshape(1, 20, 12, 8)


def test_each_bin_has_a_filter_of_its_own(noisy, nmse):
    channel = one_path_per_bin()
    history, future = noisy(channel[:, :16], 25), channel[:, 16:]
    right, wrong = (
        nmse(PAD.predict(CSI(history, Grid(array=array))), future)
        for array in ((3, 2, 2), (12, 1, 1))
    )
    assert right < 0.3 * min(wrong, nmse(cpmamba.load("prony").predict(history), future))
    assert PAD.array is None


def test_evaluation_hands_over_the_geometry(monkeypatch):
    monkeypatch.setattr(pad, "_sparsest_array", None)
    two_antennas = np.tile(one_path_per_bin(), (1, 1, 2, 1))
    data = CSI(two_antennas, Grid(array=(3, 2, 2), user_antennas=2))
    assert cpmamba.evaluate("pad", data, snr_db=np.inf).nmse("pad") < 1e-4


def test_a_bare_array_costs_little(users, noisy, nmse):
    history, future = noisy(users(10)[:, :16]), users(10)[:, 16:]
    known = nmse(PAD.predict(CSI(history, Grid(array=(4, 4, 2)))), future)
    assert nmse(PAD.predict(history), future) < 1.1 * known < 0.04


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 1, 1), (5, 7, 3), (70, 2, 2)])
def test_a_constant_channel_stays(shape):
    np.testing.assert_allclose(PAD.predict(np.full((1, *shape), 2 - 1j)), 2 - 1j, rtol=1e-3)


def test_white_noise_is_forecast_near_zero():
    assert np.mean(abs(PAD.predict(white(1, 16, 32, 48), horizon=100)) ** 2) < 0.01


def test_requests_beyond_it_are_refused():
    with pytest.raises(ValueError, match="TDD only"):
        PAD.predict(white(1, 16, 4, 4), subcarrier_offset=4)
    with pytest.raises(ValueError, match="whole frames"):
        PAD.predict(white(1, 16, 4, 4), at=[0.5])
    with pytest.raises(ValueError, match="do not fit the grid's array"):
        PAD.predict(CSI(white(1, 16, 4, 4), Grid(array=(3, 1, 1))))
