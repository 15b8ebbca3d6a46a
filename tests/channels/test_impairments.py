import json

import numpy as np
import pytest

from cpmamba.channels.impairments import PRESETS, Impairments, impair
from cpmamba.csi import CSI, Grid

GRID = Grid(spacing_hz=180e3, interval_s=5e-4)


def flat(samples=40, frames=50, antennas=4, subcarriers=24):
    return CSI(np.ones((samples, frames, antennas, subcarriers), np.complex64), GRID)


def whole(band):
    return band[np.arange(band.shape[0]), slice(None)]


def test_jumps_have_the_stated_sizes():
    def one_value(text):
        return np.asarray(impair(flat(), text))[:, :, 0, 0]

    assert abs(one_value("random-phase").mean()) < 0.05
    assert np.angle(one_value("phase_jitter_deg=10"), deg=True).std() == pytest.approx(10, rel=0.05)
    assert np.std(20 * np.log10(abs(one_value("gain_jitter_db=2")))) == pytest.approx(2, rel=0.05)
    stepped = abs(one_value("gain_steps=0.2"))
    assert np.mean(np.diff(stepped) != 0) == pytest.approx(0.2, abs=0.03)
    assert (stepped[:, -1] == 1).all() and abs(20 * np.log10(stepped)).max() <= 6

    values = np.asarray(impair(flat(), "timing_error_s=50e-9"))
    delay_s = np.angle(values[..., 0] / values[..., 1]) / (2 * np.pi * 180e3)
    assert [delay_s.min(), delay_s.max()] == pytest.approx([-50e-9, 50e-9], rel=0.01)
    turning = one_value("frequency_offset_hz=200")
    offset_hz = np.angle(turning[:, 1:] / turning[:, :-1]) / (2 * np.pi * 5e-4)
    assert offset_hz.std(1).max() < 0.01 and 170 < abs(offset_hz).max() <= 200


def test_missing_values_and_bursts_have_the_stated_sizes():
    dropped = np.asarray(impair(flat(), "dropped_frames=0.3")) == 0
    assert dropped.all((2, 3)).mean() == dropped.mean() == pytest.approx(0.3, abs=0.03)
    assert np.asarray(impair(flat(frames=2), "dropped_frames=0.99")).any((1, 2, 3)).all()
    null = np.asarray(impair(flat(), "nulls")) == 0
    assert (null.all((0, 1, 2)).sum(), null.all((0, 1, 3)).sum()) == (4, 2)
    added = abs(np.asarray(impair(flat(), "bursts")) - 1) ** 2
    hit = added.any((2, 3))
    assert hit.mean() == pytest.approx(0.1, abs=0.02) and (added[hit] > 0).mean() == 0.25
    assert added[added > 0].mean() == pytest.approx(10, rel=0.05)


def test_a_sounding_pattern_covers_its_comb_once_in_each_round():
    data = impair(flat(3), "comb=2,hops=3,antenna_groups=2")
    mask = whole(data.mask)
    np.testing.assert_array_equal(np.asarray(data), mask)
    assert (mask[:, 7:13].sum(1) == (np.arange(24) % 2 == 0)).all()
    assert impair(flat(3), "jumps").mask is None


def test_a_target_band_goes_on_from_the_observed_one():
    short = CSI(flat(2).observed, GRID, flat(2, frames=4).observed, subcarrier_offset=24)
    data = impair(short, "jumps,gain")
    both = np.concatenate([np.asarray(data)[:, -4:], whole(data.target)], 3)
    steps = both[..., 1:] / both[..., :-1]
    assert abs(steps - steps[..., :1]).max() < 1e-5 < abs(steps - 1).min()


@pytest.mark.parametrize("preset", PRESETS)
def test_any_piece_equals_that_part_of_the_whole(preset):
    data = flat(6)
    values = np.asarray(impair(data, preset, 3))
    piece = impair(data[4:], preset, 3, first_sample=4)
    np.testing.assert_array_equal(piece.observed[np.array([1, 0]), 5:31], values[[5, 4], 5:31])
    assert (values != 1).any() and (np.asarray(data) == 1).all()
    (record,) = json.loads(json.dumps(piece.origin))["impairments"]
    assert record.pop("seed") == 3
    assert Impairments(**record) == Impairments.parse(str(PRESETS[preset])) == PRESETS[preset]


@pytest.mark.parametrize(
    ("data", "wanted", "cause"),
    [
        (flat(1), "jump", "did you mean 'jumps'"),
        (flat(1), "hop=2", "did you mean 'hops'"),
        (flat(1), "bursts=2", "bursts"),
        (flat(1), 3, "must be text"),
        (flat(1), "dead_antennas=4", "at least 5 antennas"),
        (np.asarray(flat(1)), "jumps", "needs the data's spacing_hz"),
    ],
)
def test_bad_impairments_are_refused(data, wanted, cause):
    with pytest.raises(ValueError, match=cause):
        impair(data, wanted)
