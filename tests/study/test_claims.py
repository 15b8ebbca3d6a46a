import numpy as np
import pytest

import cpmamba
from cpmamba.evaluation.scores import RESAMPLES, Estimate
from cpmamba.study import SCALES, claims
from cpmamba.study.convergence import shortfall
from cpmamba.study.draws import mean_over_seeds, with_noise_of_each_set
from cpmamba.study.findings import Findings
from cpmamba.study.folder import Job, Record
from cpmamba.study.plan import BASELINES
from cpmamba.study.verdicts import Comparison, judge

SCALE = SCALES["cpu"].replace(speeds_kmh=(10, 100))
SPREAD = np.concatenate([[0], np.random.default_rng(0).normal(size=RESAMPLES)])


def margin(centre, **doubts):
    return Comparison("it", centre + SPREAD, **doubts)


def scores(*by_speed):
    nmse = np.outer([np.mean(by_speed), *by_speed], 1 + 0.05 * SPREAD)
    return Record({"points": [10, 100]}, {"nmse": nmse, "rmse": nmse**0.5, "mae": nmse**0.5})


def curve(*validation_db):
    steps = np.linspace(0, 4000, len(validation_db))
    return Record({}, {"step": steps, "validation_db": np.array(validation_db, float)})


def verdict_on(records, words):
    (found,) = (v for v in claims.verdicts(Findings(SCALE, 0, records)) if words in v.claim)
    return found.measured, found.verdict


@pytest.mark.parametrize(
    ("comparisons", "measured", "verdict"),
    [
        ([margin(3), margin(5)], "held", "held"),
        ([margin(3), margin(1)], "undecided", "undecided"),
        ([margin(3), margin(-3)], "not held", "not held"),
        ([margin(-2.3)], "not held", "not held"),
        ([margin(-2.3), *[margin(3)] * 50], "undecided", "undecided"),
        # Beyond every resample, yet within the 3.89 deviations that 500 comparisons allow.
        ([margin(-3.5), *[margin(3)] * 499], "undecided", "undecided"),
        ([margin(-4.5), *[margin(3)] * 499], "not held", "not held"),
        ([margin(3), margin(np.nan)], "undecided", "undecided"),
        ([margin(-3), margin(np.nan)], "not held", "not held"),
        ([margin(3, doubt_if_true="Luck.")], "held", "undecided"),
        ([margin(3, doubt_if_false="Luck.")], "held", "held"),
        ([margin(-3, doubt_if_false="Luck.")], "not held", "undecided"),
        ([margin(-3, doubt_if_true="Luck.")], "not held", "not held"),
    ],
)
def test_a_verdict_follows_the_intervals(comparisons, measured, verdict):
    found = judge("claim", comparisons)
    assert (found.measured, found.verdict) == (measured, verdict)
    assert judge("claim", comparisons, too_small=True).verdict == "undecided"


def test_claims_read_the_right_scores():
    records = {
        Job("score", "cpmamba-small", "tdd-speed", 0): scores(0.02, 0.09),
        Job("score", "no-patching", "tdd-speed", 0): scores(0.0202, 0.0909),  # only paired is clear
        Job("score", "no-se-resnet", "tdd-speed", 0): scores(0.04, 0.2),
        Job("score", "attention", "tdd-speed", 0): scores(0.01, 0.05),
        Job("train", "no-se-resnet", "TDD", 0): curve(0, -5, -6, -7, -8),
        Job("score", "lstm", "tdd-speed", 0): scores(0.1, 0.2),
    }
    assert verdict_on(records, "Patching") == ("held", "undecided")  # 0.04 dB, on one seed
    assert verdict_on(records, "SE-ResNet") == ("held", "undecided")
    assert verdict_on(records, "lower NMSE than attention") == ("not held", "not held")
    assert verdict_on(records, "below 0.07") == ("not held", "not held")
    assert verdict_on(records, "rises") == ("held", "held")
    assert verdict_on(records, "lowest NMSE at every speed (Fig. 4)")[1] == "undecided"


