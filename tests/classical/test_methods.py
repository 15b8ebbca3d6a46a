import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import j0

from cpmamba.classical.hold import Hold
from cpmamba.classical.prony import Prony
from cpmamba.classical.prony_2d import Prony2D
from cpmamba.classical.wiener import Wiener
from cpmamba.csi import CSI, Grid

FITTING = [Prony(), Prony2D(), Wiener()]
ALL = [Hold(), *FITTING]


def white(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=(*shape, 2)).view(complex)[..., 0] / 2**0.5


def paths(times=range(20), tones=range(48), antennas=8, count=3):
    """Two samples, each a few paths with a Doppler shift and a delay of their own."""
    doppler, delay = np.random.default_rng(1).uniform(-0.4, 0.4, (2, 2, count, 1))
    time, tone = np.exp(2j * np.pi * doppler * times), np.exp(2j * np.pi * delay * tones)
    return np.einsum("spt,spa,spf->staf", time, white(2, count, antennas), tone)


def nmse(forecast, truth):
    return np.sum(abs(forecast - truth) ** 2) / np.sum(abs(truth) ** 2)


@pytest.mark.parametrize("predictor", FITTING, ids=repr)
def test_discrete_paths_are_continued(predictor):
    channel = paths()
    assert nmse(predictor.predict(channel[:, :16]), channel[:, 16:]) < 1e-4


@pytest.mark.parametrize("predictor", ALL, ids=repr)
@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 4, 12), (2, 1, 1), (5, 2, 3), (16, 32, 48)])
def test_a_constant_channel_stays(predictor, shape):
    np.testing.assert_allclose(predictor.predict(np.full((1, *shape), 2 - 1j)), 2 - 1j, rtol=0.02)


@pytest.mark.parametrize("predictor", FITTING, ids=repr)
def test_white_noise_is_forecast_near_zero(predictor):
    assert np.mean(abs(predictor.predict(white(2, 16, 32, 48))) ** 2) < 0.05


@pytest.mark.parametrize("predictor", ALL, ids=repr)
@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(
    frames=st.sampled_from([1, 2, 3, 5, 16, 70]),
    antennas=st.sampled_from([1, 2, 20]),
    tones=st.sampled_from([1, 2, 3, 13]),
    horizon=st.sampled_from([1, 4, 300]),
    offset=st.sampled_from([0, 1, -7, 500, -1_000_000]),
    noise=st.sampled_from([0, 0.1, 100]),
    growth=st.sampled_from([1, 1.5]),
)
def test_no_input_explodes(predictor, frames, antennas, tones, horizon, offset, noise, growth):
    history = paths(range(frames), range(tones), antennas, count=6)
    history = (history + noise * white(*history.shape)) * growth ** np.arange(frames)[:, None, None]
    offset = offset if isinstance(predictor, Hold | Prony2D) else 0
    future = predictor.predict(history, horizon, subcarrier_offset=offset)
    assert future.shape == (2, horizon, antennas, tones)
    assert (abs(future) ** 2).mean((2, 3)).max() < 4 * (abs(history) ** 2).mean((2, 3)).max()


@pytest.mark.parametrize("predictor", FITTING, ids=repr)
def test_batch_scale_phase_and_antenna_order_do_not_matter(predictor):
    history = paths(range(16)) + np.reshape([0.1, 3], (2, 1, 1, 1)) * white(2, 16, 8, 48)
    together = predictor.predict(history)
    alone = predictor.predict(1e-9j * history[1:, :, ::-1])[:, :, ::-1] / 1e-9j
    assert nmse(alone, together[1:]) < 1e-7


def test_hold_repeats_the_last_observed_value_in_any_band():
    history, mask = white(1, 4, 2, 3), np.ones((4, 2, 3), bool)
    history[:, 3], mask[2, 0, 1] = np.nan, False
    expected = np.where(mask[2], history[0, 2], history[0, 1])
    future = Hold().predict(history, at=[0.5, 9], subcarrier_offset=3, mask=mask)
    np.testing.assert_allclose(future[0], [expected] * 2, rtol=1e-6)


