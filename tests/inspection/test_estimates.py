"""Estimates against the known paths, noise and jumps of synthetic channels."""

import math

import numpy as np
import pytest

import cpmamba
from cpmamba import CSI, Grid

GRID = Grid(carrier_hz=3e9, spacing_hz=120e3, interval_s=1e-3)


def with_jumps(csi, timing_s=50e-9, gain_db=1.0):
    rng, shape = np.random.default_rng(1), (*csi.shape[:2], 1, 1)
    hz = GRID.spacing_hz * np.arange(csi.shape[3])
    cycles = rng.random(shape) + rng.uniform(-timing_s, timing_s, shape) * hz
    return csi * np.exp(2j * np.pi * cycles) * 10 ** (rng.normal(0, gain_db, shape) / 20)


@pytest.mark.parametrize(
    ("snr_db", "doppler", "delay"),
    [(5, 0.1, 0.03), (20, 0.01, 0.01), (30, 0.25, 0.08), (math.inf, 0.05, 0.03)],
)
def test_snr_and_spreads_are_those_of_the_paths(channel, snr_db, doppler, delay):
    true = channel((3, 20, 8, 48), snr_db, doppler, shift=0.04, delay=delay)
    found = cpmamba.inspect(CSI(true.csi * 1e-9, GRID))
    assert found.snr_db.median == pytest.approx(snr_db, abs=1)
    assert found.noise_free == (snr_db == math.inf)
    hz = found.doppler.spread_hz.median
    assert hz == pytest.approx(np.median(true.spread) / 1e-3, rel=0.2)
    assert found.doppler.spread_kmh.median == pytest.approx(hz * 0.1 * 3.6, rel=1e-3)  # 10 cm waves
    assert found.doppler.shift.median == pytest.approx(np.median(true.shift), abs=0.2 * doppler)
    seconds = np.median(true.delay_spread) / GRID.spacing_hz
    assert found.delay.spread_s.median == pytest.approx(seconds, rel=0.2)
    assert not found.doppler.aliasing_in_windows
    assert found.coherent and not found.jumps


def test_jumps_are_sized_and_do_not_disturb_the_rest(channel):
    true = channel((4, 20, 8, 48))
    found = cpmamba.inspect(CSI(with_jumps(true.csi), GRID))
    assert not found.coherent and found.verdict.aligned
    # A step is the difference of two draws.
    assert found.jumps["phase"].rms == pytest.approx(180 / math.sqrt(3), rel=0.15)
    assert found.jumps["timing"].rms == pytest.approx(50 * math.sqrt(2 / 3), rel=0.2)
    assert found.jumps["gain"].rms == pytest.approx(math.sqrt(2), rel=0.25)
    assert found.snr_db.median == pytest.approx(20, abs=1)
    assert found.doppler.spread.median == pytest.approx(np.median(true.spread), rel=0.2)
    assert found.delay.spread.median == pytest.approx(np.median(true.delay_spread), rel=0.2)
    assert found.doppler.shift is None
    assert found.verdict.frames > found.verdict.hold_frames


def test_errors_are_those_against_the_clean_channel(channel, shipped):
    true = channel((4, 24, 8, 48), snr_db=10)
    verdict = cpmamba.inspect(CSI(true.csi, GRID)).verdict
    future = true.clean[:, 16:]
    power = np.sum(abs(future) ** 2, (0, 2, 3))
    for name, shown, frames in (
        ("spectral", verdict.nmse_db, verdict.frames),
        ("hold", verdict.hold_nmse_db, verdict.hold_frames),
    ):
        error = abs(shipped(name).predict(true.csi[:, :16], 8) - future) ** 2
        exact = 10 * np.log10(error.sum((0, 2, 3)) / power)
        np.testing.assert_allclose(shown, exact, atol=1)
        assert frames == np.argmax(np.array(shown) >= -10)
    assert verdict.kind == "predictable" and verdict.measured
    assert verdict.seconds == pytest.approx(verdict.frames * 1e-3)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("static", {"doppler": 0}),
        ("static", {"doppler": 0, "snr_db": 3}),
        ("predictable", {"doppler": 0, "shift": 0.05}),
        ("too fast", {"doppler": 0.7, "paths": 400}),
        ("too noisy", {"doppler": 0.1, "snr_db": -2}),
        ("noise", {"snr_db": -80}),
        ("too short", {"shape": (2, 1, 4, 32)}),
    ],
)
def test_verdicts(channel, kind, settings):
    found = cpmamba.inspect(channel(**settings).csi)
    assert found.verdict.kind == kind
    assert bool(found.doppler.aliasing_in_windows) == (kind == "too fast")


def test_a_stated_speed_shows_aliasing_that_the_spectrum_hides(channel):
    csi = channel((1, 20, 4, 32), doppler=0.01, shift=1.02).csi
    found = cpmamba.inspect(CSI(csi, GRID, facts={"speed_kmh": np.array([370.0])}))
    assert found.doppler.aliasing_in_windows == 1


def test_short_samples_get_the_expected_error(channel, shipped):
    csi = channel((2, 4, 4, 32)).csi
    found = cpmamba.inspect(csi)
    expected = shipped("spectral").forecast(csi, 8).expected_nmse.mean(0)
    np.testing.assert_allclose(found.verdict.nmse_db, 10 * np.log10(expected), atol=0.1)
    assert not found.verdict.measured and "expects" in str(found)


def test_one_tone_is_not_taken_for_jumps(channel):
    found = cpmamba.inspect(channel((3, 64, 1, 1)).csi)
    assert not found.jumps and found.delay.spread is None
    assert found.snr_db.median == pytest.approx(20, abs=3)
