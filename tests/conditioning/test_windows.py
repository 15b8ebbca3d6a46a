import numpy as np
import pytest

import cpmamba


@pytest.fixture(scope="module")
def channel(users, noisy):
    csi = users(10)[:6]
    return noisy(csi[:, :16]), csi[:, 16:]


@pytest.mark.parametrize("snr_db", [0, 18, np.inf])
@pytest.mark.parametrize("part", [np.s_[:], np.s_[:, :, :1], np.s_[:, :5], np.s_[:, :, :4, :12]])
@pytest.mark.parametrize("interval_s", [0.5e-3, 5e-3])
def test_coherent_input_is_left_untouched(shipped, users, noisy, snr_db, part, interval_s):
    csi = users(
        20, "paper-omni", interval_s=interval_s, max_speed_kmh=30 if interval_s > 1e-3 else 100
    )
    history = noisy(csi[:, :16], snr_db)[part]
    forecast = shipped("mean").forecast(history)
    assert str(forecast.conditioning) == ""
    np.testing.assert_array_equal(forecast.csi, shipped("mean").predict(history, condition=False))


def test_fading_that_aliases_many_times_is_not_taken_for_jumps(shipped, users, noisy):
    history = noisy(users(12, "paper-omni", interval_s=2e-2)[:, :16])
    assert str(shipped("mean").forecast(history).conditioning) == ""


@pytest.mark.parametrize("name", ["spectral", "spectral-fast", "prony-2d"])
def test_random_phase_and_timing_cost_little(shipped, channel, jumpy, misfit, name):
    history, future = channel
    forecast = shipped(name).forecast(jumpy(history))
    assert str(forecast.conditioning) == "removed jumps of phase and timing in 6 of 6 samples"
    coherent = misfit(shipped(name).predict(history), future)
    assert misfit(forecast.csi, future) < 2 * coherent
    assert misfit(shipped(name).predict(jumpy(history), condition=False), future) > 5 * coherent


@pytest.mark.parametrize("factor", [np.exp(2j), 1.6, np.exp(0.1j * np.arange(48))])
@pytest.mark.parametrize("frame", [1, 9, 15])
def test_after_one_jump_the_forecast_is_right_in_phase_too(shipped, channel, nmse, factor, frame):
    history, future = channel[0].copy(), channel[1]
    coherent = nmse(shipped("prony-2d").predict(history), future)
    history[:, :frame] *= factor
    assert nmse(shipped("prony-2d").predict(history), future) < 1.6 * coherent


def test_a_gain_that_jitters_is_forecast_at_its_usual_level(shipped, channel, nmse):
    static = channel[1][:, :1].repeat(16, 1)
    gain = 1 + 0.2 * (-1.0) ** np.arange(16)[:, None, None] * np.linspace(0.5, 1, 16)[:, None, None]
    assert nmse(shipped("mean").predict(static * gain), static[:, :4]) < 2e-3


def test_jumps_are_removed_across_dropped_frames_and_nulls(shipped, channel, jumpy, misfit):
    history, future = jumpy(channel[0]), channel[1]
    whole = misfit(shipped("spectral").predict(history)[..., 1:], future[..., 1:])
    history[:, [5, 15]], history[..., 0] = 0, 0
    forecast = shipped("spectral").forecast(history)
    assert forecast.conditioning.jumps[:, :2].all()
    assert misfit(forecast.csi[..., 1:], future[..., 1:]) < 3 * whole


@pytest.mark.parametrize("pattern", ["every 4th", "every 2nd", "uneven", "scattered", "joining"])
def test_jumps_are_found_without_runs_of_whole_frames(shipped, channel, jumpy, pattern):
    frame, antenna, _ = np.ogrid[:16, :32, :48]
    mask = {
        "every 4th": frame % 4 != 0,
        "every 2nd": frame % 2 == 1,
        "uneven": ~np.isin(frame, [1, 4, 5, 9, 12]),
        "scattered": np.random.default_rng(0).random((16, 32, 48)) > 0.15,
        "joining": (frame >= 13) | (antenna >= 8),
    }[pattern]
    found, false = (
        shipped("mean").forecast(history, mask=mask).conditioning
        for history in (jumpy(channel[0]), channel[0])
    )
    assert found.jumps[:, 0].all()
    assert not (false.jumps.any() or false.null_subcarriers.any() or false.bursts.any())


