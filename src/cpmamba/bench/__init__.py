"""Measure predictors' speed, memory and accuracy, beside the paper's network in plain PyTorch."""

from cpmamba.bench.results import Benchmark
from cpmamba.bench.suite import bench

__all__ = ["Benchmark", "bench"]
