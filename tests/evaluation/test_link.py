import json
import math

import numpy as np
import pytest
from scipy.stats import gamma

import cpmamba
from cpmamba.cli import main
from cpmamba.csi import CSI, Grid
from cpmamba.evaluation import Link, batches, evaluate

PERFECT, STALE = "perfect CSI", "stale CSI"
ONE_STEP = {"snr_db": math.inf, "frames": 1, "horizon": 1}


def white(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=(*shape, 2)).view(complex)[..., 0] / 2**0.5


def eigenvectors(channel):
    """Of [user antenna, base station antenna, subcarrier], as columns, the strongest first."""
    covariance = sum(part.conj().T @ part for part in np.moveaxis(channel, 2, 0))
    return np.linalg.eigh(covariance)[1][:, ::-1]


def by_loop(truth, guess, link):
    """Every metric of channels [user, user antenna, base station antenna, subcarrier]."""
    count, receivers, _, tones = truth.shape
    truth = truth / np.sqrt(np.mean(abs(truth) ** 2, (1, 2, 3), keepdims=True))
    snr, sgcs, single, multi = 10 ** (link.snr_db / 10), [], [], []
    for user in range(count):
        for start in range(0, tones, link.subband):
            w, v = (
                eigenvectors(h[user, ..., start : start + link.subband]) for h in (truth, guess)
            )
            sgcs.append([abs(np.vdot(w[:, i], v[:, i])) ** 2 for i in range(link.layers)])
    for tone in range(tones):
        beams = np.array([eigenvectors(h[..., tone : tone + 1])[:, 0] for h in guess])
        for h, beam in zip(truth[..., tone], beams, strict=True):
            single.append(np.log2(1 + snr * np.linalg.norm(h @ beam) ** 2))
        for first in range(0, count - link.users + 1, link.users):
            precoder = np.linalg.pinv(beams[first : first + link.users].conj())
            precoder *= np.sqrt(snr / link.users) / np.linalg.norm(precoder, axis=0)
            multi.append(0)
            for own in range(link.users):
                gains = truth[first + own, ..., tone] @ precoder
                signal, others = gains[:, own], np.delete(gains, own, 1)
                disturbance = np.eye(receivers) + others @ others.conj().T
                multi[-1] += np.log2(1 + np.vdot(signal, np.linalg.solve(disturbance, signal)).real)
    return [*np.mean(sgcs, 0), np.mean(single), np.mean(multi)]


@pytest.mark.parametrize(("receivers", "subband"), [(1, 1), (1, 3), (2, 1), (2, 5), (3, 2)])
def test_metrics_match_a_float64_loop(receivers, subband, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_VALUES", 1)
    past = white(7, receivers, 6, 7)
    future = past + 0.5 * white(*past.shape, seed=1)
    values = np.stack([past, future], 1).reshape(7, 2, -1, 7)
    values *= np.geomspace(1e-20, 1e20, 7)[:, None, None, None]
    link = Link(subband=subband, layers=receivers, users=3, snr_db=7)
    data = CSI(values, Grid(user_antennas=receivers))
    result = evaluate({"flip": lambda h: h[..., ::-1]}, data, link=link, **ONE_STEP)
    for name, guess in {"flip": past[..., ::-1], STALE: past, PERFECT: future}.items():
        found = [result.estimate(name, metric).value for metric in link.headings]
        assert found == pytest.approx(by_loop(future, guess, link), rel=1e-5)


def test_rayleigh_fading_matches_theory():
    antennas, users, snr = 8, 4, 10
    result = evaluate("hold", white(40, 2, antennas, 128), link=Link(subband=1), **ONE_STEP)

    def rate(diversity, power):
        return gamma(diversity).expect(lambda gain: np.log2(1 + power * gain))

    theory = {
        (PERFECT, "sgcs_1"): 1,
        (STALE, "sgcs_1"): 1 / antennas,
        (PERFECT, "se_single"): rate(antennas, snr),
        (STALE, "se_single"): rate(1, snr),
        (PERFECT, "se_multi"): users * rate(antennas - users + 1, snr / users),
    }
    for key, value in theory.items():
        assert result.estimate(*key).value == pytest.approx(value, rel=0.03), key


@pytest.mark.parametrize("protocol", ["clean", "paper"])
def test_phase_gain_gaps_and_noisy_targets_cost_nothing(protocol):
    still = white(4, 1, 4, 8).repeat(20, 1)
    still[:, 15], still[:, 17], still[..., :4] = 0, 0, 0
    predictors = {"turned": lambda h: 3j * h[:, :4], "silent": lambda h: 0 * h[:, :4]}
    result = evaluate(predictors, still, snr_db=math.inf, protocol=protocol, link=True)
    assert result.estimate(PERFECT, "sgcs_1").value == pytest.approx(1)
    for metric in result.setup.link.headings:
        for name in ("turned", STALE):
            assert result.difference(name, PERFECT, metric).value == pytest.approx(0, abs=1e-5)
        assert result.estimate("silent", metric).value == 0
        assert math.isnan(result.estimate(STALE, metric, step=2).value)


def test_a_user_is_never_served_beside_itself():
    still = white(4, 1, 4, 8)
    short, long = (
        evaluate("hold", still.repeat(frames, 1), link=True, **ONE_STEP) for frames in (2, 10)
    )
    assert long.estimate("hold", "se_multi")[0] == pytest.approx(
        short.estimate("hold", "se_multi")[0]
    )
    alone = evaluate("hold", still[:1].repeat(10, 1), link=True, **ONE_STEP)
    assert math.isnan(alone.estimate("hold", "se_multi").value)


def test_the_link_leaves_errors_as_they_are():
    with_link, without = (evaluate("hold", white(5, 60, 2, 4), link=on) for on in (True, False))
    assert with_link.estimate("hold", "nmse") == pytest.approx(without.estimate("hold", "nmse"))
    assert with_link.setup.link == Link(layers=1, users=2)
    with pytest.raises(ValueError, match="link=True"):
        without.table("link")


@pytest.mark.parametrize(
    ("name", "user_antennas", "link", "cause"),
    [("a", 3, True, "do not unfold"), (STALE, 1, True, "rename"), ("a", 1, 4, "link must be")],
)
def test_a_link_that_cannot_be_scored_is_refused(name, user_antennas, link, cause):
    data = CSI(white(2, 20, 4, 4), Grid(user_antennas=user_antennas))
    with pytest.raises(ValueError, match=cause):
        evaluate({name: "hold"}, data, link=link)


@pytest.mark.parametrize(("preset", "frames"), [("3gpp-5", 5), ("3gpp-10", 10)])
def test_3gpp_presets_bring_their_own_history_length(preset, frames, tmp_path, capsys):
    data = cpmamba.simulate(preset, 4, split="test", out=tmp_path / "a.h5")
    assert data.shape == (4, frames + 4, 64, 48)
    assert (data.grid.interval_s, data.grid.user_antennas) == (5e-3, 2)
    link = json.loads(evaluate("hold", data, link=True).to_json())["link"]
    assert link["scores"][PERFECT][0]["sgcs_2"]["value"] == pytest.approx(1)
    assert main(["evaluate", str(tmp_path / "a.h5"), "--model", "hold", "--subband", "8"]) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert f"{frames} frames in" in printed and "sub-bands of 8" in printed
