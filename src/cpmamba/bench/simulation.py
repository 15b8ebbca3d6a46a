"""Time `simulate`, beside a plain Sionna loop with the same output."""

from functools import partial
from statistics import median

import numpy as np
import torch
from einops import rearrange

from cpmamba.bench.results import Comparison
from cpmamba.bench.timing import time_in_turns
from cpmamba.channels.scenario import PRESETS
from cpmamba.channels.simulation import simulate
from cpmamba.csi import CSI

USERS = 100
BATCH_SIZES = (5, 10, 20, 50, 100)  # Sionna counts at its best; each divides USERS
ROUNDS = 3


def compare_simulation() -> Comparison:
    calls = {
        f"Sionna, batches of {size}": partial(with_sionna, USERS, size) for size in BATCH_SIZES
    }
    seconds = time_in_turns({"ours": partial(with_cpmamba, USERS), **calls}, ROUNDS)
    median_ms = {name: 1e3 * median(runs) for name, runs in seconds.items()}
    best = min(calls, key=median_ms.__getitem__)
    return Comparison(f"simulate {USERS} users", median_ms["ours"], best, median_ms[best])


def with_cpmamba(users: int) -> np.ndarray:
    """Return both bands of the paper's set-up, as [user, time, antenna, subcarrier]."""
    data = simulate("paper", users)
    assert data.target is not None
    return np.concatenate([np.asarray(data), np.asarray(CSI(data.target))], 3)


def with_sionna(users: int, batch_size: int) -> np.ndarray:
    """Return the same kind of array. Its antennas stay in Sionna's order."""
    from cpmamba.channels.sionna_paths import build_channel, seeded  # it takes a second to import

    # isort: split
    from sionna.phy.channel import cir_to_ofdm_channel

    paper, rng = PRESETS["paper"], np.random.default_rng(0)
    frequencies_hz = paper.spacing_hz * torch.arange(paper.subcarrier_offset + paper.subcarriers)
    batches = []
    with seeded(rng):
        for _ in range(users // batch_size):
            speed_kmh = rng.uniform(paper.min_speed_kmh, paper.max_speed_kmh, batch_size)
            channel = build_channel(paper, speed_kmh, rng)
            gain, delay_s = channel(batch_size, paper.frames, 1 / paper.interval_s)
            csi = cir_to_ofdm_channel(frequencies_hz, gain, delay_s)
            batches.append(rearrange(csi, "user 1 1 1 antenna time band -> user time antenna band"))
    return torch.cat(batches).numpy()
