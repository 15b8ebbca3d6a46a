"""Draw users and their TR 38.901 paths from Sionna."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from einops import rearrange
from scipy.constants import speed_of_light
from torch import Tensor

from cpmamba.channels.paths import Paths
from cpmamba.channels.scenario import Scenario

# Importing Sionna seeds PyTorch's global generators at random, which would undo the user's seed.
with torch.random.fork_rng(range(torch.cuda.device_count())):
    from sionna.phy import config
    from sionna.phy.channel import tr38901

_ON_CPU = {"precision": "single", "device": "cpu"}  # the same data on machines with a GPU
_SPEC = {"spec_version": "16.1", "direction": "downlink", **_ON_CPU}


def draw_paths(scenario: Scenario, speed_kmh: np.ndarray, rng: np.random.Generator) -> Paths:
    """Place one user per speed and draw their paths. All randomness comes from `rng`."""
    with seeded(rng):
        channel = build_channel(scenario, speed_kmh, rng)
        slot = "_cir_gen" if isinstance(channel, tr38901.CDL) else "_cir_sampler"
        recorder = _PathRecorder(scenario, getattr(channel, slot))
        setattr(channel, slot, recorder)
        large_scale_gain, _ = channel(len(speed_kmh), 1, 1.0)
    paths = recorder.paths
    return Paths(paths.gain * large_scale_gain.view(-1, 1, 1, 1), paths.doppler_hz, paths.delay_s)


@contextmanager
def seeded(rng: np.random.Generator) -> Iterator[None]:
    """Seed Sionna's global generator for a while, and leave the user's own sequence intact."""
    generator = config.torch_rng("cpu")
    before = generator.get_state()
    generator.manual_seed(int(rng.integers(1 << 32)))
    try:
        yield
    finally:
        generator.set_state(before)


def build_channel(scenario: Scenario, speed_kmh: np.ndarray, rng: np.random.Generator) -> Any:
    """Return Sionna's channel model with one user per batch entry, ready to be called."""
    users = len(speed_kmh)

    def vectors(*xyz: Any) -> Tensor:
        """Stack coordinates as [user, 1, 3]."""
        columns = [np.broadcast_to(coordinate, users) for coordinate in xyz]
        return torch.tensor(np.stack(columns, -1), dtype=torch.float32)[:, None]

    heading = rng.uniform(-np.pi, np.pi, users)
    velocity = vectors(np.cos(heading) * speed_kmh / 3.6, np.sin(heading) * speed_kmh / 3.6, 0)
    facing, tilt = vectors(heading, 0, 0), vectors(0, np.radians(scenario.downtilt_deg), 0)
    common = {
        "carrier_frequency": scenario.carrier_hz,
        "bs_array": _panel(scenario, scenario.array, scenario.polarization, scenario.pattern),
        "ut_array": _panel(
            scenario, scenario.user_array, scenario.user_polarization, scenario.user_pattern
        ),
        **_SPEC,
    }
    if scenario.model.startswith("cdl"):
        return tr38901.CDL(
            scenario.model[-1].upper(),
            scenario.delay_spread_s,
            ut_orientation=facing[:, 0],
            bs_orientation=tilt[:, 0],
            ut_velocity=velocity[:, 0],
            **common,
        )

    common |= {"enable_pathloss": scenario.path_loss, "enable_shadow_fading": scenario.path_loss}
    outdoors = torch.zeros(users, 1, dtype=torch.bool)
    if scenario.model == "rma":
        channel, extra = tr38901.RMa(**common), {"in_car": outdoors.clone()}
    else:
        urban = tr38901.UMa if scenario.model == "uma" else tr38901.UMi
        channel, extra = urban(o2i_model="low", **common), {}
    radius = rng.uniform(scenario.min_radius_m, scenario.max_radius_m, users)
    bearing = np.radians(scenario.sector_deg) * rng.uniform(-0.5, 0.5, users)
    x, y = scenario.distance_m - radius * np.cos(bearing), radius * np.sin(bearing)
    channel.set_topology(
        ut_loc=vectors(x, y, scenario.user_height_m),
        bs_loc=vectors(0, 0, scenario.height_m),
        ut_orientations=facing,
        bs_orientations=tilt,
        ut_velocities=velocity,
        in_state=outdoors,
        los=scenario.los,
        **extra,
    )
    return channel


def _panel(scenario: Scenario, array: tuple[int, int, int], polarization: str, pattern: str) -> Any:
    columns, rows, ports = array
    return tr38901.AntennaArray(
        num_rows=rows,
        num_cols=columns,
        polarization="single" if ports == 1 else "dual",
        polarization_type=polarization,
        antenna_pattern="omni" if pattern == "omni" else "38.901",
        carrier_frequency=scenario.carrier_hz,
        vertical_spacing=scenario.element_spacing_wavelengths,
        horizontal_spacing=scenario.element_spacing_wavelengths,
        **_ON_CPU,
    )


