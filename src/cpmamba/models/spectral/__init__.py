"""`spectral`: estimate the delay-Doppler spectrum, and forecast with its Wiener filter."""

from cpmamba.models.spectral.fast.network import FastConfig, SpectralFast
from cpmamba.models.spectral.network import Spectral, SpectralConfig

__all__ = ["FastConfig", "Spectral", "SpectralConfig", "SpectralFast"]
