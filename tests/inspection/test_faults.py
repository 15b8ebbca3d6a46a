"""Faults that were put into a channel are found where they are."""

import json

import numpy as np
import pytest

import cpmamba
from cpmamba import CSI
from cpmamba.inspection.text import indices


def test_each_fault_is_named(channel):
    true = channel((3, 20, 8, 48))
    csi, noise = true.csi.copy(), (true.csi - true.clean)[::-1]
    csi[1, 7] += 20 * noise[1, 0]
    csi[:, :, 7], csi[..., 24] = noise[:, :, 7], noise[..., 24]
    csi[:, :, 5], csi[:, :, 6] = (0.3 + 0.4j) * csi[:, :, 2], 0.1 * csi[:, :, 6]
    csi[:, :, 1] = csi[..., :2] = csi[2, 3] = 0
    csi[2, 9], csi[0, 4, 3, 10], csi[0, 18, 0, 40] = np.nan, np.inf, np.nan
    found = cpmamba.inspect(csi)
    assert found.blanks.zero_frames.first == ((2, 3),)
    assert found.blanks.nan_frames.first == ((2, 9),)
    assert found.blanks.stray.first == ((0, 4, 3, 10), (0, 18, 0, 40))
    assert found.bursts.first == ((1, 7),)
    assert found.null_subcarriers == (0, 1, 24)
    antennas = found.antennas
    assert (antennas.dead, antennas.noise_only, antennas.duplicates) == ((1,), (7,), ((2, 5),))
    assert antennas.weak_db == {6: pytest.approx(-20, abs=3)}
    assert found.snr_db.median == pytest.approx(20, abs=1.5)
    assert found.sounding is None
    assert "sample 0 frame 4 antenna 3 subcarrier 10" in " ".join(str(found).split())


@pytest.mark.parametrize("snr_db", [10, 40, np.inf])
def test_correlated_antennas_are_no_duplicates(channel, snr_db):
    true = channel((1, 20, 3, 32), snr_db)
    alike = true.clean[:, :, :1] + 1e-3 * true.clean + (true.csi - true.clean)
    assert cpmamba.inspect(alike).antennas.duplicates == ()


def test_a_copy_that_was_rounded_is_a_duplicate(channel):
    csi = channel((1, 20, 3, 32)).csi
    csi[:, :, 2] = 0.7j * csi[:, :, 0]
    assert cpmamba.inspect((100 * csi).round()).antennas.duplicates == ((0, 2),)


def test_gaps_and_jitter_of_the_clock(channel):
    true = channel((1, 260, 2, 16))
    times = 1e-3 * np.arange(260) + np.random.default_rng(0).normal(0, 2e-5, 260)
    kept = np.r_[0:100, 103:130, 220:260]
    found = cpmamba.inspect(CSI(true.csi[:, kept], timestamps_s=times[kept]))
    clock = found.timestamps
    assert (clock.lost_frames, clock.pauses, clock.gaps.first) == (3, 1, ((0, 100), (0, 127)))
    assert clock.jitter_s == pytest.approx(2e-5 * np.sqrt(2), rel=0.2)
    assert found.doppler.spread_hz.median == pytest.approx(true.spread[0] / 1e-3, rel=0.2)
    assert not found.jumps and not found.blanks.zero_frames.count


def test_bursts_of_packets_are_judged_as_frames(channel):
    csi = channel((1, 64, 2, 16), doppler=0.02).csi.repeat(3, axis=1)
    times = (np.arange(64)[:, None] + np.arange(3) / 100).ravel() / 100
    found = cpmamba.inspect(CSI(csi, timestamps_s=times))
    assert found.grid.interval_s == pytest.approx(0.01, rel=0.01)
    assert found.verdict.kind == "predictable" and found.verdict.measured


FRAME, ANTENNA, SUBCARRIER = np.ogrid[:20, :4, :32]


@pytest.mark.parametrize(
    ("mask", "pattern"),
    [
        (SUBCARRIER % 2 == 0, (2, False, False, 1)),
        (SUBCARRIER // 16 == FRAME % 2, (None, True, False, 2)),
        (ANTENNA == FRAME % 4, (None, False, True, 4)),
        (np.random.default_rng(0).random((20, 4, 32)) < 0.95, (None, False, False, None)),
    ],
)
def test_sounding_patterns(channel, mask, pattern):
    true = channel((1, 20, 4, 32), doppler=0.03)
    found = cpmamba.inspect(CSI(np.where(mask, true.csi, np.nan), mask=mask))
    own = found.sounding
    assert (own.comb, own.hopping, own.antenna_switching, own.period) == pattern
    assert own.share == pytest.approx(mask.mean())
    assert not (found.blanks.stray.count or found.null_subcarriers or found.antennas.dead)
    assert found.snr_db.median == pytest.approx(20, abs=2)
    assert found.doppler.spread.median == pytest.approx(true.spread[0], rel=0.25)


@pytest.mark.parametrize("seed", range(16))
def test_any_damage_is_counted_and_shown(channel, seed):
    rng = np.random.default_rng(seed)
    shape = (rng.integers(1, 3), *(rng.choice(n) for n in ([1, 2, 6, 21, 70], [1, 3], [1, 2, 9])))
    csi = channel(shape).csi * np.float32(rng.choice([1e-30, 1, 1e30]))
    for junk in (0, np.nan, np.inf):
        axes = [length if rng.random() < 0.5 else 1 for length in shape]
        csi[np.broadcast_to(rng.random(axes) < rng.choice([0, 0.1, 0.6]), shape)] = junk
    times = rng.choice([0, 1, 1, 1, 3], shape[1]).cumsum() * 1e-3 if seed % 2 else None
    found = cpmamba.inspect(CSI(csi, timestamps_s=times))
    blanks, whole = json.loads(found.to_json())["blanks"], np.isnan(csi).all((2, 3))
    assert blanks["zero_frames"]["count"] == (csi == 0).all((2, 3)).sum()
    assert blanks["nan_frames"]["count"] == whole.sum()
    assert blanks["stray"]["count"] == (~np.isfinite(csi[~whole])).sum()
    assert "Verdict" in str(found)


def test_indices_are_shortened():
    assert indices([0, 1, 2, 3, 7, 9, 20, 22, 24, 26, 28]) == "0-3, 7, 9, 20-28 step 2"