def _antenna_order(array: tuple[int, int, int]) -> Tensor:
    """Index Sionna's (polarisation, column, row from the top) as (column, row upwards, pol.)."""
    columns, rows, ports = array
    index = torch.arange(ports * columns * rows).view(ports, columns, rows)
    return index.flip(2).permute(1, 2, 0).flatten()


class _PathRecorder(tr38901.ChannelCoefficientsGenerator):
    """Takes the place of Sionna's last step, which expands every ray over time before summing.

    It keeps the rays of one instant instead, and hands Sionna a unit gain per user, which comes
    back scaled by path loss and shadowing.
    """

    paths: Paths

    def __init__(self, scenario: Scenario, plain: Any) -> None:
        super().__init__(
            scenario.carrier_hz, plain._tx_array, plain._rx_array, plain._subclustering, **_ON_CPU
        )
        cdl = scenario.model.startswith("cdl")
        self._has_line_of_sight = scenario.model in ("cdl-d", "cdl-e") if cdl else scenario.los
        self._hz_per_speed = scenario.carrier_hz / speed_of_light
        user, station = _antenna_order(scenario.user_array), _antenna_order(scenario.array)
        self._order = (user[:, None] * len(station) + station).flatten()

    def _step_11(
        self, phi: Tensor, topology: Any, k_factor: Tensor, rays: Any, t: Tensor, c_ds: Tensor
    ) -> tuple[Tensor, Tensor]:
        gain = self._step_11_nlos(phi, topology, rays, t)
        gain = rearrange(gain, "user 1 1 path ray rx tx 1 -> user path ray (rx tx)")
        doppler = self._doppler_hz(topology, rays.zoa[:, 0, 0], rays.aoa[:, 0, 0])
        paths = Paths(gain, doppler, rays.delays[:, 0, 0])
        if self._subclustering:
            paths = self._split_strongest(paths, rays, c_ds.view(-1, 1))
        if self._has_line_of_sight:
            paths = self._add_line_of_sight(paths, topology, k_factor, t)
        self.paths = Paths(paths.gain[..., self._order], paths.doppler_hz, paths.delay_s)
        return torch.ones(len(gain), 1, 1, 1, 1, 1, 1, dtype=gain.dtype), rays.delays

    def _doppler_hz(self, topology: Any, zenith: Tensor, azimuth: Tensor) -> Tensor:
        arrival = self._unit_sphere_vector(zenith, azimuth)[..., 0]
        return (arrival * topology.velocities[:, None]).sum(-1) * self._hz_per_speed

    def _split_strongest(self, paths: Paths, rays: Any, cluster_spread_s: Tensor) -> Paths:
        """Move half the rays of the two strongest clusters to two later delays."""
        strongest = rays.strongest_cluster_indices[:, 0, 0]
        chosen = torch.arange(len(strongest))[:, None], strongest
        gain, doppler, delay = [paths.gain], [paths.doppler_hz], [paths.delay_s]
        whole = paths.gain[chosen]
        ray = torch.arange(whole.shape[2])[:, None]
        paths.gain[chosen] = whole * torch.isin(ray, self._sub_cl_1_ind)
        later = zip(
            (self._sub_cl_2_ind, self._sub_cl_3_ind), self._sub_cl_delay_offsets[1:], strict=True
        )
        for members, lag in later:
            gain.append(whole * torch.isin(ray, members))
            doppler.append(paths.doppler_hz[chosen])
            delay.append(paths.delay_s[chosen] + lag * cluster_spread_s)
        return Paths(torch.cat(gain, 1), torch.cat(doppler, 1), torch.cat(delay, 1))

    def _add_line_of_sight(self, paths: Paths, topology: Any, k_factor: Tensor, t: Tensor) -> Paths:
        k_factor = (k_factor * topology.los).view(-1, 1, 1, 1)
        direct = torch.zeros_like(paths.gain[:, :1])
        direct[:, 0, 0] = self._step_11_los(topology, t).flatten(1)
        doppler = self._doppler_hz(topology, topology.los_zoa, topology.los_aoa)
        return Paths(
            torch.cat([direct * k_factor.sqrt(), paths.gain], 1) / (k_factor + 1).sqrt(),
            torch.cat([doppler.expand(direct.shape[:3]), paths.doppler_hz], 1),
            torch.cat([paths.delay_s.amin(1, keepdim=True), paths.delay_s], 1),
        )
