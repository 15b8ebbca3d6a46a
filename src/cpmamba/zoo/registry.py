"""The names that `build` and `load` know."""

from collections import ChainMap
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from cpmamba.classical.hold import Hold
from cpmamba.classical.mean import Mean
from cpmamba.classical.pad import PAD
from cpmamba.classical.prony import Prony
from cpmamba.classical.prony_2d import Prony2D
from cpmamba.classical.wiener import Wiener
from cpmamba.csi import Grid
from cpmamba.models import channelmamba, cnn, cpmamba, llm4cp, lstm, spectral, transformer
from cpmamba.models.network import Network
from cpmamba.models.own import OWN, ModuleSource, OwnConfig, OwnNetwork
from cpmamba.predictor import Predictor
from cpmamba.request import Request
from cpmamba.settings import Settings, unknown_name
from cpmamba.torch_defaults import torch_defaults
from cpmamba.windows import Windows
from cpmamba.zoo.checkpoint import (
    DESCRIPTION,
    WEIGHTS,
    Description,
    read_description,
    read_tensors,
    restore,
)
from cpmamba.zoo.fast_predictor import FastPredictor
from cpmamba.zoo.network_predictor import NetworkPredictor, choose_device
from cpmamba.zoo.own_code import import_code, own_predictor, private_copy, split_code
from cpmamba.zoo.spectral_predictor import SpectralPredictor

Entry = tuple[Callable[[Any], Network], Settings]  # a constructor and its default configuration

NETWORKS: dict[str, Entry] = {
    "cpmamba": (cpmamba.CPMamba, cpmamba.CPMambaConfig()),
    "cpmamba-small": (cpmamba.CPMamba, cpmamba.SMALL),
    "spectral": (spectral.Spectral, spectral.SpectralConfig()),
    "spectral-fast": (spectral.SpectralFast, spectral.FastConfig()),
    "lstm": (lstm.LSTM, lstm.LSTMConfig()),
    "cnn": (cnn.CNN, cnn.CNNConfig()),
    "transformer": (transformer.Transformer, transformer.TransformerConfig()),
    "channelmamba": (channelmamba.ChannelMamba, channelmamba.ChannelMambaConfig()),
}
# Building these may download weights, so they stand apart from those that can be built unasked.
DOWNLOADING_NETWORKS: dict[str, Entry] = {
    "llm4cp": (llm4cp.LLM4CP, llm4cp.LLM4CPConfig()),
}
ALL_NETWORKS = ChainMap(DOWNLOADING_NETWORKS, NETWORKS)
CLASSICAL: dict[str, Callable[[], Predictor]] = {
    "hold": Hold,
    "mean": Mean,
    "prony": Prony,
    "prony-2d": Prony2D,
    "pad": PAD,
    "wiener": Wiener,
}
SHIPPED = {folder.name: folder for folder in sorted(Path(__file__).parent.glob("weights/*"))}
PREDICTORS = (*SHIPPED, *CLASSICAL)  # ready to use


def build(name: str, **config: Any) -> Network:
    """Return an untrained network, with any field of its configuration overridden."""
    if name in CLASSICAL:
        raise ValueError(f"{name} is not a network and needs no training; load it by name")
    if name not in ALL_NETWORKS:
        raise unknown_name("network", name, ALL_NETWORKS)
    construct, defaults = ALL_NETWORKS[name]
    return construct(defaults.replace(**config))


def sketch(name: str, **config: Any) -> Network:
    """Like `build`, with shapes but no values: it takes no memory and downloads nothing."""
    with torch.device("meta"):
        return build(name, **config)


def checkpoint_folder(name: str | Path) -> Path:
    """Return the folder of shipped weights or of a run. A `Path` always means a folder."""
    folder = Path(name).expanduser()
    if isinstance(name, str) and name in SHIPPED:
        if (folder / DESCRIPTION).is_file():
            raise ValueError(
                f"{name} is both a shipped model and a run folder here; "
                f"give ./{name} for the run, or rename the folder"
            )
        return SHIPPED[name]
    if folder.is_dir() and not (isinstance(name, str) and name in ALL_NETWORKS):
        return folder
    if name in ALL_NETWORKS:
        raise ValueError(f"{name} ships no weights: train it, then give its run folder as ./NAME")
    raise unknown_name("model or run folder", str(name), PREDICTORS)


def load(
    name: str | Path,
    device: str | torch.device | None = None,
    *,
    module: ModuleSource | None = None,
) -> Predictor:
    """Return the predictor for a shipped name, a classical method, a run folder or your own code.

    Without a `device`, it computes wherever its input is, and on the CPU for NumPy.
    `"package.module:name"` imports that name. A run of your own module needs its code again:
    give `module`, or `"package.module:name@folder"`.
    """
    code, run = split_code(name)
    if module is not None:
        return _load_run(str(name), Path(name).expanduser(), module, device)
    if code is not None and run is not None:
        return _load_run(str(name), run, import_code(code), device)
    if code is not None:
        predictor = own_predictor(code, import_code(code))
    elif isinstance(name, str) and name in CLASSICAL:
        predictor = CLASSICAL[name]()
    else:
        return _load_run(str(name), checkpoint_folder(name), None, device)
    if device is not None:
        predictor.device = choose_device(device)
    return predictor


def _load_run(
    name: str, folder: Path, module: ModuleSource | None, device: str | torch.device | None
) -> Predictor:
    description = read_description(folder)
    # Loading leaves the user's random sequence alone.
    with torch.random.fork_rng(devices=[]), torch_defaults():
        network = _described(folder, description, module)
    owner = "the model that it describes" if module is None else "this module"
    weights, _ = read_tensors(folder / WEIGHTS)
    restore(network, weights, f"the weights in {folder} do not fit {owner}")
    predictor = predictor_of(name, network, description.grid, device)
    predictor.description = description
    return predictor


def _described(folder: Path, description: Description, module: ModuleSource | None) -> Network:
    if description.model != OWN:
        if module is not None:
            raise ValueError(f"{folder} holds weights of {description.model}; name it without code")
        return build(description.model, **description.config)
    config = OwnConfig(**description.config)
    if module is None:
        raise ValueError(
            f"{folder} holds weights of your own module {config.module!r}, so name its code too: "
            f"package.module:name@{folder}, or load(folder, module=...)"
        )
    return OwnNetwork(config, private_copy(module))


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
    for name, (construct, _) in ALL_NETWORKS.items():
        parameters = sketch(name).parameter_count
        yield (
            name,
            "pretrained" if name in SHIPPED else "untrained",
            parameters,
            _summary(construct),
        )
    for name in SHIPPED.keys() - ALL_NETWORKS.keys():
        description = read_description(SHIPPED[name])
        network = sketch(description.model, **description.config)
        summary = f"{description.model} for subcarrier_offset {network.config.subcarrier_offset}."
        yield name, "pretrained", network.parameter_count, summary
    for name, method in CLASSICAL.items():
        yield name, "classical", 0, _summary(method)


def _summary(kind: object) -> str:
    return (kind.__doc__ or "").partition("\n")[0]
