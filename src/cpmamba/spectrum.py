"""The maximum-likelihood spectrum of a stationary series in white noise.

A spectrum gives a valid covariance at every lag, whole or not, which sample correlations do not.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

OVERSAMPLING = 16  # frequency bins per position of the series
MIN_BINS = 256
ITERATIONS = 20
NOISE_FLOOR = 1e-8  # of the total power; keeps noise-free input solvable


@dataclass(frozen=True)
class Spectrum:
    """`power` [batch, bin] is in FFT order, and linear between bins. `noise` is [batch, 1]."""

    power: Tensor
    noise: Tensor

    def correlation(self, lags: Tensor) -> Tensor:
        """Return the signal's E[x(t + lag) conj(x(t))], as [batch, *lags.shape]."""
        bins = self.power.shape[1]
        distinct, index = lags.double().unique(return_inverse=True)
        frequency = torch.fft.fftfreq(bins, dtype=torch.float64, device=lags.device)
        tones = torch.exp(2j * torch.pi * frequency[:, None] * distinct)
        return (self.power.to(tones.dtype) @ tones * _taper(distinct, bins))[:, index]

    def covariance(self, length: int) -> Tensor:
        """Return the covariance of signal and noise at consecutive positions, [batch, n, n]."""
        bins = self.power.shape[1]
        lags = torch.arange(1 - length, length, device=self.power.device)
        by_lag = torch.fft.ifft(self.power, norm="forward")[:, lags]
        by_lag = by_lag * _taper(lags, bins) + self.noise * (lags == 0)
        return by_lag.unfold(1, length, 1).flip(2)

    def precisions(self, patterns: Tensor) -> Tensor:
        """Invert the covariance of the positions that each of `patterns` [pattern, n] marks.

        The result is [batch, pattern, n, n], and zero at the other positions.
        """
        length = patterns.shape[1]
        both = patterns[:, :, None] & patterns[:, None]
        identity = torch.eye(length, device=patterns.device)
        covariance = torch.where(both, self.covariance(length)[:, None], identity)
        return torch.linalg.inv(covariance) * both

    def smoothers(self, patterns: Tensor) -> Tensor:
        """Return the matrices that map each pattern's values to the mean of all positions."""
        return self.covariance(patterns.shape[1])[:, None] @ self.precisions(patterns)


def fit_spectrum(
    scatter: Tensor,
    counts: Tensor,
    patterns: Tensor,
    centre: float = 0.0,
    shape: Tensor | None = None,
) -> Spectrum:
    """Fit a spectrum to rows x of length n, grouped by which of their positions were observed.

    `scatter` [batch, pattern, n, n] sums x x^H over the `counts` [pattern] rows with each of
    `patterns` [pattern, n]. `centre` places the frequency range where the patterns alias, as a
    share of its width. With `shape` [bin], only its level and the noise are fitted.
    """
    energy = (scatter.diagonal(dim1=2, dim2=3).real * patterns).sum((1, 2))[:, None]
    level = (energy / (counts @ patterns.long()).sum()).clamp(min=1e-60)
    start = _unaliased(patterns, centre) if shape is None else shape
    # Lone values cannot tell signal from noise, so they start, and stay, as signal.
    noise = level * (0.5 if patterns.sum(1).max() > 1 else NOISE_FLOOR)
    spectrum = Spectrum((level - noise) * start / start.sum(), noise)
    for _ in range(ITERATIONS):
        # The likelihood peaks where the whitened data hold the power that the model expects.
        precision = spectrum.precisions(patterns)
        found, found_noise = _by_frequency((precision @ scatter @ precision).sum(1), len(start))
        due, due_noise = _by_frequency((precision * counts[:, None, None]).sum(1), len(start))
        if shape is not None:
            found, due = (found @ shape)[:, None], (due @ shape)[:, None]
        spectrum = Spectrum(
            spectrum.power * found / due,
            (spectrum.noise * found_noise / due_noise).maximum(NOISE_FLOOR * level),
        )
    if shape is not None:
        return spectrum
    # A flat floor cannot be told from noise, so it counts as noise.
    floor = spectrum.power.amin(1, keepdim=True)
    return Spectrum(spectrum.power - floor, spectrum.noise + floor * len(start))


def _unaliased(patterns: Tensor, centre: float) -> Tensor:
    """Return 1 on a range of bins that the observed positions can tell apart, and 0 elsewhere."""
    length = patterns.shape[1]
    pattern, position = patterns.nonzero().T
    gaps = position.diff()[pattern.diff() == 0]
    bins = max(MIN_BINS, 1 << math.ceil(math.log2(OVERSAMPLING * length)))
    # Lone values say nothing about change, so they are taken to be constant.
    period = math.gcd(*gaps.tolist()) or bins
    cycles = torch.fft.fftfreq(bins, dtype=torch.float64, device=patterns.device)
    return ((cycles - (centre - 0.5) / period) % 1 < 1 / period).double()


def _taper(lags: Tensor, bins: int) -> Tensor:
    """Return the lag window that turns a line in each bin into a spectrum linear between bins."""
    return torch.sinc(lags.double() / bins).square()


def _by_frequency(matrix: Tensor, bins: int) -> tuple[Tensor, Tensor]:
    """Return the mean of a^H M a over the tones a of each bin, and M's trace, for [batch, n, n]."""
    position = torch.arange(matrix.shape[1], device=matrix.device)
    lag = (position[:, None] - position).flatten()
    weighted = matrix.flatten(1) * _taper(lag, bins)
    by_lag = matrix.new_zeros(len(matrix), bins).index_add_(1, lag % bins, weighted)
    trace = by_lag[:, :1].real
    return torch.fft.fft(by_lag).real.maximum(1e-15 * trace), trace
