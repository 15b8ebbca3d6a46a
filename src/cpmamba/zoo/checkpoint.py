"""The checkpoint format: a folder with a JSON description and safetensors weights."""

import json
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from cpmamba.csi import Grid
from cpmamba.io.atomic import atomic_output
from cpmamba.models.network import Network
from cpmamba.settings import Settings, check_version

FORMAT_VERSION = 1
DESCRIPTION = "model.json"
WEIGHTS = "weights.safetensors"
UNFINISHED = "unfinished"  # a key of `Description.training`, until the run's budget is spent


class Description(Settings):
    """What the weights belong to, and how they were made."""

    format_version: int = FORMAT_VERSION
    model: str  # a name that `build` knows, or "own" for a user's module
    config: dict[str, Any]
    grid: Grid | None = None  # the only one that the model works on, if it is tied to one
    training: dict[str, Any]


def write_description(folder: Path, description: Description) -> None:
    with atomic_output(folder / DESCRIPTION, overwrite=True) as temporary:
        temporary.write_text(description.model_dump_json(indent=2) + "\n", encoding="utf-8")


def read_description(folder: Path, warn: bool = True) -> Description:
    """With `warn`, say so if the weights are from a run that has not finished."""
    path = folder / DESCRIPTION
    try:
        fields = json.loads(path.read_bytes())
        check_version(int(fields["format_version"]), FORMAT_VERSION)
        description = Description(**fields)
    except FileNotFoundError:
        raise ValueError(f"{folder} is not a run folder: it has no {DESCRIPTION}") from None
    except (KeyError, TypeError):
        raise ValueError(f"{path} does not describe a cpmamba model") from None
    except ValueError as error:
        raise ValueError(f"cannot read {path}: {error}") from None
    if warn and description.training.get(UNFINISHED):
        warnings.warn(
            f"the training in {folder} has not finished, so these are its best weights so far",
            stacklevel=1,  # one place, so that it is said once
        )
    return description


def write_tensors(path: Path, tensors: Mapping[str, Tensor], notes: Mapping[str, Any]) -> None:
    """Replace `path` atomically. `notes` are stored with the tensors, as JSON."""
    # Copies, since safetensors refuses weights that share memory.
    plain = {name: value.detach().contiguous().cpu().clone() for name, value in tensors.items()}
    with atomic_output(path, overwrite=True) as temporary:
        temporary.write_bytes(save(plain, {"notes": json.dumps(notes)}))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safe_open(path, "pt") as file:
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            return tensors, json.loads((file.metadata() or {}).get("notes", "{}"))
    except FileNotFoundError:
        raise ValueError(f"{path} is missing; run the training again to resume it") from None
    except SafetensorError as error:
        raise ValueError(f"{path} is truncated or damaged: {error}") from None


def restore(network: Network, weights: Mapping[str, Tensor], misfit: str) -> None:
    """Load `weights` into `network`, or raise `ValueError(misfit)`."""
    try:
        network.restore(weights)
    except RuntimeError:
        raise ValueError(misfit) from None
