import numpy as np
import pytest

import cpmamba
from cpmamba.csi import Grid
from cpmamba.timeline import LONGEST_PAUSE, Clock, on_even_clock, split_in_time
from cpmamba.windows import Task, Windows


def numbered(ticks, **fields):
    """A recording whose values are their own tick, plus 1."""
    values = np.broadcast_to(np.asarray(ticks)[:, None, None] + 1, (1, len(ticks), 2, 3))
    return cpmamba.CSI(values.astype(np.complex64), **fields)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(("loss", "jitter"), [(0, 0.22), (0.1, 0.2), (0.5, 0.05)])
def test_timestamps_put_each_frame_on_its_tick(seed, loss, jitter):
    rng = np.random.default_rng(seed)
    ticks = np.flatnonzero(rng.random(300) >= loss)
    times = 1e6 + 1e-3 * (ticks + rng.uniform(-jitter, jitter, len(ticks)))
    data = on_even_clock(numbered(ticks, timestamps_s=times))
    expected = np.zeros(ticks[-1] + 1)
    expected[ticks] = ticks + 1
    np.testing.assert_array_equal(np.asarray(data)[0, :, 0, 0], expected[ticks[0] :])
    assert data.grid.interval_s == pytest.approx(1e-3, rel=0.05)


def test_steps_of_one_and_a_half_intervals_are_settled_by_their_neighbours():
    times = np.arange(5000) + np.random.default_rng(0).uniform(-0.3, 0.3, 5000)
    wrong = np.sum(np.diff(Clock.of(times[None]).ticks) != 1)
    assert wrong < np.sum(np.diff(times).round() != 1) / 3


def test_a_pause_is_shortened_and_no_window_lies_in_it():
    ticks = np.r_[:100, 10**6 : 10**6 + 100]
    data = numbered(ticks, timestamps_s=ticks / 200)
    assert on_even_clock(data).shape[1] == 200 + LONGEST_PAUSE
    windows = Windows(data, Task()).without_pauses()
    history, future = (part[:, :, 0, 0].real for part in windows.take(np.arange(len(windows))))
    assert len(windows) >= 9
    assert np.all(np.abs(future.max(1) - history.max(1) - 2.5) < 2)


def test_a_forecast_reads_lost_frames_as_dropped(shipped, users):
    history, kept = users(10)[:1, :16].copy(), np.r_[:9, 11:16]
    forecast = shipped("prony").predict(cpmamba.CSI(history[:, kept], timestamps_s=kept * 5e-4))
    history[:, 9:11] = 0
    np.testing.assert_array_equal(forecast, shipped("prony").predict(history))


def test_the_parts_of_a_recording_share_no_frame():
    ticks = np.arange(203)
    data = numbered(ticks, timestamps_s=ticks, mask=(ticks % 2)[:, None, None])
    parts = list(split_in_time(data).values())
    np.testing.assert_array_equal(np.concatenate([np.asarray(p) for p in parts], 1), data)
    for part in parts:
        np.testing.assert_array_equal(part.timestamps_s[0] + 1, np.asarray(part)[0, :, 0, 0])
        sounded = part.mask[np.zeros(1, int), slice(None)][0, :, 0, 0]
        np.testing.assert_array_equal(sounded, part.timestamps_s[0] % 2)


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        ([0, 2, 1], "backwards at sample 0, frame 2"),
        ([0, np.nan, 1], "finite"),
        ([0, 1], "3 frames"),
    ],
)
def test_bad_timestamps_name_the_cause(times, cause):
    with pytest.raises(ValueError, match=cause):
        numbered(range(3), timestamps_s=times)


def on_clock(times, interval_s=None):
    """Return the index of the frame at each tick, or -1, and the interval."""
    grid = Grid(interval_s=interval_s)
    data = on_even_clock(numbered(range(len(times)), timestamps_s=times, grid=grid))
    return np.asarray(data)[0, :, 0, 0].real - 1, data.grid.interval_s


@pytest.mark.parametrize("every", [2, 3, 5, 20])
def test_a_longer_interval_thins_a_recording(every):
    times = 1e-3 * (np.arange(601) + np.random.default_rng(0).uniform(-0.1, 0.1, 601))
    np.testing.assert_array_equal(on_clock(times, every * 1e-3)[0], np.arange(0, 601, every))


@pytest.mark.parametrize(("burst", "stated"), [(2, None), (3, None), (4, None), (9, 0.01)])
def test_a_short_burst_is_one_frame(burst, stated):
    ticks = np.r_[:20, 21:40]
    frames, interval_s = on_clock((ticks[:, None] + np.arange(burst) / 100).ravel() / 100, stated)
    expected = np.full(40, -1)
    expected[ticks] = burst * np.arange(1, 40) - 1
    np.testing.assert_array_equal(frames, expected)
    assert interval_s == pytest.approx(0.01, rel=0.01)


def test_a_clock_of_milliseconds_loses_no_frame():
    frames, interval_s = on_clock(np.floor(2.5 * np.arange(201)) / 1e3)
    np.testing.assert_array_equal(frames, np.arange(201))
    assert interval_s == pytest.approx(2.5e-3)


@pytest.mark.parametrize("stated", [1e-6, 4e-4, 7e-4, 1.5e-3, 1.0])
def test_an_interval_that_the_timestamps_contradict_is_refused(stated):
    with pytest.raises(ValueError, match=r"0\.001 s apart, which does not fit"):
        on_clock(np.arange(100) / 1e3, stated)
