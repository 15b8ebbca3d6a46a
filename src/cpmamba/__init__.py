"""Forecast wireless channels. CSI is complex, with axes [sample, time, antenna, subcarrier]."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cpmamba.channels.simulation import simulate
    from cpmamba.csi import CSI, Grid
    from cpmamba.deploy import export
    from cpmamba.evaluation import evaluate
    from cpmamba.inspection import inspect
    from cpmamba.io import read, write
    from cpmamba.predictor import Forecast, Predictor
    from cpmamba.training import train
    from cpmamba.zoo import build, load

__all__ = [
    "CSI",
    "Forecast",
    "Grid",
    "Predictor",
    "build",
    "evaluate",
    "export",
    "inspect",
    "load",
    "read",
    "simulate",
    "train",
    "write",
]

# ONNX Runtime reports its use over the network, unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# Names resolve on first use, so that importing the package does not import torch.
_HOMES = {
    "CSI": "csi",
    "Forecast": "predictor",
    "Grid": "csi",
    "Predictor": "predictor",
    "build": "zoo",
    "evaluate": "evaluation",
    "export": "deploy",
    "inspect": "inspection",
    "load": "zoo",
    "read": "io",
    "simulate": "channels.simulation",
    "train": "training",
    "write": "io",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'cpmamba' has no attribute {name!r}")
    return getattr(import_module(f"cpmamba.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
