"""Time predictors, beside the paper's network in plain PyTorch."""

from cpmamba.bench.results import Agreement, Benchmark, Timing
from cpmamba.bench.suite import bench

__all__ = ["Agreement", "Benchmark", "Timing", "bench"]
