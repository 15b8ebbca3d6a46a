"""Turn a user's arguments into a run, checking them all before anything is written."""

from pathlib import Path
from typing import Any

import torch

from cpmamba import io, ranks, zoo
from cpmamba.channels.scenario import default_frames
from cpmamba.io.atomic import INCOMPLETE
from cpmamba.models.own import ModuleSource
from cpmamba.predictor import Predictor
from cpmamba.progress import say
from cpmamba.settings import check_seed
from cpmamba.torch_defaults import torch_defaults
from cpmamba.training import run_folder
from cpmamba.training.examples import Examples
from cpmamba.training.loop import fit
from cpmamba.training.mix_examples import MIX, MixExamples
from cpmamba.training.recipe import Recipe
from cpmamba.training.trainee import Trainee
from cpmamba.training.window_examples import WindowExamples
from cpmamba.windows import Task, Windows
from cpmamba.zoo.checkpoint import WEIGHTS, Description, read_description, read_tensors, restore
from cpmamba.zoo.lineage import INHERITED, recordings
from cpmamba.zoo.network_predictor import choose_device
from cpmamba.zoo.registry import checkpoint_folder


def train(
    model: str | ModuleSource | None,
    data: Any,
    out: str | Path,
    *,
    start_from: str | Path | None = None,
    validation: Any = None,
    frames: int | None = None,
    horizon: int = 4,
    subcarriers: tuple[int, int] | None = None,
    subcarrier_offset: int | None = None,
    condition: bool = True,
    config: dict[str, Any] | None = None,
    recipe: str | None = None,
    seed: int = 0,
    device: str | torch.device | None = None,
    progress: bool = True,
    **recipe_fields: Any,
) -> Predictor:
    """Train `model` on a data set, array or file, and return its best checkpoint.

    `model` is a network's name, or your own `nn.Module` from real [batch, frames, 2 * subcarriers]
    to [batch, horizon, 2 * subcarriers]: the module, its class or factory, or
    `"package.module:name"`. A module is trained in place, and ends with its best weights.
    `data="mix"` is an endless, broad mix from the simulator.
    The same call resumes the run in `out`. `start_from` names shipped weights or a run folder to
    fine-tune, and `model` may then be `None`. Without `validation`, a tenth of the tracks is held
    out. `condition` removes each frame's phase, timing and gain jumps, where there are any.
    `config` overrides the network's sizes. Other keywords are fields of `Recipe`, such as
    `minutes`, `epochs` or `learning_rate`. Under `torchrun`, every rank makes the same call, and
    they split each batch.
    """
    folder, where = Path(out).expanduser(), choose_device(ranks.own_device(device))
    source = None if start_from is None else checkpoint_folder(start_from)
    parent = None if source is None else read_description(source)
    if subcarrier_offset is None:
        subcarrier_offset = parent.config.get("subcarrier_offset", 0) if parent else 0
    for key in Task.model_fields.keys() & (config or {}).keys():
        raise ValueError(f"{key} belongs to the task; give it as its own argument, not in config")
    task = Task(horizon=horizon, subcarriers=subcarriers, subcarrier_offset=subcarrier_offset)

    with torch.random.fork_rng(devices=[where] if where.type == "cuda" else []), torch_defaults():
        torch.manual_seed(check_seed(seed))
        trainee = Trainee.choose(model, config or {}, source)
        per_antenna = trainee.kind.per_antenna
        plan = Recipe.choose(recipe, per_antenna, source is not None, seed=seed, **recipe_fields)
        examples: Examples
        grid, task_sizes = None, {}
        if isinstance(data, str) and data == MIX:
            if per_antenna or validation is not None or frames is not None or task != Task():
                raise ValueError(
                    "the mix draws its own grids, tasks and validation, for the spectral models"
                )
            examples = MixExamples(plan, fdd=trainee.kind.any_band)
        else:
            data, validation = split_files(data, validation)
            data = io.read_or_wrap(data)
            task = task.replace(frames=default_frames(data.origin) if frames is None else frames)
            windows = Windows(data, task)
            held_out = None if validation is None else Windows(io.read_or_wrap(validation), task)
            if held_out is not None:
                _check_validation(windows, held_out)
            examples = WindowExamples(windows, held_out, plan, per_antenna, condition)
            if per_antenna:
                grid = data.grid  # whatever it does not know stays as the parent's
                if parent and parent.grid:
                    grid = parent.grid.replace(**grid.model_dump(exclude_none=True))
                task_sizes = task.model_dump() | {"subcarriers": windows.shape[3]}
        network = trainee.build(task_sizes)
        # Ranks cannot even exchange a batch if these differ.
        ranks.require_same("run", {"model": trainee.name, **dict(plan), "data": examples.sizes()})
        for example in examples.batch(0):
            for request in example.futures:
                network.check(trainee.name, tuple(example.history.shape), request)
        if source is not None:
            misfit = (
                f"the weights in {source} were made for other sizes (frames, horizon, subcarriers "
                "or config); train this one afresh"
            )
            restore(network, read_tensors(source / WEIGHTS)[0], misfit)
        description = Description(
            model=trainee.name,
            config=network.config.model_dump(mode="json"),
            grid=grid,
            training={
                "recipe": plan.model_dump(mode="json"),
                "start_from": None if start_from is None else str(start_from),
                **({} if parent is None else {INHERITED: recordings(parent)}),
                "data": examples.identity(),
            },
        )
        ranks.require_same("run", {"out": str(out), **description.model_dump(mode="json")})
        if any(ranks.gather_json(not (folder / run_folder.STATE).exists())):
            examples.check()
        with run_folder.claim(folder, description):
            for note in examples.notes() if progress else []:
                say(note)
            fit(network.to(where), examples, plan, folder, progress)
        if trainee.module is not None:
            network.eval().restore(read_tensors(folder / WEIGHTS)[0])
    return zoo.load(folder, device, module=trainee.module)


def split_files(data: Any, validation: Any) -> tuple[Any, Any]:
    """Replace a folder that `simulate` wrote by its files to train and validate on."""
    if not isinstance(data, str | Path):
        return data, validation
    folder = Path(data).expanduser()
    if (folder / INCOMPLETE).exists():
        raise ValueError(f"{data} is incomplete; run the command that wrote it again")
    if not (folder / "train.h5").is_file():
        return data, validation
    beside = folder / "validation.h5"
    return folder / "train.h5", beside if validation is None and beside.is_file() else validation


def _check_validation(windows: Windows, validation: Windows) -> None:
    differences = windows.data.grid.differences(validation.data.grid)
    if validation.shape[3] != windows.shape[3]:
        differences.append(f"it has {validation.shape[3]} subcarriers, not {windows.shape[3]}")
    if differences:
        raise ValueError(f"the validation data is on another grid: {'; '.join(differences)}")
