"""Forecast with nothing but NumPy and ONNX Runtime.

cpmamba export spectral-fast --out window.onnx
python examples/onnx_window.py window.onnx
"""

import os
import sys

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or ONNX Runtime reports its use

import numpy as np
import onnxruntime

# Two paths that reach 32 antennas, over 20 frames and 48 subcarriers.
time, antenna, subcarrier = np.ogrid[:20, :32, :48]
csi = 1e-6 * np.exp(2j * np.pi * (0.08 * time + 0.1 * antenna - 0.02 * subcarrier))
csi += 5e-7 * np.exp(2j * np.pi * (-0.03 * time + 0.3 * antenna - 0.15 * subcarrier))
csi = csi[None].astype(np.complex64)

session = onnxruntime.InferenceSession(sys.argv[1])
history = csi[:, :16, ..., None].view(np.float32)  # [sample, time, antenna, subcarrier, 2]
(future,) = session.run(["future"], {"history": history})
forecast = future.view(np.complex64)[..., 0]

nmse = np.sum(np.abs(forecast - csi[:, 16:]) ** 2) / np.sum(np.abs(csi[:, 16:]) ** 2)
print(f"NMSE {10 * np.log10(nmse):.1f} dB")
