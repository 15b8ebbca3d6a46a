"""Train a network of your own, load it again, and score it beside a function and shipped models.

python examples/own_model.py RUN_FOLDER
"""

import sys

import numpy as np
from einops.layers.torch import Rearrange
from torch import nn

import cpmamba


def perceptron(frames, horizon, width=128):
    """Forecast each subcarrier from its own past, with weights that all of them share."""
    return nn.Sequential(
        Rearrange("batch time (sub part) -> batch sub (time part)", part=2),  # real and imaginary
        nn.Linear(2 * frames, width),
        nn.GELU(),
        nn.Linear(width, 2 * horizon),
        Rearrange("batch sub (time part) -> batch time (sub part)", part=2),
    )


def steady_rotation(history):
    """Turn the last frame on at its sample's mean Doppler shift. Both arrays are complex."""
    turn = np.sum(history[:, 1:] * history[:, :-1].conj(), axis=(1, 2, 3), keepdims=True)
    return history[:, -1:] * np.exp(1j * np.angle(turn) * np.arange(1, 5)[:, None, None])


if __name__ == "__main__":
    training = cpmamba.simulate("paper", samples=100)
    cpmamba.train(perceptron, training, sys.argv[1], steps=200, config={"width": 64})

    predictors = {
        "perceptron": cpmamba.load(sys.argv[1], module=perceptron),  # a run holds no code
        "steady rotation": steady_rotation,
        "spectral": "spectral",
        "hold": "hold",
    }
    test = cpmamba.simulate("paper", samples=30, split="test")
    result = cpmamba.evaluate(predictors, test, link=False)
    print(result)
    value, low, high = result.difference("perceptron", "steady rotation")
    print(f"perceptron minus steady rotation: {value:.1f} dB, 95% within [{low:.1f}, {high:.1f}]")
