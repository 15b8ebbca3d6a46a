"""Judge a claim from the intervals of the comparisons that it implies."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from cpmamba.evaluation.scores import TAIL, Estimate
from cpmamba.report.content import cell_text

HELD, NOT_HELD, UNDECIDED = "held", "not held", "undecided"
LUCK_DB = 0.5  # a smaller margin between models may be the luck of one training seed

RULE = (
    "A claim is a set of comparisons, each with a margin that is positive if it is for the claim. "
    "As measured, it held if every 95% interval lies above zero, and did not if one lies below "
    "after widening for their number. The verdict also leaves undecided what other training might "
    "reverse: a comparison does not count if its loser is under-trained, or if a margin under "
    f"{LUCK_DB:g} dB between two models rests on one training seed."
)


@dataclass(frozen=True)
class Comparison:
    """The claim is that `margin`, given as draws, is above zero."""

    label: str
    margin: np.ndarray
    unit: str = "dB"
    doubt_if_true: str = ""  # why other training might reverse it, in a sentence
    doubt_if_false: str = ""


@dataclass(frozen=True)
class Verdict:
    claim: str
    measured: str  # by the intervals alone
    verdict: str
    evidence: str


def judge(claim: str, comparisons: Sequence[Comparison], too_small: bool = False) -> Verdict:
    """`too_small` says that the samples are too few for their intervals to be trusted."""
    made = [each for each in comparisons if np.isfinite(each.margin[0])]
    if not made:
        return Verdict(claim, UNDECIDED, UNDECIDED, "Not measured.")
    for_it = [each for each in made if Estimate.of(each.margin).low > 0]
    against = [each for each in made if _widened_high(each.margin, len(made)) < 0]
    firmly_against = [each for each in against if not each.doubt_if_false]
    if too_small:
        measured, doubt = UNDECIDED, "The samples are too few."
    elif against:
        measured, doubt = NOT_HELD, "" if firmly_against else _least(against).doubt_if_false
    elif len(for_it) == len(comparisons):
        doubted = [each for each in for_it if each.doubt_if_true]
        measured, doubt = HELD, _least(doubted).doubt_if_true if doubted else ""
    else:
        missing = len(comparisons) - len(made)
        measured, doubt = UNDECIDED, f"Not measured: {missing} more." if missing else ""
    worst = _least(firmly_against or against or made)
    estimate = Estimate.of(worst.margin)
    shown = estimate.value if estimate.low == estimate.high else estimate
    margin = " ".join(filter(None, [*cell_text(shown), worst.unit]))
    tally = f"Of {len(made)}, {len(for_it)} for and {len(against)} against. Least margin"
    evidence = f"{tally if len(made) > 1 else 'Margin'}: {margin}, {worst.label}. {doubt}"
    return Verdict(claim, measured, UNDECIDED if doubt else measured, evidence.strip())


def _least(comparisons: Sequence[Comparison]) -> Comparison:
    return min(comparisons, key=lambda each: each.margin[0])


def _widened_high(margin: np.ndarray, count: int) -> float:
    """Return the top of an interval that allows for `count` comparisons (Bonferroni).

    The resamples are too few to reach so far into the tail, so the usual interval is stretched.
    """
    value, _, high = Estimate.of(margin)
    quantile = NormalDist().inv_cdf
    return high + max(high - value, 0) * (quantile(TAIL / count) / quantile(TAIL) - 1)
