import numpy as np
import pytest
import torch

from cpmamba.zoo import PREDICTORS

STATEFUL = ["spectral", "spectral-fast"]
EVERY = pytest.mark.parametrize("name", PREDICTORS)


@pytest.fixture(scope="module")
def track(users):
    """Three users over 52 frames: [user, time, antenna, subcarrier]."""
    return users(3, "paper-omni", frames=52, speeds_kmh=(40, 60, 80), columns=2, rows=2)


def as_new(predictor, frames):
    """Return what a new stream forecasts after these frames."""
    return run(predictor.stream(), frames)[:, -1]


def run(stream, frames):
    return np.stack([stream.step(frame) for frame in frames.swapaxes(0, 1)], 1)


@EVERY
def test_a_stream_repeats_the_first_frame_and_at_16_equals_a_window(
    shipped, track, noisy, nmse, name
):
    frames = noisy(track[:, :16])
    stream = shipped(name).stream()
    forecasts = run(stream, frames)
    assert nmse(forecasts[:, 0], frames[:, :1].repeat(4, 1)) < 1e-12
    window = shipped(name).forecast(frames)
    if name == "spectral-fast":  # whose stream has a longer filter
        assert nmse(forecasts[:, -1], track[:, 16:20]) < 1.1 * nmse(window.csi, track[:, 16:20])
    else:
        assert nmse(forecasts[:, -1], window.csi) < 1e-6
    np.testing.assert_allclose(stream.expected_nmse, window.expected_nmse, rtol=0.3)


@EVERY
def test_users_join_leave_and_move_without_affecting_each_other(shipped, track, noisy, nmse, name):
    frames = noisy(track[:, :22])
    stream = shipped(name).stream()
    for time in range(22):
        present = [0, 1] if time < 4 else [2, 1, 0] if time < 9 else [0, 2]
        forecast = stream.step(frames[present, time], users=[f"user {row}" for row in present])
    assert stream.users == ("user 0", "user 2")
    for row, alone in enumerate((frames[:1], frames[2:, 4:])):
        assert nmse(forecast[row : row + 1], run(shipped(name).stream(), alone)[:, -1]) < 1e-7


@EVERY
def test_every_way_to_drop_a_frame_is_the_same_and_costs_little(shipped, track, noisy, nmse, name):
    frames = noisy(track[:1, :22])
    ways = [(None,), (frames[:, 18] * 9, [False]), (frames[:, 18] * np.nan,), (frames[:, 18] * 0,)]
    last = []
    for way in ways:
        stream = shipped(name).stream()
        run(stream, frames[:, :18])
        stream.step(*way)
        last.append(run(stream, frames[:, 19:])[:, -1])
        np.testing.assert_array_equal(last[-1], last[0])
    whole = run(shipped(name).stream(), frames)[:, -1]
    assert nmse(last[0], track[:1, 22:26]) < 2 * nmse(whole, track[:1, 22:26])


@EVERY
def test_a_bad_frame_leaves_the_stream_as_it_was(shipped, track, noisy, name):
    frames = noisy(track[:1, :19])
    stream, frame = shipped(name).stream(), frames[:, 0]
    with pytest.raises(ValueError, match="first frame"):
        stream.step(None)
    run(stream, frames[:, :17])[:] = 0
    for arguments, cause in [
        ((np.where(np.arange(48) == 3, np.nan, frame),), "subcarrier 3"),
        ((frame[..., :5],), "48 subcarriers"),
        ((frame.repeat(2, 0),), "users="),
        ((frame[0],), "3 axes"),
        ((frame.real,), "complex"),
        ((frame, [True, False]), "mask"),
        ((frame.repeat(2, 0), None, [7, 7]), "distinct"),
    ]:
        with pytest.raises(ValueError, match=cause):
            stream.step(*arguments)
    undisturbed = run(shipped(name).stream(), frames)
    np.testing.assert_array_equal(run(stream, frames[:, 17:]), undisturbed[:, 17:])


@EVERY
def test_outages_masks_and_an_empty_cell_stay_finite(shipped, track, name):
    stream, frames = shipped(name).stream(2), torch.from_numpy(track[:1])
    for time in range(18):
        stream.step(frames[:, time], mask=(torch.arange(48) > 1)[None, None])
    for _ in range(20):
        assert stream.step(None).abs().max() < 5 * frames.abs().max()
    assert stream.step(frames[:0, 0], users=[]).shape == (0, 2, 8, 48)
    assert stream.step(frames[:, 0], users=["new"]).isfinite().all()


@pytest.mark.parametrize("name", STATEFUL)
def test_carried_state_is_no_worse_than_windows(shipped, track, noisy, nmse, name):
    frames = noisy(track)
    streamed = run(shipped(name).stream(), frames[:, :48])
    scores = [
        [
            nmse(forecast, track[:, end : end + 4])
            for forecast in (streamed[:, end - 1], shipped(name).predict(frames[:, end - 16 : end]))
        ]
        for end in range(33, 49)
    ]
    stream, windows = np.mean(scores, 0)
    assert stream < windows


