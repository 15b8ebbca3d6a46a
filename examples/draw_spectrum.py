"""Draw one user's delay-Doppler spectrum: as a periodogram sees it, and as `spectral` does.

python examples/draw_spectrum.py spectrum.png
"""

import sys

import numpy as np
import torch
from matplotlib.figure import Figure

import cpmamba
from cpmamba.noise import add_noise

data = cpmamba.simulate("paper-omni", 1, seed=3, speeds_kmh=[90], frames=16)
history = add_noise(torch.from_numpy(np.asarray(data)), 18, torch.Generator().manual_seed(0))[0]
history /= history.abs().max()
with torch.no_grad():
    estimate = cpmamba.load("spectral").network.estimate(history)
delay, doppler = estimate.space.delay, estimate.space.doppler
beams = torch.tensor(estimate.space.groups)[:, None, None]
learned = (estimate.wiener.power * beams).sum(0) / delay.width[:, None] / doppler.width

window = torch.hann_window(18, False)[1:-1, None, None] * torch.hann_window(50, False)[1:-1]
periodogram = torch.fft.fftn(history * window, (512, 128), (2, 0)).abs().square().sum(1).T
panels = {  # power [delay, Doppler], and both axes in cycles per subcarrier and per frame
    "Periodogram": (periodogram, torch.fft.fftfreq(512), torch.fft.fftfreq(128)),
    "Estimated by spectral": (learned, delay.frequency, doppler.frequency),
}

figure = Figure(figsize=(9, 3.4), layout="constrained")
for axes, title in zip(figure.subplots(1, 2, sharey=True), panels, strict=True):
    power, per_subcarrier, per_frame = panels[title]
    delay_us, columns = (((0.2 - per_subcarrier) % 1 - 0.2) / data.grid.spacing_hz * 1e6).sort()
    doppler_hz, rows = (per_frame / data.grid.interval_s).sort()
    level_db = 10 * (power / power.max()).log10()[columns].T[rows]
    mesh = axes.pcolormesh(delay_us, doppler_hz, level_db, vmin=-40, vmax=0, cmap="magma")
    axes.set(title=title, xlabel="Delay (µs)", xlim=(-0.4, 2.5), ylim=(-400, 400))
figure.axes[0].set_ylabel("Doppler shift (Hz)")
figure.colorbar(mesh, ax=figure.axes, label="Power density (dB)")
figure.savefig(sys.argv[1], dpi=120)
