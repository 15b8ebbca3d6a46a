"""The baseline for a channel that hardly moves."""

from torch import Tensor

from cpmamba.predictor import Predictor
from cpmamba.request import Request


class Mean(Predictor):
    """Averages the last 16 frames: the best forecast of a static channel in noise."""

    name = "mean"
    max_frames = 16

    def _forecast(self, history: Tensor, request: Request) -> tuple[Tensor, None]:
        return history.mean(1, keepdim=True).expand(-1, len(request.instants), -1, -1), None

    def _complete(self, history: Tensor, observed: Tensor) -> Tensor:
        mean = history.sum(1, keepdim=True) / observed.sum(1, keepdim=True).clamp_min(1)
        return history.where(observed, mean)
