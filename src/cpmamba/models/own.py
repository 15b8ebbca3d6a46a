"""A user's `nn.Module` as a per-antenna network."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from pydantic import JsonValue
from torch import Tensor, nn

from cpmamba.models.per_antenna import PerAntennaConfig, PerAntennaNetwork
from cpmamba.nn.precision import without_autocast

OWN = "own"  # in a checkpoint, in place of a network's name
TASK_SIZES = ("frames", "horizon", "subcarriers", "subcarrier_offset")

ModuleSource = nn.Module | Callable[..., nn.Module]  # a module, its class, or another factory


class OwnConfig(PerAntennaConfig):
    module: str = ""  # the name of its class: for people, and never imported
    arguments: dict[str, JsonValue] = {}  # noqa: RUF012  # for its factory


class OwnNetwork(PerAntennaNetwork):
    """Runs a module that does what `extrapolate` describes."""

    config: OwnConfig

    def __init__(self, config: OwnConfig, source: ModuleSource) -> None:
        module = _make(source, config)
        super().__init__(config.replace(module=type(module).__name__))
        self.module = module
        self._try_out()

    def extrapolate(self, sequences: Tensor) -> Tensor:
        with without_autocast(sequences.device):  # not every operation exists in bf16
            return self.module(sequences.contiguous())

    @torch.no_grad()
    def _try_out(self) -> None:
        """Check the contract. This also gives lazy layers their sizes."""
        config, features = self.config, 2 * self.config.subcarriers
        given, wanted = [3, config.frames, features], [3, config.horizon, features]
        contract = f"{config.module} must map real {given} (batch, time, feature) to {wanted}"
        device = next(self.parameters(), torch.empty(0)).device
        try:
            answer = self.eval().extrapolate(torch.ones(given, device=device))
        except (RuntimeError, TypeError, IndexError, AssertionError) as error:
            raise ValueError(f"{contract}, but failed: {error}".partition("\n")[0]) from error
        if not isinstance(answer, Tensor):
            raise ValueError(f"{contract}, but returned a {type(answer).__name__}")
        if list(answer.shape) != wanted or not answer.is_floating_point():
            raise ValueError(f"{contract}, but returned {answer.dtype} {list(answer.shape)}")
        self.train()


def is_module_source(candidate: Any) -> bool:
    """Tell a module or its factory from a forecasting function, which needs a history."""
    if isinstance(candidate, type | nn.Module):
        return isinstance(candidate, nn.Module) or issubclass(candidate, nn.Module)
    try:
        signature = inspect.signature(candidate)
        signature.bind(**{key: 1 for key in TASK_SIZES if key in signature.parameters})
    except (TypeError, ValueError):
        return False
    return all(each.kind != each.VAR_POSITIONAL for each in signature.parameters.values())


def _make(source: ModuleSource, config: OwnConfig) -> nn.Module:
    """Call a factory with the user's arguments, and with each size of the task that it names."""
    if isinstance(source, nn.Module):
        if config.arguments:
            raise ValueError("config goes to a class or factory, but this module is already built")
        return source
    if not callable(source):
        raise ValueError(f"a {type(source).__name__} is no torch.nn.Module, nor a factory of one")
    name, signature = getattr(source, "__name__", "the factory"), inspect.signature(source)
    sizes = {key: getattr(config, key) for key in TASK_SIZES if key in signature.parameters}
    arguments = config.arguments | sizes
    try:
        signature.bind(**arguments)
    except TypeError as error:
        raise ValueError(f"cannot build a torch.nn.Module with {name}: {error}") from None
    if not isinstance(module := source(**arguments), nn.Module):
        raise ValueError(f"{name} returned a {type(module).__name__}, not a torch.nn.Module")
    return module
