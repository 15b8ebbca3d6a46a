import numpy as np
import pytest

STATEFUL = pytest.mark.parametrize("name", ["spectral", "spectral-fast"])


@pytest.fixture(scope="module")
def track(users):
    return users(3, "paper-omni", frames=52, speeds_kmh=(40, 60, 80), columns=2, rows=2)


def last(stream, frames):
    return [stream.step(frame) for frame in frames.swapaxes(0, 1)][-1]


@pytest.mark.parametrize("name", ["spectral", "spectral-fast", "prony-2d"])
@pytest.mark.parametrize("frames", [16, 30])
def test_a_stream_of_jumps_does_as_well_as_a_window(
    shipped, track, noisy, jumpy, misfit, name, frames
):
    history, future = jumpy(noisy(track[:1, :frames]), gain_db=2), track[:1, frames : frames + 4]
    stream = shipped(name).stream()
    window = misfit(shipped(name).predict(history[:, -16:]), future)
    assert misfit(last(stream, history), future) < 2 * window
    assert str(stream.conditioning) == "removed jumps of phase, timing and gain"
    assert misfit(last(shipped(name).stream(condition=False), history), future) > 3 * window


@STATEFUL
@pytest.mark.parametrize("factor", [np.exp(2j), 1.3])
def test_one_jump_does_not_interrupt_a_stream(shipped, track, noisy, nmse, name, factor):
    frames, future = noisy(track[:1, :26]), track[:1, 26:30]
    steady = nmse(last(shipped(name).stream(), frames), future)
    frames[:, :23] *= factor
    assert nmse(last(shipped(name).stream(), frames), future) < 3 * steady


def test_a_user_with_jumps_does_not_affect_one_without(shipped, track, noisy, jumpy, nmse):
    frames, predictor = noisy(track[:2, :24]), shipped("spectral-fast")
    frames[1:] = jumpy(frames[1:])
    stream = predictor.stream()
    together = last(stream, frames)
    assert stream.conditioning.jumps.any(1).tolist() == [False, True]
    for row in (0, 1):
        assert nmse(together[row, None], last(predictor.stream(), frames[row, None])) < 1e-7


def test_jumps_that_begin_later_are_caught(shipped, track, noisy, jumpy, misfit):
    frames, future = noisy(track[:1, :48]), track[:1, 48:]
    throughout = misfit(last(shipped("spectral-fast").stream(), jumpy(frames)), future)
    frames[:, 28:] = jumpy(frames[:, 28:])
    assert misfit(last(shipped("spectral-fast").stream(), frames), future) < 2 * throughout


def test_usual_nulls_stay_off_the_slow_path(shipped, track, noisy, nmse, monkeypatch):
    frames, future, live = noisy(track[:1, :40]), track[:1, 40:44], np.ones((8, 48), bool)
    live[2] = live[:, [0, 1, 2, 24, 46, 47]] = False
    whole, stream = (
        last(shipped("spectral-fast").stream(), frames),
        shipped("spectral-fast").stream(),
    )
    last(stream, frames[:, :16] * live)
    monkeypatch.delattr("cpmamba.stream.Stream._forecast_window")
    forecast = last(stream, frames[:, 16:] * live)
    assert nmse(forecast * live, future * live) < 1.5 * nmse(whole * live, future * live)


@STATEFUL
def test_a_burst_costs_a_stream_one_step(shipped, track, noisy, nmse, name):
    frames, future = noisy(track[:1, :24]), track[:1, 24:28]
    steady = nmse(last(shipped(name).stream(), frames), future)
    frames[:, 22, :, 10:25] = noisy(frames, -8)[:, 22, :, 10:25]
    assert nmse(last(shipped(name).stream(), frames), future) < 3 * steady


@pytest.mark.parametrize("name", ["spectral-fast", "prony"])
def test_nulls_are_zero_as_in_a_window_and_masked_values_are_not(shipped, track, name):
    frames, stream = track[:1, :18].copy(), shipped(name).stream()
    frames[..., :3], frames[:, :, 5], frames[:, 17] = 0, 0, 0
    for frame in frames.swapaxes(0, 1):
        forecast = stream.step(frame, mask=(np.arange(48) != 20)[None, None])
    window = shipped(name).predict(frames, mask=np.arange(48) != 20)
    np.testing.assert_array_equal(forecast == 0, window == 0)
    assert forecast[0, :, :5, 20].all()
    assert str(stream.conditioning) == "left out 3 null subcarriers; left out 1 dead antenna"
