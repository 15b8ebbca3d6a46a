import numpy as np
import pytest

from cpmamba.evaluation.scores import RESAMPLES, Estimate
from cpmamba.study import SCALES, claims
from cpmamba.study.convergence import shortfall
from cpmamba.study.findings import Findings
from cpmamba.study.folder import Job, Record
from cpmamba.study.verdicts import Comparison, judge

SCALE = SCALES["cpu"].replace(speeds_kmh=(10, 100))
SPREAD = np.concatenate([[0], np.random.default_rng(0).normal(size=RESAMPLES)])


def margin(centre, **doubts):
    return Comparison("it", centre + SPREAD, **doubts)


def scores(*by_speed):
    nmse = np.outer([np.mean(by_speed), *by_speed], 1 + 0.05 * SPREAD)
    return Record({"points": [10, 100]}, dict.fromkeys(("nmse", "rmse", "mae"), nmse))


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
        ([margin(3), margin(np.nan)], "undecided", "undecided"),
        ([margin(-3), margin(np.nan)], "not held", "not held"),
        ([margin(3, doubt_if_true=True)], "held", "undecided"),
        ([margin(3, doubt_if_false=True)], "held", "held"),
        ([margin(-3, doubt_if_false=True)], "not held", "undecided"),
        ([margin(-3, doubt_if_true=True)], "not held", "not held"),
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
    assert verdict_on(records, "Patching") == ("held", "held")
    assert verdict_on(records, "SE-ResNet") == ("held", "undecided")
    assert verdict_on(records, "lower NMSE than attention") == ("not held", "not held")
    assert verdict_on(records, "below 0.07") == ("not held", "not held")
    assert verdict_on(records, "rises") == ("held", "held")
    assert verdict_on(records, "lowest NMSE at every speed (Fig. 4)")[1] == "undecided"


def test_training_seeds_widen_an_interval():
    records = {Job("score", "lstm", "tdd-speed", s): scores(v, v) for s, v in enumerate([1, 2, 3])}
    value, low, high = Estimate.of(Findings(SCALE, 0, records).error("lstm", "tdd-speed"))
    assert value == pytest.approx(2) and low < 1.4 and high > 2.6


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
        ([0, -9, -10, -10, -10.05], 4000, None),
        ([0, -9, -10, -10, -9], 4000, None),
        ([0, -7, -8, -9, -10], 4000, "gained 1.00 dB in its last quarter"),
        ([0, -9, -10, -10, -10], 40, "too few steps to tell"),
        ([3, 0, 0, 0, 0], 4000, "hardly better than zeros"),
    ],
)
def test_under_training_is_read_from_the_curve(validation_db, steps, cause):
    assert shortfall(np.linspace(0, steps, 5), np.array(validation_db), "fast") == cause
