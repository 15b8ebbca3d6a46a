"""What holds for every predictor that `load` knows."""

import numpy as np
import pytest
import torch

from cpmamba.zoo import PREDICTORS


@pytest.fixture(params=PREDICTORS)
def predictor(request, shipped):
    return shipped(request.param)


@pytest.fixture(scope="module")
def history(users, noisy):
    return noisy(users(10)[2::3, :16])


def test_numpy_gives_numpy_and_a_tensor_a_tensor(predictor, history):
    before = history.copy()
    forecast = predictor.forecast(history.astype(">c16"))
    assert (forecast.csi.shape, forecast.csi.dtype) == ((3, 4, 32, 48), np.complex64)
    assert forecast.expected_nmse.shape == (3, 4)
    np.testing.assert_array_equal(predictor.predict(torch.from_numpy(history)), forecast.csi)
    np.testing.assert_array_equal(history, before)


def test_a_sample_does_not_depend_on_its_batch(predictor, history, nmse):
    others = history * np.float32([1, 1e5, 1e-5])[:, None, None, None]
    assert nmse(predictor.predict(others)[:1], predictor.predict(history[:1])) < 1e-7


@pytest.mark.parametrize("scale", [1e-9, 1e6])
def test_the_output_scales_with_the_input(predictor, history, nmse, scale):
    unit = history / np.abs(history).std()
    assert nmse(predictor.predict(unit * scale) / scale, predictor.predict(unit)) < 1e-7


def test_a_dropped_frame_is_never_read_as_signal(predictor, users, history, nmse):
    zeroed, blank, junk = history.copy(), history.copy(), history.copy()
    zeroed[:, 9], blank[:, 9], junk[:, 9] = 0, np.nan, 1e3
    forecast = predictor.predict(zeroed)
    np.testing.assert_array_equal(predictor.predict(blank), forecast)
    mask = (np.arange(16) != 9)[:, None, None]
    np.testing.assert_array_equal(predictor.predict(junk, mask=mask), forecast)
    future = users(10)[2::3, 16:]
    assert nmse(forecast, future) < 2 * nmse(predictor.predict(history), future)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda csi: csi.real, "must be complex"),
        (lambda csi: csi[0], "4 axes"),
        (lambda csi: csi[:0], "empty"),
        (lambda csi: np.where(np.arange(48) == 5, np.nan, csi), "NaN"),
        (lambda csi: csi * 0, "no observed frame"),
    ],
)
def test_bad_histories_name_their_cause(predictor, history, spoil, cause):
    with pytest.raises(ValueError, match=cause):
        predictor.predict(spoil(history))


@pytest.mark.parametrize(
    "arguments",
    [
        {"horizon": 0},
        {"horizon": 2, "at": [1]},
        {"at": [-1]},
        {"subcarrier_offset": 0.5},
        {"mask": [1, 0]},
    ],
)
def test_bad_requests_are_refused(predictor, history, arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        predictor.predict(history, **arguments)


def test_a_callers_torch_settings_change_nothing(predictor, history):
    wanted = predictor.predict(history)
    torch.set_default_dtype(torch.float64)
    try:
        with torch.autocast("cpu"):
            np.testing.assert_array_equal(predictor.predict(history), wanted)
            assert predictor.stream().step(history[:, 0]).dtype == np.complex64
            assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


def test_a_history_padded_with_blank_frames_is_just_shorter(predictor, history, nmse):
    if predictor.accepts((1, 3, 32, 48), predictor.request()):
        padded = history * (np.arange(16) > 12)[:, None, None]
        assert nmse(predictor.predict(padded), predictor.predict(history[:, 13:])) < 1e-6
    else:
        with pytest.raises(ValueError, match="too few frames"):
            predictor.predict(history[:, 13:])
