"""The demonstration: the paper's test in small, and a figure of it."""

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cpmamba import zoo
from cpmamba.channels.simulation import simulate
from cpmamba.csi import CSI
from cpmamba.evaluation import Result, evaluate, plot_nmse
from cpmamba.noise import add_noise
from cpmamba.predictor import Predictor
from cpmamba.windows import Task, Windows

PEERS = ("prony-2d", "cpmamba-small", "prony", "hold")
SNR_DB = 18.0
_DRAWN_SAMPLE = 7  # at 80 km/h


def run_demo(model: str, samples: int, seed: int) -> tuple[Result, Figure]:
    """Score `model` and its peers on new users, and draw one user's forecast."""
    predictors = [zoo.load(name) for name in dict.fromkeys([model, *PEERS])]
    data = simulate("paper", samples, seed, split="test", progress=True)
    result = evaluate(predictors, data, snr_db=SNR_DB, seed=seed, progress=True)
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    left, right = figure.subplots(1, 2)
    _draw_user(left, predictors[0], data[min(_DRAWN_SAMPLE, samples - 1)], seed)
    plot_nmse(right, result, legend=False)
    right.legend(
        handles=list(right.lines), fontsize="small", bbox_to_anchor=(1, 1), loc="upper left"
    )
    right.set_title(f"{samples} users, UMa NLOS, {SNR_DB:g} dB SNR", fontsize="medium")
    return result, figure


def _draw_user(axes: Axes, predictor: Predictor, user: CSI, seed: int) -> None:
    history, future = Windows(user, Task()).take(np.arange(1))
    generator = torch.Generator().manual_seed(seed)
    noisy = add_noise(torch.from_numpy(history), SNR_DB, generator).numpy()
    scale = np.sqrt(np.mean(np.abs(history[0, :, 0]) ** 2))

    def trace(csi: np.ndarray) -> np.ndarray:
        return csi[0, :, 0, 0].real / scale

    frames = history.shape[1]
    time_ms = 1e3 * (user.grid.interval_s or 0) * np.arange(1 - frames, future.shape[1] + 1)
    past, ahead = time_ms[:frames], time_ms[frames:]
    axes.axvspan(0, ahead[-1] * 1.1, color="0.94")
    axes.plot(time_ms, np.concatenate([trace(history), trace(future)]), "k", label="true channel")
    axes.plot(past, trace(noisy), ".", color="0.5", label="noisy estimates")
    axes.plot(ahead, trace(predictor.predict(noisy)), "o", label=predictor.name.replace("$", r"\$"))
    axes.plot(ahead, trace(noisy)[-1].repeat(len(ahead)), "v:", color="C4", label="hold")
    axes.set(
        xlabel="Time (ms)", ylabel="Real part, normalised", xlim=(past[0] * 1.03, ahead[-1] * 1.1)
    )
    speed_kmh = user.facts["speed_kmh"][0]
    axes.set_title(f"One antenna and subcarrier at {speed_kmh:.0f} km/h", fontsize="medium")
    axes.legend(fontsize="small")
