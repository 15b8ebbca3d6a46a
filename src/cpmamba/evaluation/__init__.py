"""Score predictors on the same windows and the same noise."""

from cpmamba.evaluation.plots import plot_nmse
from cpmamba.evaluation.result import Result
from cpmamba.evaluation.run import evaluate
from cpmamba.evaluation.scores import Score

__all__ = ["Result", "Score", "evaluate", "plot_nmse"]
