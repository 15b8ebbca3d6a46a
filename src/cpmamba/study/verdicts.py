"""Judge a claim from the intervals of the comparisons that it implies."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cpmamba.evaluation.scores import TAIL, Estimate
from cpmamba.report.content import cell_text

HELD, NOT_HELD, UNDECIDED = "held", "not held", "undecided"

RULE = (
    "A claim is a set of comparisons. As measured, it held if every 95% interval lies on its "
    "side, and did not if one lies on the other side after widening for their number. The verdict "
    "also leaves undecided what more training might reverse: a comparison counts only if its "
    "loser is not under-trained."
)


@dataclass(frozen=True)
class Comparison:
    """The claim is that `margin`, given as draws, is above zero."""

    label: str
    margin: np.ndarray
    unit: str = "dB"
    doubt_if_true: bool = False  # the side that should lose is under-trained
    doubt_if_false: bool = False  # the side that should win is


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
    # One of many true comparisons would fail by chance at the usual level (Bonferroni).
    against = [each for each in made if Estimate.of(each.margin, TAIL / len(made)).high < 0]
    firmly_against = [each for each in against if not each.doubt_if_false]
    if too_small:
        measured, doubt = UNDECIDED, "The samples are too few."
    elif against:
        measured, doubt = NOT_HELD, "" if firmly_against else "The loser is under-trained."
    elif len(for_it) == len(comparisons):
        doubted = any(each.doubt_if_true for each in for_it)
        measured, doubt = HELD, "A loser is under-trained." if doubted else ""
    else:
        missing = len(comparisons) - len(made)
        measured, doubt = UNDECIDED, f"Not measured: {missing} more." if missing else ""
    worst = min(firmly_against or against or made, key=lambda each: each.margin[0])
    margin = " ".join(filter(None, [*cell_text(Estimate.of(worst.margin)), worst.unit]))
    evidence = (
        f"Of {len(made)}, {len(for_it)} for and {len(against)} against. "
        f"Least margin: {margin}, {worst.label}. {doubt}"
    )
    return Verdict(claim, measured, UNDECIDED if doubt else measured, evidence.strip())
