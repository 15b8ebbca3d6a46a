"""Predictors by name: classical methods, shipped weights and run folders."""

from cpmamba.zoo.network_predictor import NetworkPredictor, choose_device
from cpmamba.zoo.registry import (
    ALL_NETWORKS,
    NETWORKS,
    PREDICTORS,
    build,
    fitting,
    load,
    predictor_of,
    sketch,
)

__all__ = [
    "ALL_NETWORKS",
    "NETWORKS",
    "PREDICTORS",
    "NetworkPredictor",
    "build",
    "choose_device",
    "fitting",
    "load",
    "predictor_of",
    "sketch",
]
