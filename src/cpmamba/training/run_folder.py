"""A run's folder: its best checkpoint, the state to resume from, its log and its plot."""

import csv
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from torch.optim import Optimizer

from cpmamba import ranks
from cpmamba.io.atomic import atomic_output
from cpmamba.io.folder import check_shared, hold_folder
from cpmamba.io.source import reading
from cpmamba.models.network import Network
from cpmamba.settings import check_version, first_difference
from cpmamba.zoo import ALL_NETWORKS, checkpoint
from cpmamba.zoo.checkpoint import DESCRIPTION, UNFINISHED, Description
from cpmamba.zoo.lineage import INHERITED

STATE = "state.safetensors"
STATE_VERSION = 1


@dataclass
class Position:
    """How far a run has come."""

    step: int = 0
    seconds: float = 0.0
    recent_losses: list[float] = field(default_factory=list)  # since the log's last row
    log: list[dict[str, Any]] = field(default_factory=list)  # a row per validation


@contextmanager
def claim(folder: Path, description: Description) -> Iterator[None]:
    """Hold `folder` for this run: a new or empty one, or the same run's from before.

    Its description says that the run is unfinished, until the block ends without an error.
    """
    with hold_folder(folder, DESCRIPTION, "a training run", "training"):
        ranks.on_first(lambda: _begin(folder, description))
        check_shared(folder / DESCRIPTION)
        yield
        ranks.on_first(lambda: _finish(folder))


def _begin(folder: Path, description: Description) -> None:
    stored = checkpoint.read_description(folder, False) if (folder / DESCRIPTION).exists() else None
    if stored and (difference := _difference(stored, description)):
        raise ValueError(
            f"{folder} holds another run: its {difference}; "
            "choose another folder, and start from this one to build on its weights"
        )
    if (folder / STATE).exists():
        return
    if (folder / checkpoint.WEIGHTS).exists():
        raise ValueError(f"{folder} holds weights but no {STATE} to resume from")
    training = description.training | {UNFINISHED: True}
    checkpoint.write_description(folder, description.replace(training=training))


def _finish(folder: Path) -> None:
    description = checkpoint.read_description(folder, warn=False)
    if description.training.pop(UNFINISHED, False):
        checkpoint.write_description(folder, description)


def _difference(stored: Description, wanted: Description) -> str | None:
    earlier, now = stored.model_dump(mode="json"), wanted.model_dump(mode="json")
    earlier["training"].pop(UNFINISHED, None)
    for each in (earlier, now):  # a run that resumes takes nothing more from its parent
        each["training"].pop(INHERITED, None)
    if entry := ALL_NETWORKS.get(earlier["model"]):  # a setting that it leaves out has its default
        earlier["config"] = entry[1].model_dump(mode="json") | earlier["config"]
    data, wanted_data = earlier["training"].setdefault("data", {}), now["training"]["data"]
    data.setdefault("checksum", wanted_data.get("checksum"))  # the first release kept none
    for each in (data, wanted_data):
        each.setdefault("condition", True)
        for key in ("whole", "unseen_samples"):  # these follow from the rest
            each.pop(key, None)
    if "fingerprint" in data and data["fingerprint"] == wanted_data.get("fingerprint"):
        data["origin"] = wanted_data["origin"]  # it only names a difference in the values
    return first_difference(earlier, now)


def save_state(
    folder: Path, network: Network, optimizers: list[Optimizer], position: Position
) -> None:
    tensors = {f"network/{name}": value for name, value in network.checkpoint_weights().items()}
    for number, optimizer in enumerate(optimizers):
        for weight, state in optimizer.state_dict()["state"].items():
            tensors |= {f"{number}/{weight}/{name}": value for name, value in state.items()}
    notes = {"format_version": STATE_VERSION, **asdict(position)}
    checkpoint.write_tensors(folder / STATE, tensors, notes)


def load_state(folder: Path, network: Network, optimizers: list[Optimizer]) -> Position:
    """Restore what `save_state` wrote, if anything."""
    if not (folder / STATE).exists():
        return Position()
    tensors, notes = checkpoint.read_tensors(folder / STATE)
    with reading(folder / STATE):
        check_version(notes.pop("format_version", 1), STATE_VERSION)
    keys = [key for key in tensors if key.startswith("network/")]
    weights = {key.removeprefix("network/"): tensors.pop(key) for key in keys}
    checkpoint.restore(network, weights, f"{folder} holds another run: its weights do not fit")
    states = [optimizer.state_dict() for optimizer in optimizers]
    for key, value in tensors.items():
        owner, index, name = key.split("/")
        # Fused Adam needs its moments in their weight's memory layout.
        like = optimizers[int(owner)].param_groups[0]["params"][int(index)]
        if value.shape == like.shape:
            value = like.detach().clone().copy_(value)
        states[int(owner)]["state"].setdefault(int(index), {})[name] = value
    for optimizer, state in zip(optimizers, states, strict=True):
        optimizer.load_state_dict(state)
    return Position(**notes)


def write_log(folder: Path, log: list[dict[str, Any]]) -> None:
    """Write the log as log.csv and draw it as loss.png."""
    with (
        atomic_output(folder / "log.csv", overwrite=True) as temporary,
        temporary.open("w", newline="") as file,
    ):
        writer = csv.DictWriter(file, log[0])
        writer.writeheader()
        writer.writerows(log)
    figure = Figure(figsize=(8, 3), layout="constrained")
    labels = {"loss": "training loss", "validation_db": "validation NMSE (dB)"}
    for axes, (key, label) in zip(figure.subplots(1, 2), labels.items(), strict=True):
        # The untrained first row would flatten the rest.
        axes.plot([row["step"] for row in log[1:]], [row[key] for row in log[1:]], marker=".")
        axes.set(xlabel="step", ylabel=label)
        axes.grid(alpha=0.3)
    with atomic_output(folder / "loss.png", overwrite=True) as temporary:
        figure.savefig(temporary, format="png")
