"""Check that speed costs no accuracy: our forecasts against the baseline's, on equal weights."""

import math

from torch import Tensor

from cpmamba import zoo
from cpmamba.bench.baseline import baseline_of
from cpmamba.bench.models import paper_network
from cpmamba.bench.plan import PAPER
from cpmamba.bench.results import Agreement
from cpmamba.models.cpmamba import CPMamba
from cpmamba.noise import sample_nmse

TRAINED = "cpmamba-small"  # the paper's architecture, with shipped weights
_SMALLEST_RATIO = 1e-20  # keeps the decibels of equal outputs finite


def agreements(history: Tensor, future: Tensor) -> list[Agreement]:
    paper = paper_network()
    # Only trained weights show what the full-size network's precision does to a small NMSE.
    shipped = zoo.load(TRAINED)
    assert isinstance(shipped, zoo.NetworkPredictor)
    precision = paper.config.inference_precision
    trained = CPMamba(shipped.network.config.replace(inference_precision=precision))
    trained.load_state_dict(shipped.network.state_dict())
    return [
        _agreement(PAPER, paper, False, history, future),
        _agreement(TRAINED, trained, True, history, future),
    ]


def _agreement(
    name: str, network: CPMamba, trained: bool, history: Tensor, future: Tensor
) -> Agreement:
    """Score `network` and its baseline on complex [sample, time, antenna, subcarrier]."""
    ours, theirs = (
        zoo.predictor_of(name, candidate).predict(history)
        for candidate in (network, baseline_of(network))
    )
    difference = max(_nmse(ours, theirs), _SMALLEST_RATIO)
    return Agreement(
        model=name,
        trained=trained,
        precision=network.precision_on("cpu"),
        nmse=_nmse(ours, future),
        baseline_nmse=_nmse(theirs, future),
        difference_db=10 * math.log10(difference),
    )


def _nmse(forecast: Tensor, truth: Tensor) -> float:
    return sample_nmse(forecast, truth).mean().item()
