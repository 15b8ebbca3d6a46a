"""A network behind the predictor interface."""

from typing import Any

import torch
from torch import Tensor

from cpmamba.csi import Grid
from cpmamba.models.network import Network
from cpmamba.predictor import Predictor
from cpmamba.request import Request
from cpmamba.zoo.checkpoint import Description


def choose_device(device: str | torch.device | None) -> torch.device:
    """Return the device that the user named, or by default a GPU if there is one."""
    if device is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        if torch.device(device).type not in ("cpu", "cuda"):
            raise RuntimeError("only cpu and cuda are supported")
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError) as error:
        raise ValueError(f"cannot use device {device!r}: {str(error).splitlines()[0]}") from None


class NetworkPredictor(Predictor):
    """Runs `network`. Without a `device`, it computes wherever the input is."""

    description: Description | None = None  # of the checkpoint that it was loaded from

    def __init__(
        self,
        name: str,
        network: Network,
        grid: Grid | None = None,
        device: str | torch.device | None = None,
    ) -> None:
        self.name, self.grid = name, grid
        self.device = None if device is None else choose_device(device)
        self.network = network.eval().to(self.device)
        self.max_frames = network.max_frames
        self._first_parameter = next(network.parameters())
        if network.per_antenna:
            self.stream_frames = network.max_frames
            self.default_horizon = network.config.horizon
            self.default_offset = network.config.subcarrier_offset

    def check(self, shape: tuple[int, ...], request: Request) -> None:
        self.network.check(self.name, shape, request)

    def _forecast(self, history: Tensor, request: Request) -> tuple[Tensor, Tensor | None]:
        return self.network_on(history.device).forecast(history, request)

    def network_on(self, device: torch.device) -> Any:
        if self._first_parameter.device != device:
            with torch.inference_mode(False):  # the weights stay trainable
                self.network.to(device)
        return self.network
