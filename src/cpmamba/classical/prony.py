"""Prony's method in time, which the paper's tables call PAD."""

import math

import torch
from torch import Tensor

from cpmamba.classical.linear_prediction import extrapolate, fit_filter, window_gram
from cpmamba.predictor import Predictor
from cpmamba.request import Request

ORDER = 8
RIDGE = 1e-8
ROWS_AT_ONCE = 4096
# Equations per tap. Older windows join the last one until there are enough, and the order
# shrinks if even the whole history gives too few.
ENOUGH_EQUATIONS = 16
FEWEST_EQUATIONS = 4


class Prony(Predictor):
    """One order-8 filter per sample, fitted on the last 9 frames of all antennas and tones."""

    name = "prony"
    max_frames = 64

    def check(self, shape: tuple[int, ...], request: Request) -> None:
        request.whole_steps(self.name)
        if request.subcarrier_offset:
            raise ValueError("prony takes no subcarrier_offset (it is TDD only); use prony-2d")

    def _complete(self, history: Tensor, observed: Tensor) -> Tensor:
        # The fit predicts the last frame, so that frame's noise must not leak into earlier gaps.
        filled = super()._complete(history, observed)
        earlier = super()._complete(history[:, :-1], observed[:, :-1])
        filled[:, :-1] = torch.where(observed[:, :-1].any(1, keepdim=True), earlier, filled[:, :-1])
        return filled

    def _forecast(self, history: Tensor, request: Request) -> tuple[Tensor, None]:
        steps = request.whole_steps(self.name)
        series = history.flatten(2)
        _, frames, rows = series.shape
        if frames == 1:
            return history.expand(-1, len(steps), -1, -1), None
        order = min(ORDER, max(1, frames * rows // (rows + FEWEST_EQUATIONS)))
        windows = math.ceil(ENOUGH_EQUATIONS * order / rows)
        recent = series[:, None, -(order + windows) :].split(ROWS_AT_ONCE, 3)
        gram = torch.stack([window_gram(part, order + 1) for part in recent]).sum(0)
        taps, _ = fit_filter(gram[:, :, 0, :, 0], 1, RIDGE)
        future = extrapolate(series, taps, 0, max(steps))[:, [step - 1 for step in steps]]
        return future.unflatten(2, history.shape[2:]), None