def test_seeds_that_agree_decide_a_small_margin():
    records = {
        Job("score", model, "tdd-speed", seed): scores(nmse, nmse)
        for seed in range(3)
        for model, nmse in [("cpmamba-small", 0.04 + 1e-5 * seed), ("no-patching", 0.041)]
    }
    assert verdict_on(records, "Patching") == ("held", "held")


@pytest.mark.parametrize(("llm4cp", "measured"), [(0.49, "held"), (0.4, "not held")])
def test_cpmamba_need_only_match_llm4cp_where_the_paper_says_so(llm4cp, measured):
    nmse = {**dict.fromkeys(BASELINES["FDD"], 1), "llm4cp": llm4cp, "cpmamba-small": 0.5}
    records = {Job("score", name, "fdd-speed", 0): scores(v, v) for name, v in nmse.items()}
    assert (
        verdict_on(records, "(Table III)")[0] == verdict_on(records, "lowest mean")[0] == measured
    )


@pytest.mark.parametrize("seeds", [2, 3, 10])
def test_intervals_over_seeds_hold_the_truth_95_times_in_100(seeds):
    random = np.random.default_rng(seeds)
    errors = random.normal(1, 0.05, (400, seeds, 1)) * np.ones(1 + RESAMPLES)
    values, low, high = np.transpose([Estimate.of(mean_over_seeds(e, random)) for e in errors])
    assert values == pytest.approx(errors.mean((1, 2)))
    assert np.mean((low < 1) & (high > 1)) == pytest.approx(0.95, abs=0.03)


@pytest.mark.parametrize(("share", "expected"), [(1, 0.0156), (0.5, 0.0156 + 0.9844 / 4), (0, 1)])
def test_an_error_that_all_users_share_is_the_same_in_every_resample(share, expected, monkeypatch):
    random = np.random.default_rng(0)
    gain = 10 ** (random.normal(0, 10, (60, 1, 1, 1)) / 20)  # users spread by 10 dB
    still = (gain * np.ones((20, 8, 48))).astype(np.complex64)

    def oracle(history):  # at this SNR, the history is the future
        return share * history[:, -4:]

    def scored():
        result = cpmamba.evaluate({"it": oracle}, still, protocol="paper", snr_db=200, link=False)
        return [np.tile(result.draws("it", metric), (2, 1)) for metric in ("nmse", "rmse")]

    fresh = scored()[0][0]
    # The records of version 0.1 kept the first set's noise in every resample.
    monkeypatch.setattr("cpmamba.evaluation.protocols.NOISE_FLOOR", 0)
    for draws in (fresh, *with_noise_of_each_set(*scored())):
        assert draws[0] == pytest.approx(fresh[0])
        assert Estimate.of(draws) == pytest.approx([expected] * 3, rel=0.01)


@pytest.mark.parametrize(("power", "verdict"), [(1, "held"), (2, "not held")])
def test_growth_is_the_power_of_the_length(power, verdict):
    frames = list(SCALE.timed_frames)
    seconds = np.outer(np.power(frames, power), np.linspace(1, 1.1, SCALE.timing_rounds))
    notes = {"frames": frames, "parameters": 1}
    records = {Job("time", "cpmamba-small"): Record(notes, {"seconds": seconds})}
    assert Findings(SCALE, 0, records).growth("cpmamba-small")[0] == pytest.approx(power)
    assert verdict_on(records, "linear")[1] == verdict


@pytest.mark.parametrize(
    ("validation_db", "steps", "cause"),
    [
        ([0, -9, -10, -10, -10.05], 24_000, None),
        ([0, -9, -10, -10, -9], 24_000, None),
        ([0, -7, -8, -9, -10], 4000, "gained 1.00 dB in its last quarter"),
        ([0, -9, -10, -10, -10], 4000, "saw only 128,000 sequences"),
        ([3, 0, 0, 0, 0], 24_000, "hardly better than zeros"),
    ],
)
def test_under_training_is_read_from_the_curve(validation_db, steps, cause):
    recipe = SCALE.training_recipe()
    assert shortfall(np.linspace(0, steps, 5), np.array(validation_db), recipe) == cause