@pytest.mark.parametrize("name", STATEFUL)
@pytest.mark.parametrize("gain", [1, 1e-9])
def test_sixteen_frames_after_a_sudden_change_nothing_is_left_of_it(
    shipped, track, noisy, nmse, name, gain
):
    before, after = noisy(track[:1, :37]), noisy(track[2:, :16]) * np.float32(gain)
    forecast = run(shipped(name).stream(), np.concatenate([before, after], 1))[:, -1]
    assert nmse(forecast, as_new(shipped(name), after)) < 1e-6


@pytest.mark.parametrize("name", STATEFUL)
def test_streams_forecast_between_frames(shipped, track, nmse, name):
    forecast = run(shipped(name).stream(at=[0.5, 1.5]), track[:1, :40:2])[:, -1]
    assert nmse(forecast, track[:1, [39, 41]]) < 0.02


def test_a_long_stream_neither_drifts_nor_grows(shipped, noisy, nmse):
    rng = np.random.default_rng(0)
    time, antenna, subcarrier = np.ogrid[:120, :4, :12]
    period = sum(
        np.exp(
            2j * np.pi * (turns * time / 120 + rng.uniform() * antenna + rng.uniform() * subcarrier)
        )
        for turns in (-7, 3, 11)
    )
    frames, stream = noisy(period[None]), shipped("spectral-fast").stream()
    laps = [run(stream, frames)[:, -1] for _ in range(25)]
    assert nmse(laps[-1], laps[3]) < 1e-8
    assert nmse(laps[-1], period[None, :4]) < 0.05


@pytest.mark.parametrize("name", STATEFUL)
@pytest.mark.parametrize("pattern", ["every other frame", "hopping", "comb", "switching", "nulls"])
def test_regular_gaps_do_not_feed_on_themselves(shipped, track, noisy, nmse, name, pattern):
    frames, stream = noisy(track[:1, :48]), shipped(name).stream()
    antenna, subcarrier = np.ogrid[:8, :48]
    for time in range(30):
        frame, mask = {
            "every other frame": (frames[:, time], [time % 2 == 0]),
            "hopping": (frames[:, time], subcarrier % 2 == time % 2),
            "comb": (frames[:, time], subcarrier % 2 == 0),
            "switching": (frames[:, time], antenna % 2 == time % 2),
            "nulls": (frames[:, time] * (subcarrier % 24 > 0), None),
        }[pattern]
        forecast = stream.step(frame, mask)
    error = nmse(forecast, track[:1, 30:34] * ((subcarrier % 24 > 0) | (pattern != "nulls")))
    assert error < 0.08
    assert stream.expected_nmse.mean() > error / 5
    after, new = run(stream, frames[:, 30:46])[:, -1], as_new(shipped(name), frames[:, 30:46])
    if pattern == "nulls":  # which were filled in, and so are worth remembering
        assert nmse(after, track[:1, 46:50]) < 1.1 * nmse(new, track[:1, 46:50])
    else:
        assert nmse(after, new) < 1e-6


@pytest.mark.parametrize("name", STATEFUL)
@pytest.mark.parametrize(("user", "gain"), [(1, 1), (0, 0.01), (0, 2)])
def test_a_stream_admits_that_a_sudden_change_caught_it_out(
    shipped, track, noisy, nmse, name, user, gain
):
    stream, after = shipped(name).stream(), track[user : user + 1] * np.float32(gain)
    run(stream, noisy(track[:1, :32]))
    for time, frame in enumerate(noisy(after[:, 32:46]).swapaxes(0, 1), 33):
        error = nmse(stream.step(frame), after[:, time : time + 4])
        assert error < min(1.5, 5 * stream.expected_nmse.mean())


@pytest.mark.parametrize("snr_db", [0, 18])
def test_noise_and_fades_are_no_sudden_change(shipped, users, noisy, snr_db):
    frames = noisy(users(10, "paper-omni", frames=150, columns=1, rows=1, subcarriers=12), snr_db)
    forecasts = run(shipped("spectral-fast").stream(), frames)[:, 16:]
    assert np.mean(forecasts[:, :, 0] == forecasts[:, :, 3]) < 0.02


def test_a_wide_band_is_forecast_as_well_as_a_part_of_it(shipped, users, noisy, nmse):
    csi, predictor = users(2, subcarriers=500, columns=2, rows=2), shipped("spectral-fast")
    frames, future = noisy(csi[:, :16]), csi[:, 16:]
    part = nmse(predictor.predict(frames[..., :48]), future[..., :48])
    for forecast in (predictor.predict(frames), as_new(predictor, frames)):
        assert nmse(forecast, future) < 1.3 * part


@pytest.mark.parametrize("name", STATEFUL)
def test_a_user_who_returns_to_an_empty_cell_starts_afresh(shipped, track, noisy, name):
    frames, comb = noisy(track), (np.arange(48) % 2 == 0)[None, None]
    used, new = shipped(name).stream(), shipped(name).stream()
    run(used, frames[:1, :8])
    used.step(frames[:0, 0], users=[])
    for time in range(5):
        forecasts = [stream.step(frames[2:, time], comb, users=[0]) for stream in (used, new)]
        np.testing.assert_array_equal(*forecasts)
