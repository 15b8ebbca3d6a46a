"""What is asked of a predictor, and what it answers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Generic, TypeVar

import numpy as np
import torch
from torch import Tensor

from cpmamba.conditioning import Conditioning
from cpmamba.csi import MAX_OFFSET

Array = TypeVar("Array")

DEFAULT_HORIZON = 4
MAX_AHEAD = 1024  # frames, and instants in one request


@dataclass(frozen=True)
class Request:
    """The instants to forecast, in frames after the last one, and the band."""

    instants: tuple[float, ...]
    subcarrier_offset: int = 0

    @classmethod
    def parse(
        cls,
        horizon: int | None = None,
        at: Sequence[float] | None = None,
        subcarrier_offset: int = 0,
    ) -> "Request":
        """Check a user's arguments. With neither `horizon` nor `at`, ask for 4 frames."""
        if not isinstance(subcarrier_offset, Integral) or abs(subcarrier_offset) > MAX_OFFSET:
            raise ValueError(
                f"subcarrier_offset must be a whole number within ±{MAX_OFFSET:,}, "
                f"not {subcarrier_offset!r}"
            )
        if at is None:
            horizon = DEFAULT_HORIZON if horizon is None else horizon
            if not isinstance(horizon, Integral) or not 1 <= horizon <= MAX_AHEAD:
                raise ValueError(
                    f"horizon must be a whole number from 1 to {MAX_AHEAD}, not {horizon!r}"
                )
            return cls(tuple(map(float, range(1, horizon + 1))), int(subcarrier_offset))
        if horizon is not None:
            raise ValueError("give horizon or at, not both")
        instants = tuple(np.asarray(at, dtype=float).ravel().tolist())
        if not 1 <= len(instants) <= MAX_AHEAD or not all(0 <= t <= MAX_AHEAD for t in instants):
            raise ValueError(
                f"at must hold 1 to {MAX_AHEAD} instants, 0 to {MAX_AHEAD} frames ahead"
            )
        return cls(instants, int(subcarrier_offset))

    def whole_steps(self, name: str) -> list[int]:
        """Return the instants as frames ahead, for the predictor `name` that knows no others."""
        if any(instant < 1 or instant != math.floor(instant) for instant in self.instants):
            raise ValueError(f"{name} forecasts whole frames from 1 on; spectral takes any instant")
        return [int(instant) for instant in self.instants]


@dataclass(frozen=True)
class Forecast(Generic[Array]):
    """`csi` is [sample, instant, antenna, subcarrier].

    `expected_nmse` is [sample, instant], and NaN from a predictor that has no estimate.
    `conditioning` says what was done to each sample's history.
    """

    csi: Array
    expected_nmse: Array
    conditioning: Conditioning = field(default_factory=lambda: Conditioning.nothing(0))


@dataclass(frozen=True)
class Example:
    """A history with the right answers to some requests, to learn from."""

    history: Tensor
    futures: dict[Request, Tensor]

    def to(self, device: torch.device) -> "Example":
        futures = {request: future.to(device) for request, future in self.futures.items()}
        return Example(self.history.to(device), futures)
