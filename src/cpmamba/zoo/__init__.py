"""Predictors by name: classical methods, shipped weights and run folders."""

from cpmamba.zoo.network_predictor import NetworkPredictor
from cpmamba.zoo.registry import NETWORKS, PREDICTORS, build, load

__all__ = ["NETWORKS", "PREDICTORS", "NetworkPredictor", "build", "load"]
