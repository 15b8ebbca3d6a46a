"""The paper's kind of model: one antenna at a time, on one grid (Eq. 10-12 and 28)."""

from abc import abstractmethod
from contextlib import nullcontext
from typing import Literal

import torch
from pydantic import PositiveInt
from torch import Tensor

from cpmamba.models.network import Network
from cpmamba.nn.precision import autocast
from cpmamba.request import Request
from cpmamba.settings import Settings


class PerAntennaConfig(Settings):
    """The task that a network is built for."""

    frames: PositiveInt = 16
    horizon: PositiveInt = 4
    subcarriers: PositiveInt = 48
    subcarrier_offset: int = 0  # of the predicted band; 0 is TDD
    # Of `forecast` in eval mode. Hardware without native bf16 always uses fp32.
    inference_precision: Literal["fp32", "bf16"] = "fp32"


class PerAntennaNetwork(Network):
    """Checks, normalises and folds antennas into the batch. A subclass gives `extrapolate`."""

    per_antenna = True
    config: PerAntennaConfig

    def __init__(self, config: PerAntennaConfig) -> None:
        super().__init__()
        self.config = config

    @abstractmethod
    def extrapolate(self, sequences: Tensor) -> Tensor:
        """Map standardised [batch, frames, 2 * subcarriers] to [batch, horizon, 2 * subcarriers].

        The last axis holds each subcarrier's real part and then its imaginary part, in turn.
        """

    @property
    def max_frames(self) -> int:
        return self.config.frames

    def check(self, name: str, shape: tuple[int, ...], request: Request) -> None:
        config = self.config
        _, frames, _, subcarriers = shape
        if frames < config.frames:
            raise ValueError(
                f"too few frames: {name} needs {config.frames}, but the history has {frames}"
            )
        if subcarriers != config.subcarriers:
            raise ValueError(
                f"{name} was trained on {config.subcarriers} subcarriers, "
                f"but the history has {subcarriers}"
            )
        if request.subcarrier_offset != config.subcarrier_offset:
            raise ValueError(
                f"{name} was trained for the band at subcarrier_offset "
                f"{config.subcarrier_offset}, not {request.subcarrier_offset}"
            )
        if (furthest := max(request.whole_steps(name))) > config.horizon:
            raise ValueError(
                f"{name} was trained for a horizon of {config.horizon} frames, not {furthest}"
            )

    def forecast(self, history: Tensor, request: Request) -> tuple[Tensor, None]:
        reduced = self.config.inference_precision == "bf16" and not self.training
        with autocast(history.device) if reduced else nullcontext():
            future = self(torch.view_as_real(history[:, -self.config.frames :]))
        steps = [step - 1 for step in request.whole_steps(type(self).__name__)]
        return torch.view_as_complex(future[:, steps].contiguous()), None

    def forward(self, history: Tensor) -> Tensor:
        """Map real [sample, frames, antenna, subcarrier, 2] to the same with `horizon` frames."""
        frames, subcarriers = self.config.frames, self.config.subcarriers
        if history.shape[3:] != (subcarriers, 2) or history.shape[1] != frames:
            raise ValueError(
                f"the network takes real [sample, {frames}, antenna, {subcarriers}, 2], not "
                f"{list(history.shape)}; a predictor takes complex CSI"
            )
        sequences = history.transpose(1, 2).flatten(3).flatten(0, 1)
        # Squares of tiny or huge values leave fp32's range, so divide by the peak first.
        peak = sequences.abs().amax((1, 2), keepdim=True)
        sequences = _divide(sequences, peak)
        mean = sequences.mean((1, 2), keepdim=True)
        centred = sequences - mean
        deviation = centred.square().mean((1, 2), keepdim=True).sqrt()
        future = self.extrapolate(_divide(centred, deviation))
        future = (future * deviation + mean) * peak
        shape = (-1, history.shape[2], self.config.horizon, subcarriers, 2)
        return future.reshape(shape).transpose(1, 2)


def _divide(values: Tensor, scale: Tensor) -> Tensor:
    """Divide by a scale that is zero only where the values are."""
    return values / torch.where(scale > 0, scale, 1)
