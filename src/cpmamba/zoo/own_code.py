"""A user's own code: named as `package.module:name`, and put behind the predictor interface."""

import re
import sys
from collections.abc import Callable
from copy import deepcopy
from functools import lru_cache, reduce
from importlib import import_module, invalidate_caches
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cpmamba.conditioning import Conditioned
from cpmamba.models.own import ModuleSource, OwnConfig, OwnNetwork, is_module_source
from cpmamba.predictor import Predictor
from cpmamba.request import Request

_CODE = re.compile(r"(?P<code>\w+(\.\w+)*:\w+(\.\w+)*)(@(?P<run>.+))?")


def split_code(name: object) -> tuple[str | None, Path | None]:
    """Split `package.module:name@run`. Any other name, or an existing folder's, holds neither."""
    match = _CODE.fullmatch(name) if isinstance(name, str) and not Path(name).is_dir() else None
    if match is None:
        return None, None
    return match["code"], Path(match["run"]).expanduser() if match["run"] else None


def import_code(code: str) -> Any:
    """Import `package.module:name`. Only a user may name it, never a file."""
    module_name, _, name = code.partition(":")
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.insert(0, here)  # as `python -m` does; it stays for the module's later imports
    invalidate_caches()
    try:
        module = import_module(module_name)
    except (ImportError, SyntaxError) as error:
        raise ValueError(f"cannot import {code}: {error}".partition("\n")[0]) from error
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError:
        raise ValueError(f"cannot import {code}: {module_name} has no {name}") from None


def private_copy(source: ModuleSource) -> ModuleSource:
    """Predictors move their module and load weights into it, so they never share one."""
    return deepcopy(source) if isinstance(source, nn.Module) else source


def own_predictor(name: str, thing: Any) -> Predictor:
    """Wrap a function, a module or its factory. A `Predictor`, or its class, is used as it is."""
    if isinstance(thing, type) and issubclass(thing, Predictor):
        try:
            thing = thing()
        except TypeError as error:
            raise ValueError(f"cannot build {name}: {error}") from error
    if isinstance(thing, Predictor):
        thing.name = getattr(thing, "name", name)
        return thing
    if is_module_source(thing):
        return ModulePredictor(name, thing)
    if callable(thing) and not isinstance(thing, type):
        return FunctionPredictor(name, thing)
    raise ValueError(f"{name} is no function, Predictor or torch.nn.Module, nor a factory of one")


class ModulePredictor(Predictor):
    """Runs a module with the weights that it has, on whatever task it is given."""

    def __init__(self, name: str, source: ModuleSource) -> None:
        self.name, self._source = name, private_copy(source)
        if isinstance(frames := getattr(source, "frames", None), int):
            self.max_frames = self.stream_frames = frames
        self._network_for = lru_cache(1)(self._build)

    def check(self, shape: tuple[int, ...], request: Request) -> None:
        self._network(shape, request)

    def _forecast(self, history: Tensor, request: Request) -> tuple[Tensor, None]:
        with torch.inference_mode(False):
            network = self._network(tuple(history.shape), request).to(history.device)
        return network.forecast(history, request)

    def _network(self, shape: tuple[int, ...], request: Request) -> OwnNetwork:
        frames = min(shape[1], self.max_frames or shape[1])
        horizon = max(request.whole_steps(self.name))
        return self._network_for(frames, horizon, shape[3], request.subcarrier_offset)

    def _build(self, frames: int, horizon: int, subcarriers: int, offset: int) -> OwnNetwork:
        config = OwnConfig(
            frames=frames, horizon=horizon, subcarriers=subcarriers, subcarrier_offset=offset
        )
        return OwnNetwork(config, self._source).eval()


class FunctionPredictor(Predictor):
    """Calls a function from a NumPy history to its future, frames 1, 2, ... ahead."""

    def __init__(self, name: str, function: Callable[[np.ndarray], Any]) -> None:
        self.name, self.function = name, function

    def check(self, shape: tuple[int, ...], request: Request) -> None:
        request.whole_steps(self.name)

    def _forecast_scaled(
        self, batch: Conditioned, peak: Tensor, request: Request
    ) -> tuple[Tensor, None]:
        """The function sees the history conditioned, at physical scale, and zero in its gaps."""
        return self._forecast(batch.history * peak, request)

    def _forecast(self, history: Tensor, request: Request) -> tuple[Tensor, None]:
        steps = request.whole_steps(self.name)
        answer = self.function(history.numpy(force=True))
        future = answer.numpy(force=True) if isinstance(answer, Tensor) else np.asarray(answer)
        shape = (len(history), max(steps), *history.shape[2:])
        if future.dtype.kind != "c" or future.ndim != 4 or future[:, : shape[1]].shape != shape:
            raise ValueError(
                f"{self.name} must return complex values of shape {shape}, "
                f"but returned {future.dtype} of shape {future.shape}"
            )
        future = np.ascontiguousarray(future[:, [step - 1 for step in steps]], np.complex64)
        if not np.isfinite(future).all():
            raise ValueError(f"{self.name} returned NaN or infinity")
        return torch.from_numpy(future).to(history.device), None