@pytest.mark.parametrize("frames", [[0], [7], [3, 11], [15]])
def test_a_burst_is_left_out_like_a_dropped_frame(shipped, channel, noisy, nmse, frames):
    hit, dropped = channel[0].copy(), channel[0].copy()
    hit[:, frames, :, 10:25] = noisy(hit, -8)[:, frames, :, 10:25]
    dropped[:, frames] = 0
    forecast = shipped("prony").forecast(hit)
    assert (forecast.conditioning.bursts == len(frames)).all()
    assert nmse(forecast.csi, shipped("prony").predict(dropped)) < 1e-6


@pytest.mark.parametrize("noise_remains", [False, True])
def test_dead_lines_at_most_double_the_error_on_the_rest(
    shipped, users, noisy, nmse, noise_remains
):
    csi, live = users(10)[:4], np.ones((32, 48), bool)
    live[[3, 20]] = live[:, [0, 23, 24, 47]] = False
    history = noisy(csi[:, :16] * live) * (True if noise_remains else live)
    forecast = shipped("spectral").forecast(history)
    assert (forecast.conditioning.null_subcarriers == 4).all()
    assert not forecast.csi[..., 23].any()
    whole = shipped("spectral").predict(noisy(csi[:, :16]))
    assert nmse(forecast.csi * live, csi[:, 16:] * live) < 2 * nmse(whole, csi[:, 16:])


@pytest.mark.parametrize("axis", ["subcarrier", "antenna"])
def test_soundings_in_turn_give_the_whole_band(shipped, channel, nmse, axis):
    history, future = (part[:3] for part in channel)
    frame, antenna, subcarrier = np.ogrid[:16, :32, :48]
    mask = (subcarrier // 24 if axis == "subcarrier" else antenna // 16) == frame % 2
    forecast = shipped("spectral").predict(np.where(mask, history, np.nan), mask=mask)
    assert nmse(forecast, future) < 3 * nmse(shipped("spectral").predict(history), future)
    for same in (history * mask, cpmamba.CSI(history, mask=mask)):
        np.testing.assert_array_equal(shipped("spectral").predict(same), forecast)


def test_each_hop_loses_its_own_jumps(shipped, channel, jumpy, misfit):
    history, future = (part[:3] for part in channel)
    frame, _, subcarrier = np.ogrid[:16, :32, :48]
    mask = subcarrier // 24 == frame % 2
    assert str(shipped("mean").forecast(history, mask=mask).conditioning) == ""
    stale, forecast = (shipped(n).predict(jumpy(history), mask=mask) for n in ("hold", "spectral"))
    assert misfit(forecast, future) < misfit(stale, future) / 2


def test_conditioning_does_not_depend_on_scale_or_batch(shipped, channel, jumpy, nmse):
    history = np.concatenate([jumpy(channel[0], gain_db=2)[:3], channel[0][3:]])
    together = shipped("mean").predict(history * np.float32(1e-12)) * 1e12
    alone = np.concatenate([shipped("mean").predict(sample[None]) for sample in history])
    assert nmse(together, alone) < 1e-8


def test_the_reference_channels_meet_their_figures(shipped, reference, noisy, jumpy, misfit):
    csi = np.asarray(reference("uma-nlos")[::5])[..., :48]
    forecast = shipped("spectral").predict(jumpy(noisy(csi[:, :16])))
    assert misfit(forecast, csi[:, 16:]) <= 0.010
    for name in ("uma-nlos", "umi-nlos", "umi-los", "uma-nlos-omni", "uma-nlos-5ms"):
        history = noisy(np.asarray(reference(name)[-60:])[:, :16, :, :48])
        assert str(shipped("mean").forecast(history).conditioning) == ""
