import math

import numpy as np
import pytest
import torch

from cpmamba import io
from cpmamba.classical.hold import Hold
from cpmamba.csi import CSI, Grid
from cpmamba.evaluation import batches, evaluate


def white(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=(*shape, 2)).view(complex)[..., 0] / 2**0.5


def turning(samples=6, frames=20, tones=8, cycles=0.05):
    """Users 10 dB apart in power, whose phase turns by `cycles` each frame."""
    turn = np.exp(2j * np.pi * cycles * np.arange(frames))[:, None, None]
    return (
        white(samples, 1, 4, tones) * turn * np.geomspace(1, 10**0.5, samples)[:, None, None, None]
    )


def last_frame(history):
    return history[:, -1:].repeat(4, 1)


class Spy:
    def __init__(self):
        self.batches = []

    def __call__(self, history):
        self.batches.append(history.copy())
        future = last_frame(history)
        history[:] = 0  # must not reach the next predictor
        return future

    @property
    def seen(self):
        return np.concatenate(self.batches)


def power(values, axes=None):
    return np.mean(abs(values) ** 2, axes)


def test_hold_matches_theory_by_snr_and_step():
    result = evaluate("hold", turning(tones=512), snr_db=[0, 10, math.inf])
    for snr_db in (0, 10, math.inf):
        for step in range(1, 5):
            theory = 2 - 2 * np.cos(2 * np.pi * 0.05 * step) + 10 ** (-snr_db / 10)
            assert result.nmse("hold", snr_db=snr_db, step=step) == pytest.approx(theory, rel=0.04)


def test_the_clean_protocol_matches_its_definition():
    channel, spy = turning() + white(6, 20, 4, 8), Spy()
    speeds = np.array([10, 10, 10, 10, 60, 60])
    result = evaluate({"spy": spy}, CSI(channel, facts={"speed_kmh": speeds}))
    error = last_frame(spy.seen) - channel[:, 16:]
    nmse = power(error, (1, 2, 3)) / power(channel[:, 16:], (1, 2, 3))
    parts = error.view(float) / power(channel[:, :16], (1, 2, 3))[:, None, None, None] ** 0.5
    score = result.score("spy")
    expected = [nmse.mean(), 10 * np.log10(nmse.mean()), power(parts) ** 0.5, abs(parts).mean()]
    assert [score.nmse, score.nmse_db, score.rmse, score.mae] == pytest.approx(expected, rel=1e-5)
    assert result.nmse("spy", speed_kmh=60) == pytest.approx(nmse[4:].mean(), rel=1e-5)


def test_the_paper_protocol_matches_its_definition():
    channel, spy = turning(tones=1024), Spy()
    speeds = np.array([10, 10, 10, 10, 60, 60])
    data = CSI(channel, facts={"speed_kmh": speeds})
    result = evaluate({"spy": spy}, data, protocol="paper", snr_db=5)
    expected = []
    for chosen in (speeds == 10, speeds == 60):
        history, clean = spy.seen[chosen], channel[chosen]
        noise = power(history - clean[:, :16], (1, 2, 3))
        assert noise == pytest.approx(power(clean[:, :16]) * 10**-0.5, rel=0.02)
        target = clean[:, 16:]
        target = target + white(*target.shape, seed=1) * (power(target) * 10**-1.8) ** 0.5
        error = last_frame(history) - target
        parts = error.view(float) / np.std(abs(history) ** 2) ** 0.5
        expected.append([power(error) / power(target), power(parts) ** 0.5, abs(parts).mean()])
    found = [result.nmse("spy"), result.rmse("spy"), result.mae("spy")]
    assert found == pytest.approx(np.mean(expected, 0), rel=0.005)


def test_a_perfect_forecast_meets_the_paper_protocols_floor():
    result = evaluate("hold", turning(tones=512, cycles=0), protocol="paper", snr_db=math.inf)
    assert result.nmse("hold") == pytest.approx(0.0156, rel=0.02)


@pytest.mark.parametrize("protocol", ["clean", "paper"])
@pytest.mark.parametrize("scale", [1e-25, 1e-6, 1e25])
def test_scores_ignore_physical_scale(protocol, scale):
    found, expected = (
        evaluate("hold", turning() * factor, protocol=protocol).score("hold")
        for factor in (scale, 1)
    )
    for metric in ("nmse", "rmse", "mae"):
        assert getattr(found, metric) == pytest.approx(getattr(expected, metric), rel=1e-4)


def test_noise_depends_only_on_seed_and_window(monkeypatch):
    first, second, batched, reseeded = Spy(), Spy(), Spy(), Spy()
    state = torch.get_rng_state()
    evaluate([first, second], turning())
    evaluate(reseeded, turning(), seed=1)
    monkeypatch.setattr(batches, "BATCH_VALUES", 1)
    evaluate(batched, turning()[:4], link=False)
    np.testing.assert_array_equal(second.seen, first.seen)
    np.testing.assert_allclose(batched.seen, first.seen[:4], atol=1e-6)
    assert len(batched.batches) == 4 and not np.allclose(reseeded.seen, first.seen)
    assert torch.equal(torch.get_rng_state(), state)


