"""Turn what a user asks to score into named predictors."""

import os
from collections.abc import Iterable, Mapping
from itertools import count
from pathlib import Path
from typing import Any

from torch import nn

from cpmamba import zoo
from cpmamba.predictor import Predictor
from cpmamba.windows import Windows
from cpmamba.zoo.own_code import FunctionPredictor, ModulePredictor


def gather_contenders(predictors: Any) -> dict[str, Predictor]:
    """Load one predictor, several, or a mapping from names to them. No two share a name."""
    if isinstance(predictors, Mapping):
        named = [(str(name), entry) for name, entry in predictors.items()]
    else:
        several = isinstance(predictors, Iterable) and not isinstance(predictors, str | nn.Module)
        named = [(_name(entry), entry) for entry in (predictors if several else [predictors])]
    if not named:
        raise ValueError("no predictor to evaluate; name at least one")
    contenders: dict[str, Predictor] = {}
    for name, entry in named:
        spellings = (name if copy == 1 else f"{name} ({copy})" for copy in count(1))
        free = next(spelling for spelling in spellings if spelling not in contenders)
        contenders[free] = _load(name, entry)
    return contenders


def check_contenders(contenders: Iterable[Predictor], windows: Windows) -> None:
    """Refuse a grid, shape or request that one of the predictors cannot handle."""
    task = windows.task
    for predictor in contenders:
        request = predictor.request(task.horizon, None, task.subcarrier_offset)
        predictor.check_grid(windows.data.grid)
        predictor.check(windows.shape, request)


def _name(entry: Any) -> str:
    if isinstance(entry, str | os.PathLike):
        return os.fspath(entry)
    if isinstance(entry, Predictor):
        return entry.name
    return getattr(entry, "__name__", type(entry).__name__)


def _load(name: str, entry: Any) -> Predictor:
    if isinstance(entry, str | os.PathLike):
        return zoo.load(entry if isinstance(entry, str) else Path(entry))
    if isinstance(entry, Predictor):
        return entry
    if isinstance(entry, nn.Module):
        return ModulePredictor(name, entry)
    if isinstance(entry, type) or not callable(entry):
        raise ValueError(
            f"cannot evaluate {name}: give a name, a run folder, a Predictor or nn.Module object, "
            "or a function from a NumPy history to its future"
        )
    return FunctionPredictor(name, entry)
