"""Forecast frame by frame with nothing but NumPy and ONNX Runtime.

cpmamba export spectral-fast --step --out step.onnx
python examples/onnx_step.py step.onnx
"""

import os
import sys

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or ONNX Runtime reports its use

import numpy as np
import onnxruntime

# One user with two paths: [time, user, antenna, subcarrier].
time, _, antenna, subcarrier = np.ogrid[:44, :1, :32, :48]
csi = 1e-6 * np.exp(2j * np.pi * (0.08 * time + 0.1 * antenna - 0.02 * subcarrier))
csi += 5e-7 * np.exp(2j * np.pi * (-0.03 * time + 0.3 * antenna - 0.15 * subcarrier))
csi = csi.astype(np.complex64)

session = onnxruntime.InferenceSession(sys.argv[1])
names = [output.name for output in session.get_outputs()]
state = {  # a new user's state is all zeros
    entry.name: np.zeros([1, *entry.shape[1:]], np.float32)
    for entry in session.get_inputs()
    if entry.name.startswith("state_")
}
for frame in csi[:40]:
    inputs = {"frame": frame[..., None].view(np.float32), **state}
    outputs = dict(zip(names, session.run(None, inputs), strict=True))
    state = {name: outputs[f"next_{name}"] for name in state}

forecast = outputs["future"].view(np.complex64)[0, ..., 0]
nmse = np.sum(np.abs(forecast - csi[40:, 0]) ** 2) / np.sum(np.abs(csi[40:, 0]) ** 2)
print(f"NMSE {10 * np.log10(nmse):.1f} dB")
