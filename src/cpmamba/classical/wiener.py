"""The linear minimum-mean-square-error filter in time."""

from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from cpmamba.classical.linear_prediction import fade_divergence
from cpmamba.csi import Grid, as_csi
from cpmamba.missing import find_observed
from cpmamba.noise import sample_power
from cpmamba.predictor import Predictor
from cpmamba.request import Request
from cpmamba.spectrum import Spectrum, fit_spectrum

FILTER_VALUES = 1 << 18  # bounds the samples whose filters are made at once


class Wiener(Predictor):
    """One filter per sample, from the Doppler spectrum and noise level of its own history."""

    name = "wiener"
    max_frames: int = 64
    doppler_spectrum: Tensor | None = None  # power per bin, once fitted to training data

    @classmethod
    def fit(cls, data: Any) -> Self:
        """Take the Doppler spectrum from training data, and only the SNR from each history."""
        data, fitted = as_csi(data), cls()
        frames = min(data.shape[1], fitted.max_frames)
        if frames < 2:
            raise ValueError("too few frames: fitting wiener needs at least 2 per sample")
        scatter = torch.zeros(frames, frames, dtype=torch.complex128)
        for samples, last in fitted._batches(data.shape):
            for stop in range(last.stop, frames - 1, -frames):
                span = slice(stop - frames, stop)
                values = data.observed[np.arange(samples.start, samples.stop), span]
                batch = torch.from_numpy(np.array(values, np.complex64, order="C"))
                batch, observed, peak = find_observed(batch, None, (samples, span))
                batch = batch / peak
                if observed is not None:
                    batch = fitted._complete(batch, observed)
                scatter += _covariance(batch / sample_power(batch).sqrt()).sum(0)
        fitted.doppler_spectrum = fitted._spectrum(scatter[None]).power[0]
        fitted.name, fitted.grid = "wiener-fitted", Grid(interval_s=data.grid.interval_s)
        return fitted

    def check(self, shape: tuple[int, ...], request: Request) -> None:
        if request.subcarrier_offset:
            raise ValueError("wiener takes no subcarrier_offset (it is TDD only); use prony-2d")

    def _forecast(self, history: Tensor, request: Request) -> tuple[Tensor, Tensor | None]:
        frames = history.shape[1]
        if frames == 1 and self.doppler_spectrum is None:
            return history.expand(-1, len(request.instants), -1, -1), None
        instants = torch.tensor(request.instants, dtype=torch.float64, device=history.device)
        lags = instants[:, None] + torch.arange(frames - 1, -1, -1, device=history.device)
        futures, errors = [], []
        for part in history.split(max(1, FILTER_VALUES // (frames * (frames + len(instants))))):
            spectrum = self._spectrum(_covariance(part))
            cross = spectrum.correlation(lags)  # [sample, instant, time]
            taps = torch.linalg.solve(spectrum.covariance(frames), cross, left=False)
            futures.append(taps.to(part.dtype) @ part.flatten(2))
            explained = (taps * cross.conj()).real.sum(2)
            errors.append(1 - explained / spectrum.power.sum(1, keepdim=True).clamp(min=1e-60))
        future = fade_divergence(torch.cat(futures).unflatten(2, history.shape[2:]), history)
        return future, torch.cat(errors).clamp(0, 1).float()

    def _spectrum(self, covariance: Tensor) -> Spectrum:
        complete = covariance.new_ones(1, covariance.shape[1], dtype=torch.bool)
        shape = self.doppler_spectrum
        return fit_spectrum(
            covariance[:, None],
            covariance.new_ones(1, dtype=torch.long),
            complete,
            shape=None if shape is None else shape.to(covariance.device),
        )


def _covariance(history: Tensor) -> Tensor:
    """Return [sample, time, time], averaged over antennas and subcarriers."""
    series = history.flatten(2).to(torch.complex128)
    return series @ series.mH / series.shape[2]
