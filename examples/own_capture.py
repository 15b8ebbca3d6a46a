"""Inspect a capture, score predictors on it, and forecast what follows its end.

python examples/own_capture.py [FILE] [--axes "subcarrier time antenna" | --layout NAME]

Without a file it makes a stand-in: one user, seen by a receiver with the usual faults.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import scipy.io

import cpmamba
from cpmamba.channels.impairments import impair


def write_stand_in(path):
    """Save a noisy, impaired recording as a MATLAB script might, and return its axes."""
    clean = cpmamba.simulate("paper-omni", 1, frames=400, columns=2, rows=1, speeds_kmh=[30])
    csi = np.asarray(clean)
    noise = np.random.default_rng(0).normal(size=(*csi.shape, 2)) @ [1, 1j]
    noisy = cpmamba.CSI((csi + 0.07 * csi.std() * noise).astype(np.complex64), clean.grid)
    (recording,) = np.asarray(impair(noisy, "capture", seed=0))
    grid = clean.grid.model_dump(include={"carrier_hz", "spacing_hz", "interval_s"})
    scipy.io.savemat(path, {"H": recording.transpose(2, 0, 1), **grid})
    return "subcarrier time antenna"


def study(capture):
    print(cpmamba.inspect(capture))
    # Prediction pays if it beats the stale estimate, and the mean, which only removes noise.
    print(cpmamba.evaluate(["spectral", "hold", "mean"], capture, link=False))
    forecast = cpmamba.load("spectral").forecast(capture)
    print(f"Forecast {forecast.csi.shape}, expected NMSE {forecast.expected_nmse.mean():.3f}")
    print(forecast.conditioning)


parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
parser.add_argument("file", nargs="?", type=Path)
parser.add_argument("--axes", help="the array's axes, in order")
parser.add_argument("--layout", help="or what made the file, such as quadriga or intel5300")
arguments = parser.parse_args()
if arguments.file:
    study(cpmamba.read(arguments.file, axes=arguments.axes, layout=arguments.layout))
else:
    with tempfile.TemporaryDirectory() as folder:
        stand_in = Path(folder, "stand-in.mat")
        study(cpmamba.read(stand_in, axes=write_stand_in(stand_in)))
