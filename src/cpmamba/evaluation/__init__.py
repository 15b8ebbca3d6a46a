"""Score predictors on the same windows and the same noise."""

from cpmamba.evaluation.link import Link
from cpmamba.evaluation.plots import plot_nmse
from cpmamba.evaluation.result import Result
from cpmamba.evaluation.run import evaluate
from cpmamba.evaluation.scores import Estimate, Score

__all__ = ["Estimate", "Link", "Result", "Score", "evaluate", "plot_nmse"]