def test_every_kind_of_predictor_and_data_scores_alike(tmp_path):
    io.write(tmp_path / "a.npy", turning())
    expected = evaluate("hold", turning()).nmse("hold")
    for data in (tmp_path / "a.npy", str(tmp_path / "a.npy"), torch.from_numpy(turning())):
        result = evaluate(["hold", Hold(), last_frame], data)
        assert result.names == ["hold", "hold (2)", "last_frame"]
        assert list(map(result.nmse, result.names)) == pytest.approx([expected] * 3, rel=1e-5)


def test_the_predicted_band_is_the_one_asked_for():
    band = turning(cycles=0)
    data = np.concatenate([band, -band], 3)
    result = evaluate("hold", data, snr_db=math.inf, subcarriers=(8, 16), subcarrier_offset=-8)
    assert result.nmse("hold") == pytest.approx(4)


@pytest.mark.parametrize("protocol", ["clean", "paper"])
def test_dropped_frames_stay_dropped_and_are_not_scored(protocol):
    channel, spy = turning(tones=512, cycles=0), Spy()
    channel[:, :4], channel[:, 4:8], channel[:, 17] = np.nan, 0, np.nan
    result = evaluate({"spy": spy}, channel, snr_db=10, protocol=protocol)
    assert not spy.seen[:, :8].any() and spy.seen[:, 8:].all()
    assert result.nmse("spy") == pytest.approx(0.1 if protocol == "clean" else 0.114, rel=0.03)
    assert math.isnan(result.nmse("spy", step=2))


@pytest.mark.parametrize(
    ("where", "value", "cause"),
    [
        ((4, 25, 1, 1), np.nan, "NaN or infinity in sample 4, frame 25, antenna 1"),
        ((4, 39, 1, 1), np.inf, "NaN or infinity in sample 4, frame 39, antenna 1"),
        ((4, slice(0, 36)), np.nan, "sample 4 has no observed frame"),
        ((slice(None), slice(36, 40)), 0, "nothing can be scored"),
    ],
)
def test_bad_values_name_the_users_sample(where, value, cause):
    channel = turning(frames=40)
    channel[where] = value
    with pytest.raises(ValueError, match=cause):
        evaluate("hold", channel, frames=36)


@pytest.mark.parametrize(
    ("predictors", "options", "cause"),
    [
        ([], {}, "at least one"),
        ("hodl", {}, "did you mean 'hold'"),
        (Hold, {}, "cannot evaluate Hold"),
        (3, {}, "cannot evaluate"),
        (lambda history: history[:, :3], {}, "must return complex values of shape"),
        (lambda history: last_frame(history).real, {}, "returned float32"),
        (lambda history: last_frame(history) * np.nan, {}, "returned NaN"),
        ("hold", {"protocol": "papr"}, "did you mean 'paper'"),
        ("hold", {"snr_db": math.nan}, "snr_db"),
        ("hold", {"snr_db": []}, "snr_db"),
        ("hold", {"snr_db": "high"}, "snr_db"),
        ("hold", {"seed": -1}, "seed"),
        ("hold", {"frames": 17}, "too few frames"),
    ],
)
def test_bad_arguments_are_refused(predictors, options, cause):
    with pytest.raises(ValueError, match=cause):
        evaluate(predictors, turning(), **options)


def test_every_predictor_is_checked_before_any_work():
    spy, tied = Spy(), Hold()
    tied.grid = Grid(interval_s=1)
    data = CSI(turning(), Grid(interval_s=2))
    with pytest.raises(ValueError, match="another grid"):
        evaluate([spy, tied], data)
    with pytest.raises(ValueError, match="TDD only"):
        evaluate([spy, "prony"], data, subcarriers=(0, 4), subcarrier_offset=4)
    assert not spy.batches


def test_intervals_match_the_standard_error_of_tracks():
    channel = white(400, 2, 4, 4)
    nmse = power(channel[:, 0] - channel[:, 1], (1, 2)) / power(channel[:, 1], (1, 2))
    copied = CSI(channel.repeat(5, 0), facts={"track": np.arange(400).repeat(5)})
    for data in (channel, copied, np.tile(channel, (1, 5, 1, 1))):
        score = evaluate("hold", data, snr_db=math.inf, frames=1, horizon=1).score("hold")
        low, high = score.nmse_interval
        assert high - low == pytest.approx(2 * 1.96 * nmse.std() / 20, rel=0.12)
        assert low < score.nmse < high and score.tracks == 400
