"""Noisy simulated channels to measure on."""

import numpy as np
import torch
from torch import Tensor

from cpmamba.bench.plan import Size
from cpmamba.channels.scenario import PRESETS, Scenario
from cpmamba.channels.simulation import simulate
from cpmamba.csi import CSI
from cpmamba.noise import add_noise
from cpmamba.windows import Task, Windows

SNR_DB = 18
WINDOW = 16  # frames of history
WARM_FRAMES = 40  # of each track, before a stream is timed
TRACK_FRAMES = WARM_FRAMES + 48
_MOST_TRACKS = 16
_TRACK_VALUES = 1 << 25  # complex values in all tracks, unless that leaves fewer than two
_WIDEST_HZ = 100e6


def scenario_for(size: Size) -> Scenario:
    """Return the paper's set-up at another size. A very wide band has 5G's 30 kHz spacing."""
    antennas, subcarriers = size
    paper = PRESETS["paper"]
    columns, spare = divmod(antennas, paper.antennas // paper.columns)
    array = {"columns": antennas, "rows": 1, "polarization": "V"} if spare else {"columns": columns}
    return paper.replace(
        subcarriers=subcarriers,
        spacing_hz=30e3 if subcarriers * paper.spacing_hz > _WIDEST_HZ else paper.spacing_hz,
        subcarrier_offset=0,
        frames=TRACK_FRAMES,
        **array,
    )


def noisy_tracks(size: Size) -> np.ndarray:
    """Return the unbroken tracks of several users, as [user, time, antenna, subcarrier]."""
    count = min(_MOST_TRACKS, max(2, _TRACK_VALUES // (TRACK_FRAMES * size[0] * size[1])))
    tracks = np.asarray(simulate("paper", count, split="validation", **dict(scenario_for(size))))
    generator = torch.Generator().manual_seed(0)
    for track in torch.from_numpy(tracks).split(1):
        track.copy_(add_noise(track, SNR_DB, generator))
    return tracks


def noisy_windows(data: CSI) -> tuple[Tensor, Tensor]:
    """Return noisy histories and their clean futures, as [sample, time, antenna, subcarrier]."""
    windows = Windows(data, Task())
    history, future = map(torch.from_numpy, windows.take(np.arange(len(windows))))
    return add_noise(history, SNR_DB, torch.Generator().manual_seed(0)), future
