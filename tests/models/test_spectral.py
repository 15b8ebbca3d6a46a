"""The shipped spectral models, as users call them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cpmamba.zoo.registry import CLASSICAL

BOTH = pytest.mark.parametrize("name", ["spectral", "spectral-fast"])


def paths(times, antennas, subcarriers, dopplers=(0.07, -0.02, 0.11), seed=0):
    """A few exact paths at any times and subcarriers, as one sample."""
    rng = np.random.default_rng(seed)
    gain = rng.normal(size=(len(dopplers), antennas, 2)).view(complex)[..., 0]
    in_time = np.exp(2j * np.pi * np.outer(dopplers, times))
    in_frequency = np.exp(-2j * np.pi * np.outer(rng.uniform(size=len(dopplers)), subcarriers))
    return np.einsum("pt,pa,pk->tak", in_time, gain, in_frequency)[None]


def white(*shape):
    return np.random.default_rng(1).normal(size=(*shape, 2)).view(complex)[..., 0]


@BOTH
@pytest.mark.parametrize("dopplers", [(0.0,), (0.07, -0.02, 0.11), (0.45, -0.4, 0.2)])
def test_exact_paths_continue_at_any_instant(shipped, nmse, name, dopplers):
    at = [0, 0.25, 1.5, 4]
    history = paths(np.arange(-15, 1), 8, np.arange(48), dopplers)
    assert nmse(shipped(name).predict(history, at=at), paths(at, 8, np.arange(48), dopplers)) < 0.01


@pytest.mark.parametrize(
    ("width", "offset"), [(48, 48), (48, -48), (48, 20), (48, -60), (300, 30), (300, -30)]
)
def test_exact_paths_continue_into_another_band(shipped, nmse, width, offset):
    history = paths(np.arange(-15, 1), 8, np.arange(width))
    forecast = shipped("spectral").predict(history, subcarrier_offset=offset)
    assert nmse(forecast, paths(np.arange(1, 5), 8, np.arange(width) + offset)) < 0.02


@BOTH
@pytest.mark.parametrize("shape", [(4, 1, 12), (64, 3, 13), (9, 256, 12), (16, 2, 3276)])
def test_the_corners_of_the_range_of_shapes(shipped, nmse, noisy, name, shape):
    frames, antennas, subcarriers = shape
    csi = paths(np.arange(frames + 2), antennas, np.arange(subcarriers), (0.05, -0.03))
    assert nmse(shipped(name).predict(noisy(csi[:, :frames], 30), 2), csi[:, frames:]) < 0.1


@BOTH
def test_antenna_order_phase_and_timing_do_not_matter(shipped, users, noisy, nmse, name):
    csi, predict = users(10), shipped(name).predict
    history = noisy(csi[:, :16])
    plain = predict(history)
    order, turn = np.random.default_rng(0).permutation(32), 3 * np.exp(1j)
    assert nmse(predict(turn * history[:, :, order]), turn * plain[:, :, order]) < 1e-6
    delay = np.exp(-2j * np.pi * 0.43 * np.arange(48))
    assert nmse(predict(history * delay), csi[:, 16:] * delay) < 1.2 * nmse(plain, csi[:, 16:])


@BOTH
@pytest.mark.parametrize("shape", [(16, 32, 48), (16, 1, 48), (5, 4, 12)])
def test_white_noise_gives_a_shrunk_forecast_that_says_so(shipped, nmse, name, shape):
    noise = white(12, shape[0] + 4, *shape[1:])
    forecast = shipped(name).forecast(noise[:, :-4])
    assert nmse(forecast.csi, noise[:, -4:]) < 1.05
    assert forecast.expected_nmse.mean() > 0.8


@pytest.mark.parametrize(
    ("name", "request_"),
    [
        ("spectral", {"subcarrier_offset": 1000}),
        ("spectral", {"at": [500]}),
        ("spectral-fast", {"at": [72, 500]}),
    ],
)
def test_what_is_out_of_reach_shrinks(shipped, users, noisy, name, request_):
    history = noisy(users(10)[5:, :16])
    forecast = shipped(name).forecast(history, **request_)
    assert np.mean(abs(forecast.csi) ** 2) < 0.05 * np.mean(abs(history) ** 2)
    assert forecast.expected_nmse.mean() > 0.8


@pytest.mark.parametrize(
    "shape", [(16, 1, 48), (16, 2, 48), (16, 4, 48), (16, 32, 12), (5, 32, 48)]
)
def test_spectral_beats_every_classical_method_on_small_input(shipped, users, noisy, nmse, shape):
    frames, antennas, subcarriers = shape
    csi = users(30)[:, : frames + 4, :antennas, :subcarriers]
    scores = {
        name: nmse(shipped(name).predict(noisy(csi[:, :frames])), csi[:, frames:])
        for name in ["spectral", *CLASSICAL]
    }
    assert min(scores, key=scores.get) == "spectral"


@pytest.mark.parametrize("snr_db", [0, 30, 200])
def test_spectral_beats_prony_2d_at_any_snr(shipped, users, noisy, nmse, snr_db):
    csi = users(30)
    ours, theirs = (
        nmse(shipped(name).predict(noisy(csi[:, :16], snr_db)), csi[:, 16:])
        for name in ("spectral", "prony-2d")
    )
    assert ours < theirs


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    shape=st.tuples(st.integers(2, 40), st.integers(1, 9), st.integers(4, 90)),
    kind=st.sampled_from(["noise", "constant", "spike", "ramp", "jump", "dead", "twins"]),
    horizon=st.integers(1, 16),
    offset=st.integers(-200, 200),
)
def test_spectral_never_diverges(shipped, shape, kind, horizon, offset):
    frames, antennas, subcarriers = shape
    time = np.arange(frames)[:, None, None]
    channel = paths(np.arange(frames), antennas, np.arange(subcarriers))
    history = {
        "noise": white(1, *shape),
        "constant": np.ones((1, *shape), complex),
        "spike": channel + 1e4 * (time == frames - 1) * (np.arange(subcarriers) == 2),
        "ramp": channel * 1.5**time,
        "jump": channel * np.where(time > frames - 3, -1, 1),
        "dead": channel * (np.arange(antennas)[:, None] == 0),
        "twins": channel[:, :, :1].repeat(antennas, 2),
    }[kind]
    forecast = shipped("spectral").forecast(history, horizon, subcarrier_offset=offset)
    assert np.abs(forecast.csi).max() < 10 * np.abs(history).max()
    assert ((forecast.expected_nmse >= 0) & (forecast.expected_nmse <= 1)).all()


@BOTH
@pytest.mark.parametrize(
    "live",
    [
        (np.arange(48) >= 8) & (np.arange(48) < 40),
        np.arange(48) != 24,
        (np.arange(32) >= 12)[:, None],
    ],
    ids=["guard bands", "null subcarrier", "dead antennas"],
)
def test_nulls_are_not_read_as_signal(shipped, users, noisy, nmse, name, live):
    history, future = noisy(users(10)[:, :16]), users(10)[:, 16:]
    forecast = shipped(name).forecast(history * live)
    error = nmse(forecast.csi, future * live)
    assert error < 2 * nmse(shipped(name).predict(history) * live, future * live)
    assert error / 3 < forecast.expected_nmse.mean() < 3 * error


def test_duplicated_antennas_do_not_hide_the_noise(shipped, users, noisy, nmse):
    history, future = noisy(users(10)[:, :16, :16]), users(10)[:, 16:, :16]
    twins = shipped("spectral").predict(history.repeat(2, 2))[:, :, ::2]
    assert nmse(twins, future) < 1.5 * nmse(shipped("spectral").predict(history), future)


@BOTH
@pytest.mark.parametrize("dropped", [slice(0, 15), slice(1, 16), slice(12, 16), slice(0, 16, 2)])
def test_expected_nmse_allows_for_dropped_frames(shipped, users, noisy, nmse, name, dropped):
    history = noisy(users(10)[:, :16])
    history[:, dropped] = np.nan
    forecast = shipped(name).forecast(history)
    assert 1 / 3 < forecast.expected_nmse.mean() / nmse(forecast.csi, users(10)[:, 16:]) < 4
