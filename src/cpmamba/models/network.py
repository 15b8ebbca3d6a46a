"""What training, checkpoints and predictors need from a learned model."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from cpmamba.nn.precision import has_native_bf16
from cpmamba.noise import sample_power
from cpmamba.request import Example, Request


class Network(nn.Module, ABC):
    """A learned model. Its constructor takes its configuration, which it keeps."""

    config: Any

    # True for the paper's kind of model: it sees one antenna at a time, and is tied to one grid
    # and to the `frames`, `horizon`, `subcarriers` and `subcarrier_offset` in its config.
    per_antenna: ClassVar[bool]
    any_band: ClassVar[bool] = False  # whether one set of weights serves every subcarrier_offset

    @property
    def parameter_count(self) -> int:
        return sum(weight.numel() for weight in self.parameters())

    def precision_on(self, device: torch.device | str) -> str:
        """Return the precision that it forecasts in: "bf16" or "fp32"."""
        wanted = getattr(self.config, "inference_precision", "fp32")
        return wanted if has_native_bf16(device) else "fp32"

    @property
    @abstractmethod
    def max_frames(self) -> int:
        """Older frames than these are not read."""

    @abstractmethod
    def check(self, name: str, shape: tuple[int, ...], request: Request) -> None:
        """Raise `ValueError` if a history of this shape cannot answer the request."""

    @abstractmethod
    def forecast(self, history: Tensor, request: Request) -> tuple[Tensor, Tensor | None]:
        """Map complex64 [sample, time, antenna, subcarrier] to CSI and, if known, expected NMSE."""

    def loss(self, example: Example) -> Tensor:
        """Return the batch's summed error over its summed power (the paper's Eq. 5a)."""
        ((request, future),) = example.futures.items()
        error = self.forecast(example.history, request)[0] - future
        return sample_power(error).sum() / sample_power(future).sum()

    def checkpoint_weights(self) -> dict[str, Tensor]:
        """Return what a checkpoint must hold for `restore`."""
        return self.state_dict()

    def restore(self, weights: Mapping[str, Tensor]) -> None:
        """Take over `checkpoint_weights`. Raise `RuntimeError` if names or shapes differ."""
        self.load_state_dict(weights)
