"""The names that `build` and `load` know."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from cpmamba.classical.hold import Hold
from cpmamba.classical.prony import Prony
from cpmamba.classical.prony_2d import Prony2D
from cpmamba.classical.wiener import Wiener
from cpmamba.csi import Grid
from cpmamba.models import cpmamba, spectral
from cpmamba.models.network import Network
from cpmamba.predictor import Predictor
from cpmamba.request import Request
from cpmamba.settings import Settings, unknown_name
from cpmamba.windows import Windows
from cpmamba.zoo.checkpoint import WEIGHTS, read_description, read_tensors
from cpmamba.zoo.fast_predictor import FastPredictor
from cpmamba.zoo.network_predictor import NetworkPredictor, choose_device
from cpmamba.zoo.spectral_predictor import SpectralPredictor

NETWORKS: dict[str, tuple[Callable[[Any], Network], Settings]] = {
    "cpmamba": (cpmamba.CPMamba, cpmamba.CPMambaConfig()),
    "cpmamba-small": (cpmamba.CPMamba, cpmamba.SMALL),
    "spectral": (spectral.Spectral, spectral.SpectralConfig()),
    "spectral-fast": (spectral.SpectralFast, spectral.FastConfig()),
}
CLASSICAL: dict[str, Callable[[], Predictor]] = {
    "hold": Hold,
    "prony": Prony,
    "prony-2d": Prony2D,
    "wiener": Wiener,
}
SHIPPED = {folder.name: folder for folder in sorted(Path(__file__).parent.glob("weights/*"))}
PREDICTORS = (*SHIPPED, *CLASSICAL)  # ready to use


def build(name: str, **config: Any) -> Network:
    """Return an untrained network, with any field of its configuration overridden."""
    if name in CLASSICAL:
        raise ValueError(f"{name} is not a network and needs no training; load it by name")
    if name not in NETWORKS:
        raise unknown_name("network", name, NETWORKS)
    construct, defaults = NETWORKS[name]
    return construct(defaults.replace(**config))


def checkpoint_folder(name: str | Path) -> Path:
    """Return the folder of shipped weights or of a run. A `Path` always means a folder."""
    if isinstance(name, str) and name in SHIPPED:
        return SHIPPED[name]
    if Path(name).is_dir() and not (isinstance(name, str) and name in NETWORKS):
        return Path(name)
    if name in NETWORKS:
        raise ValueError(f"{name} ships no weights: train it, then give its run folder as ./NAME")
    raise unknown_name("model or run folder", str(name), PREDICTORS)


def load(name: str | Path, device: str | torch.device | None = None) -> Predictor:
    """Return the predictor for a shipped name, a classical method or a run folder.

    Without a `device`, it computes wherever its input is, and on the CPU for NumPy.
    """
    if isinstance(name, str) and name in CLASSICAL:
        predictor = CLASSICAL[name]()
        predictor.device = None if device is None else choose_device(device)
        return predictor
    folder = checkpoint_folder(name)
    description = read_description(folder)
    with torch.random.fork_rng(devices=[]):  # loading leaves the user's random sequence alone
        network = build(description.model, **description.config)
    weights, _ = read_tensors(folder / WEIGHTS)
    try:
        network.load_state_dict(weights)
    except RuntimeError:
        raise ValueError(
            f"the weights in {folder} do not fit the model that it describes"
        ) from None
    return predictor_of(str(name), network, description.grid, device)


def predictor_of(
    name: str, network: Network, grid: Grid | None = None, device: str | torch.device | None = None
) -> NetworkPredictor:
    """Put a network behind the predictor interface, with its own kind of stream if it has one."""
    kinds: dict[type, type[NetworkPredictor]] = {
        spectral.Spectral: SpectralPredictor,
        spectral.SpectralFast: FastPredictor,
    }
    return kinds.get(type(network), NetworkPredictor)(name, network, grid, device)


def fitting(windows: Windows, device: str | torch.device | None = None) -> list[Predictor]:
    """Return every ready predictor that can do this task on this grid."""
    request = Request.parse(windows.task.horizon, None, windows.task.subcarrier_offset)
    found = []
    for predictor in (load(name, device) for name in PREDICTORS):
        with suppress(ValueError):
            predictor.check_grid(windows.data.grid)
            predictor.check(windows.shape, request)
            found.append(predictor)
    return found


def catalogue() -> Iterator[tuple[str, str, int, str]]:
    """Yield each name with its state, its number of parameters and a line about it."""
    for name, (construct, _) in NETWORKS.items():
        with torch.device("meta"):
            parameters = sum(weight.numel() for weight in build(name).parameters())
        yield (
            name,
            "pretrained" if name in SHIPPED else "untrained",
            parameters,
            _summary(construct),
        )
    for name, method in CLASSICAL.items():
        yield name, "classical", 0, _summary(method)


def _summary(kind: object) -> str:
    return (kind.__doc__ or "").partition("\n")[0]
