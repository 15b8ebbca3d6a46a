"""Our paths against a plain call of Sionna, with the same random numbers."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from sionna.phy.channel import cir_to_ofdm_channel

from cpmamba.channels.paths import response
from cpmamba.channels.scenario import Scenario
from cpmamba.channels.sionna_paths import build_channel, draw_paths, seeded


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"model": "umi", "los": True, "user_pattern": "omni"},
        {"model": "rma", "los": "random", "polarization": "cross", "distance_m": 600},
        {"user_columns": 2, "user_polarization": "VH", "path_loss": False, "carrier_hz": 28e9},
        {"model": "cdl-a", "polarization": "V"},
        {"model": "cdl-d"},
    ],
)
def test_paths_give_what_sionna_gives(fields):
    scenario = Scenario(columns=3, rows=2, **fields)
    speed_kmh = np.linspace(0, 120, 6)
    frequencies = 180e3 * torch.arange(10, dtype=torch.float64)

    paths = draw_paths(scenario, speed_kmh, np.random.default_rng(1))
    ours = response(paths.taps(torch.arange(7).double() * 5e-4), paths.delay_s, frequencies)

    rng = np.random.default_rng(1)
    with seeded(rng):
        gains, delays = build_channel(scenario, speed_kmh, rng)(6, 7, 2000.0)
    theirs = cir_to_ofdm_channel(frequencies.float(), gains, delays)
    user_columns, _, user_ports = scenario.user_array
    theirs = theirs.view(6, user_ports, user_columns, -1, 3, 2, 7, 10).flip(5)
    theirs = theirs.permute(0, 6, 2, 1, 4, 5, 3, 7).reshape(ours.shape)

    error = (ours - theirs).flatten(1).norm(dim=1) / theirs.flatten(1).norm(dim=1)
    assert error.max() < 1e-4


def test_the_first_use_of_sionna_keeps_the_users_seed():
    script = "import torch; torch.manual_seed(5); import cpmamba.channels.mix"
    script += "; print(torch.rand(1).item())"
    printed = subprocess.check_output([sys.executable, "-c", script])
    assert float(printed) == torch.rand(1, generator=torch.Generator().manual_seed(5)).item()
