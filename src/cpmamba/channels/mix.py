"""A broad, endless mix of channels and requests, for models that work on any grid."""

from typing import Any

import numpy as np
import torch
from scipy.constants import speed_of_light
from torch import Tensor

from cpmamba.channels.paths import Paths, phasor, response
from cpmamba.channels.scenario import Scenario
from cpmamba.channels.sionna_paths import draw_paths
from cpmamba.noise import add_noise, sample_power
from cpmamba.request import Example, Request

_SPEED_KMH = 60.0  # every user's; the frame interval then sets the Doppler per frame
_MODELS = {"uma": 0.55, "umi": 0.27, "rma": 0.06} | {f"cdl-{kind}": 0.024 for kind in "abcde"}
# Columns, rows and polarisation, and how often.
_ARRAYS = {
    (4, 4, "VH"): 0.50,
    (8, 2, "cross"): 0.10,
    (8, 4, "cross"): 0.05,
    (16, 8, "cross"): 0.01,
    (4, 2, "cross"): 0.06,
    (4, 1, "cross"): 0.06,
    (4, 1, "V"): 0.04,
    (2, 1, "cross"): 0.05,
    (1, 1, "VH"): 0.06,
    (1, 1, "V"): 0.07,
}


def draw_examples(users: int, fdd: bool, rng: np.random.Generator) -> list[Example]:
    """Draw a scenario, and for each of its users a grid, a noise level and requests.

    Each has a TDD request and, with `fdd`, one for another band.
    """
    scenario = _draw_scenario(rng)
    paths = draw_paths(scenario, np.full(users, _SPEED_KMH), rng)
    max_doppler_hz = _SPEED_KMH / 3.6 * scenario.carrier_hz / speed_of_light
    return [_observe(paths[user : user + 1], max_doppler_hz, fdd, rng) for user in range(users)]


def _pick(odds: dict[Any, float], rng: np.random.Generator) -> Any:
    return list(odds)[rng.choice(len(odds), p=list(odds.values()))]


def _log_uniform(limits: tuple[float, float], rng: np.random.Generator) -> float:
    return float(np.exp(rng.uniform(*np.log(limits))))


def _draw_scenario(rng: np.random.Generator) -> Scenario:
    columns, rows, polarization = _pick(_ARRAYS, rng)
    return Scenario(
        model=_pick(_MODELS, rng),
        los=_pick({False: 0.72, True: 0.28}, rng),
        delay_spread_s=_log_uniform((30e-9, 1e-6), rng),
        path_loss=False,
        carrier_hz=_pick({2e9: 0.2, 2.4e9: 0.4, 3.5e9: 0.25, 6e9: 0.1, 28e9: 0.05}, rng),
        columns=columns,
        rows=rows,
        polarization=polarization,
        height_m=rng.uniform(10, 35),
        user_pattern=_pick({"directional": 0.5, "omni": 0.5}, rng),
        distance_m=rng.uniform(120, 350),
        max_radius_m=80,
        sector_deg=360,
    )


def _observe(paths: Paths, max_doppler_hz: float, fdd: bool, rng: np.random.Generator) -> Example:
    frames = round(_log_uniform(_pick({(16, 16): 0.58, (4, 64): 0.39, (1, 4): 0.03}, rng), rng))
    widths = {(48, 48): 0.66, (10, 300): 0.31, (1, 10): 0.03}
    subcarriers = round(_log_uniform(_pick(widths, rng), rng))
    spacing_hz = _log_uniform(_pick({(130e3, 250e3): 0.75, (15e3, 1e6): 0.25}, rng), rng)
    # The largest Doppler shift, in cycles per frame. The last range aliases.
    cycles = {
        (0, 0.01): 0.04,
        (0.01, 0.125): 0.62,
        (0.1, 0.3): 0.25,
        (0.3, 0.5): 0.08,
        (0.5, 2): 0.01,
    }
    interval_s = rng.uniform(*_pick(cycles, rng)) / max_doppler_hz
    snr_db = rng.uniform(*_pick({(15, 21): 0.35, (-3, 33): 0.55, (33, 70): 0.1}, rng))

    instants = _draw_instants(rng)
    # Between the two bands, in subcarriers: none, up to a band's width either way, or far.
    gaps = [0, rng.integers(1 - subcarriers, subcarriers), round(_log_uniform((16, 3000), rng))]
    gap = rng.choice(np.array(gaps), p=[0.75, 0.17, 0.08])
    offset = int(rng.choice([-1, 1]) * (subcarriers + gap))
    bands = (0, offset) if fdd else (0,)
    frame = torch.tensor([*range(1 - frames, 1), *instants], dtype=torch.float64)
    subcarrier = torch.arange(subcarriers, dtype=torch.float64)
    frequencies_hz = torch.cat([subcarrier + band for band in bands]) * spacing_hz
    csi = _render(paths, frame * interval_s, frequencies_hz, rng)

    generator = torch.Generator().manual_seed(int(rng.integers(1 << 32)))
    if rng.random() < 0.02:  # nothing to predict
        csi = torch.randn(csi.shape, dtype=csi.dtype, generator=generator)
    csi = csi * phasor(rng.uniform() * frequencies_hz / spacing_hz)  # any timing reference
    if rng.random() < 0.1:  # a frequency offset
        csi = csi * phasor(rng.normal(0, 0.05) * frame)[:, None, None]
    if rng.random() < 0.1:  # uncalibrated antennas
        csi = csi * 10 ** (torch.randn(csi.shape[2], 1, generator=generator) * 5 / 20)
    csi = csi / sample_power(csi[:, :frames, :, :subcarriers]).sqrt()
    futures = csi[:, frames:].split(subcarriers, -1)
    return Example(
        add_noise(csi[:, :frames, :, :subcarriers], snr_db, generator),
        {Request(instants, band): future for band, future in zip(bands, futures, strict=True)},
    )


def _draw_instants(rng: np.random.Generator) -> tuple[float, ...]:
    kind = _pick({"usual": 0.8, "between": 0.08, "far": 0.1, "hopeless": 0.02}, rng)
    if kind == "usual":
        return (1.0, 2.0, 3.0, 4.0)
    if kind == "between":
        return tuple(sorted(rng.uniform(0, 2, 4).tolist()))
    return tuple(sorted(rng.integers(1, 17 if kind == "far" else 200, 4).astype(float).tolist()))


def _render(
    paths: Paths, times_s: Tensor, frequencies_hz: Tensor, rng: np.random.Generator
) -> Tensor:
    """Return CSI [1, time, antenna, subcarrier], sometimes with drifting or diffuse paths."""
    if rng.random() < 0.15:
        # Each ray arrives a little later than its cluster, and so becomes a path of its own.
        lag_s = torch.from_numpy(
            rng.exponential(_log_uniform((2e-9, 1e-7), rng), paths.doppler_hz.shape)
        )
        paths = Paths(
            paths.gain.flatten(1, 2)[:, :, None],
            paths.doppler_hz.flatten(1)[..., None],
            (paths.delay_s[..., None] + lag_s).flatten(1),
        )
    taps = paths.taps(times_s)
    if rng.random() < 0.2:
        # Passing a scatterer at distance d sweeps its Doppler at up to v^2 / (wavelength d).
        sweep = paths.doppler_hz.abs().max() * _SPEED_KMH / 3.6 / _log_uniform((15, 200), rng)
        hz_per_s = -sweep * torch.from_numpy(rng.uniform(0, 1, paths.delay_s.shape))
        taps = taps * phasor(hz_per_s[..., None] * times_s**2 / 2)[..., None]
    return response(taps, paths.delay_s, frequencies_hz)
