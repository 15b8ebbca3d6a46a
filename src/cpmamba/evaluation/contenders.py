"""Turn what a user asks to score into named forecasting functions."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from cpmamba import zoo
from cpmamba.csi import CSI
from cpmamba.predictor import Predictor
from cpmamba.request import Forecast
from cpmamba.windows import Windows
from cpmamba.zoo.own_code import ModulePredictor


@dataclass(frozen=True)
class Contender:
    name: str
    method: Predictor | Callable[[np.ndarray], Any]

    def check(self, windows: Windows) -> None:
        """Refuse a grid, shape or request that the predictor cannot handle."""
        if isinstance(self.method, Predictor):
            task = windows.task
            request = self.method.request(task.horizon, None, task.subcarrier_offset)
            self.method.check_grid(windows.data.grid)
            self.method.check(windows.shape, request)

    def forecast(
        self, history: np.ndarray, windows: Windows, chosen: np.ndarray
    ) -> Forecast[np.ndarray]:
        """Forecast from a private copy of the `chosen` windows' history, and check the answer."""
        task = windows.task
        if isinstance(self.method, Predictor):
            forecast = self.method.forecast(
                CSI(history, windows.data.grid),  # read by copying
                task.horizon,
                subcarrier_offset=task.subcarrier_offset,
            )
        else:
            forecast = Forecast(self.method(history.copy()), np.nan)
        csi = forecast.csi
        csi = csi.numpy(force=True) if isinstance(csi, torch.Tensor) else np.asarray(csi)
        shape = (len(history), task.horizon, *history.shape[2:])
        if csi.shape != shape or csi.dtype.kind != "c":
            raise ValueError(
                f"{self.name} must return complex values of shape {shape}, "
                f"but returned {csi.dtype} of shape {csi.shape}"
            )
        if not (finite := np.isfinite(csi).all((1, 2, 3))).all():
            sample = windows.sample[chosen[finite.argmin()]]
            raise ValueError(f"{self.name} returned NaN or infinity for sample {sample}")
        return Forecast(csi, forecast.expected_nmse)


def gather_contenders(predictors: Any) -> list[Contender]:
    """Load one predictor, several, or a mapping from names to them. No two share a name."""
    if isinstance(predictors, Mapping):
        named = [(str(name), entry) for name, entry in predictors.items()]
    else:
        several = isinstance(predictors, Iterable) and not isinstance(predictors, str | nn.Module)
        named = [(_name(entry), entry) for entry in (predictors if several else [predictors])]
    if not named:
        raise ValueError("no predictor to evaluate; name at least one")
    contenders: dict[str, Contender] = {}
    for name, entry in named:
        spellings = (name if copy == 1 else f"{name} ({copy})" for copy in count(1))
        free = next(spelling for spelling in spellings if spelling not in contenders)
        contenders[free] = Contender(free, _load(name, entry))
    return list(contenders.values())


def _name(entry: Any) -> str:
    if isinstance(entry, str | os.PathLike):
        return os.fspath(entry)
    if isinstance(entry, Predictor):
        return entry.name
    return getattr(entry, "__name__", type(entry).__name__)


def _load(name: str, entry: Any) -> Predictor | Callable[[np.ndarray], Any]:
    if isinstance(entry, str | os.PathLike):
        return zoo.load(entry if isinstance(entry, str) else Path(entry))
    if isinstance(entry, nn.Module):
        return ModulePredictor(name, entry)
    if isinstance(entry, type) or not (isinstance(entry, Predictor) or callable(entry)):
        raise ValueError(
            f"cannot evaluate {name}: give a name, a run folder, a Predictor or nn.Module object, "
            "or a function from a NumPy history to its future"
        )
    return entry
