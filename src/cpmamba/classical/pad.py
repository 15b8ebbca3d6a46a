"""Prony-based angle-delay prediction (PAD), as Yin et al. (2020) define it."""

import math
from copy import copy
from typing import Any

import torch
from torch import Tensor

from cpmamba.classical.linear_prediction import add_mirror_images, extrapolate, fit_filter
from cpmamba.csi import CSI
from cpmamba.predictor import Predictor
from cpmamba.request import Forecast, Request

ORDER = 8
RIDGE = 1e-8
NOISE_RIDGE = 1.5  # times the noise's own share of a bin's normal equations
STRONG = 2.0  # times the noise power, from which a bin is forecast
BINS_AT_ONCE = 8192


class PAD(Predictor):
    """A Prony filter of its own for each strong angle-delay bin."""

    name = "pad"
    max_frames = 64
    array: tuple[int, int, int] | None = None  # columns, rows and polarisations, if known

    def check(self, shape: tuple[int, ...], request: Request) -> None:
        request.whole_steps(self.name)
        if request.subcarrier_offset:
            raise ValueError("pad takes no subcarrier_offset (it is TDD only); use prony-2d")
        if self.array and shape[2] % math.prod(self.array):
            raise ValueError(f"{shape[2]} antennas do not fit the grid's array {self.array}")

    def forecast(self, history: Any, *arguments: Any, **options: Any) -> Forecast[Any]:
        """As for every predictor, with the geometry of a data set whose grid knows its array."""
        informed = copy(self)
        if isinstance(history, CSI) and history.grid.array:
            informed.array = history.grid.array
        return Predictor.forecast(informed, history, *arguments, **options)

    def _forecast(self, history: Tensor, request: Request) -> tuple[Tensor, None]:
        steps = request.whole_steps(self.name)
        if history.shape[1] == 1:
            return history.expand(-1, len(steps), -1, -1), None
        futures = []
        for taps in torch.fft.ifft(history):  # [time, antenna, delay]
            array = self.array or _sparsest_array(taps)
            bins = _to_angles(taps, array)
            future = _continue_strong_bins(bins.flatten(1).T, steps).T.unflatten(1, bins.shape[1:])
            futures.append(torch.fft.ifft2(future, dim=(2, 3), norm="ortho").flatten(1, 4))
        return torch.fft.fft(torch.stack(futures)), None


def _to_angles(taps: Tensor, array: tuple[int, int, int]) -> Tensor:
    """Map [time, antenna, delay] to [time, user antenna, azimuth, zenith, polarisation, delay]."""
    return torch.fft.fft2(taps.unflatten(1, (-1, *array)), dim=(2, 3), norm="ortho")


def _sparsest_array(taps: Tensor) -> tuple[int, int, int]:
    """Guess the geometry: the planar array whose beams concentrate the last frames' power most."""
    antennas = taps.shape[1]
    arrays = [
        (antennas // (rows * ports), rows, ports)
        for ports in (1, 2)
        for rows in range(1, antennas + 1)
        if antennas % (rows * ports) == 0
    ]

    def concentration(array: tuple[int, int, int]) -> float:
        power = torch.view_as_real(_to_angles(taps[-2:], array)).square().sum((0, -1))
        return float(power.square().sum())

    return max(arrays, key=concentration)


def _continue_strong_bins(bins: Tensor, steps: list[int]) -> Tensor:
    """Map [bin, time] to [bin, step]. Bins that hold little but noise are forecast as zero."""
    frames = bins.shape[1]
    width = min(ORDER, frames // 2) + 1
    series = bins.to(torch.complex128)
    # Paths fill only a part of the Doppler range, so the weakest direction in time is noise.
    noise = torch.linalg.eigvalsh(series.mH @ series)[0].clamp_min(0) / len(series)
    power = torch.view_as_real(series).square().sum((1, 2)) / frames
    strong = (power >= (STRONG * noise).minimum(power.max())).nonzero()[:, 0]
    loading = NOISE_RIDGE * noise * 2 * (frames - width + 1) * torch.eye(width, device=bins.device)

    future = bins.new_zeros(len(bins), len(steps))
    for chosen in strong.split(BINS_AT_ONCE):
        windows = series[chosen].unfold(1, width, 1)
        taps, _ = fit_filter(add_mirror_images(windows.mH @ windows) + loading, 1, RIDGE)
        continued = extrapolate(bins[chosen, :, None], taps, 0, max(steps))
        future[chosen] = continued[:, [step - 1 for step in steps], 0]
    return future
