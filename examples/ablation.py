"""What each part of `spectral` earns. It trains two short runs, in about ten minutes on one core.

python examples/ablation.py runs/ablation
"""

import sys
from pathlib import Path

import torch

import cpmamba
from cpmamba.zoo import predictor_of

shipped = cpmamba.load("spectral")


def variant(weights=None, **config):
    torch.manual_seed(0)
    network = cpmamba.build("spectral", **config)
    if weights is not None:
        network.load_state_dict(weights)
    return predictor_of("variant", network)


def short_run(context):
    folder = Path(sys.argv[1]) / context
    return cpmamba.train("spectral", "mix", folder, steps=1200, config={"context": context})


def one_antenna_at_a_time(offset):
    def predict(history):
        samples, frames, antennas, subcarriers = history.shape
        singles = history.transpose(0, 2, 1, 3).reshape(-1, frames, 1, subcarriers)
        future = shipped.predict(singles, subcarrier_offset=offset)
        return future.reshape(samples, antennas, -1, subcarriers).transpose(0, 2, 1, 3)

    return predict


predictors = {
    "shipped": shipped,
    "independent beams": variant(shipped.network.state_dict(), iterations=0),
    "no learning": variant(),
    "short run, Mamba": short_run("mamba"),
    "short run, convolutions": short_run("conv"),
    "prony-2d": "prony-2d",
}
data = cpmamba.simulate("paper", 100, split="test")
for offset in (0, 48):
    alone = {"one antenna at a time": one_antenna_at_a_time(offset)}
    print(cpmamba.evaluate(predictors | alone, data, subcarrier_offset=offset))