def test_prony_matches_least_squares_on_the_last_nine_frames():
    history = paths(range(16))[:1] + 0.1 * white(1, 16, 8, 48)
    series = history.reshape(16, -1)
    taps = np.linalg.lstsq(series[7:15].T, series[15])[0]
    for _ in range(4):
        series = np.vstack([series, taps @ series[-8:]])
    assert nmse(Prony().predict(history).reshape(4, -1), series[16:]) < 1e-9


def test_prony_2d_matches_a_loop_over_patches():
    history = paths(range(16), antennas=16, count=30)[0] + 0.01 * white(16, 16, 48)
    patches = np.lib.stride_tricks.sliding_window_view(history, (13, 24), (0, 2))
    patches = patches.reshape(-1, 13 * 24)
    patches = np.vstack([patches, patches[:, ::-1].conj()])
    gram = patches.conj().T @ patches
    ridge = 1e-5 * gram.diagonal().mean() * np.eye(288)
    taps = np.linalg.solve(gram[:288, :288] + ridge, gram[:288, 288:])
    total, cover, blend = np.zeros((16, 48), complex), np.zeros(48), np.hanning(26)[1:-1]
    for start in range(25):
        patch = history[4:, :, start : start + 24].transpose(1, 0, 2).reshape(16, -1)
        total[:, start : start + 24] += blend * (patch @ taps)
        cover[start : start + 24] += blend
    assert nmse(Prony2D().predict(history[None], 1)[0, 0], total / cover) < 1e-8


@pytest.mark.parametrize("offset", [48, -48, 10, -10, 100, -100])
def test_prony_2d_reaches_bands_above_and_below(offset):
    future = Prony2D().predict(paths(range(16)), subcarrier_offset=offset)
    assert nmse(future, paths(range(16, 20), range(offset, offset + 48))) < 1e-4


def test_prony_2d_keeps_every_beam_that_holds_signal():
    channel = paths(antennas=64, count=30)
    assert nmse(Prony2D().predict(channel[:, :16]), channel[:, 16:]) < 1e-3


def test_requests_beyond_a_method_are_refused():
    for predictor in (Prony(), Wiener()):
        with pytest.raises(ValueError, match="TDD only"):
            predictor.predict(paths(), subcarrier_offset=48)
    for predictor in (Prony(), Prony2D()):
        with pytest.raises(ValueError, match="whole frames"):
            predictor.predict(paths(), at=[0.5])


def test_wiener_gives_instants_between_frames():
    future = Wiener().predict(paths(range(16)), at=[0, 0.3, 2.5])
    assert nmse(future, paths(np.array([15, 15.3, 17.5]))) < 1e-4


@pytest.mark.parametrize("fitted", [False, True])
@pytest.mark.parametrize("noise", [1e-3, 0.1])
def test_wiener_reaches_the_bound_for_clarke_fading(fitted, noise):
    covariance = j0(2 * np.pi * 0.08 * (np.arange(20)[:, None] - np.arange(20)))
    root = np.linalg.cholesky(covariance + 1e-9 * np.eye(20))
    train, test = np.einsum("tu,ksuaf->kstaf", root, white(2, 4, 20, 32, 48))
    cross = covariance[:16, 16:]
    taps = np.linalg.solve(covariance[:16, :16] + noise * np.eye(16), cross)
    bound = 1 - (cross * taps).sum(0).mean()

    predictor = Wiener.fit(train) if fitted else Wiener()
    forecast = predictor.forecast(test[:, :16] + noise**0.5 * white(4, 16, 32, 48, seed=1))
    assert nmse(forecast.csi, test[:, 16:]) == pytest.approx(bound, rel=0.1)
    assert forecast.expected_nmse.mean() == pytest.approx(bound, rel=0.25)


def test_wiener_knows_what_it_cannot_predict():
    assert Wiener().forecast(white(2, 16, 32, 48)).expected_nmse.min() > 0.9
    assert Wiener().forecast(paths(), at=[512, 1024]).expected_nmse.min() > 0.8


def test_fitted_wiener_is_tied_to_its_frame_interval():
    fitted = Wiener.fit(CSI(paths(), Grid(interval_s=5e-4)))
    with pytest.raises(ValueError, match="interval_s"):
        fitted.predict(CSI(paths(), Grid(interval_s=5e-3)))
