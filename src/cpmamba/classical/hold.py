"""No prediction: the baseline of stale CSI."""

import torch
from torch import Tensor

from cpmamba.predictor import Predictor
from cpmamba.request import Request


class Hold(Predictor):
    """Repeats the last observed value at every instant, and in any band."""

    name = "hold"
    max_frames = 64
    reads_history = False

    def _forecast(self, history: Tensor, request: Request) -> tuple[Tensor, None]:
        return history[:, -1:].expand(-1, len(request.instants), -1, -1), None

    def _complete(self, history: Tensor, observed: Tensor) -> Tensor:
        frame = torch.arange(history.shape[1], device=history.device).view(-1, 1, 1)
        return history.gather(1, (frame * observed).cummax(1).values)
