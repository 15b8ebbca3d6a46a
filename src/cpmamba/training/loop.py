"""The training loop."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from statistics import fmean

import torch
from torch.optim import Optimizer

from cpmamba.models.network import Network
from cpmamba.nn.attention import quick_gradients
from cpmamba.nn.precision import autocast
from cpmamba.noise import generator_for, sample_power
from cpmamba.progress import progress_bar
from cpmamba.request import Example
from cpmamba.training import run_folder
from cpmamba.training.examples import Examples
from cpmamba.training.optimizers import make_optimizers
from cpmamba.training.recipe import Recipe
from cpmamba.zoo import checkpoint

_SAVE_EVERY_S = 20.0
_FAST_VALIDATIONS = 12  # at most, in a run that is not counted in epochs


def fit(network: Network, examples: Examples, recipe: Recipe, folder: Path, shown: bool) -> None:
    """Train until the recipe's budget is spent, from wherever `folder` left off."""
    optimizers = make_optimizers(network, recipe)
    position = run_folder.load_state(folder, network, optimizers)
    validations = recipe.epochs or _FAST_VALIDATIONS
    if recipe.minutes is not None:
        validations = min(validations, math.ceil(3 * recipe.minutes))
    started, saved_s = time.monotonic() - position.seconds, position.seconds

    def progress() -> float:
        return recipe.progress(position.step, position.seconds, examples.steps_per_epoch)

    def validate_and_save() -> None:
        position.log.append(
            {
                "step": position.step,
                "seconds": round(position.seconds, 1),
                "loss": fmean(position.recent_losses) if position.recent_losses else None,
                "validation_db": _validation_db(network, examples),
            }
        )
        position.recent_losses.clear()
        run_folder.save_state(folder, network, optimizers, position)
        publish()

    def publish() -> None:
        """Bring the other files in line with the saved state, which is the one record."""
        best = min(position.log, key=lambda row: row["validation_db"])
        if best["step"] == position.step:
            weights = network.checkpoint_weights()
            checkpoint.write_tensors(folder / checkpoint.WEIGHTS, weights, best)
        run_folder.write_log(folder, position.log)

    if position.log:
        publish()
    else:
        validate_and_save()
    with progress_bar("training", 1.0, shown) as show, _explain_divergence(folder, position):
        while (before := progress()) < 1:
            torch.manual_seed(
                generator_for(recipe.seed, 3, position.step).initial_seed()
            )  # dropout
            batch = examples.batch(position.step)
            loss = _step(network, optimizers, batch, recipe.rate(before), recipe.name == "fast")
            if not math.isfinite(loss):
                raise FloatingPointError
            position.recent_losses.append(loss)
            position.step += 1
            position.seconds = time.monotonic() - started
            if int(progress() * validations + 1e-9) > int(before * validations + 1e-9):
                validate_and_save()
            elif position.seconds - saved_s > _SAVE_EVERY_S:
                run_folder.save_state(folder, network, optimizers, position)
                saved_s = position.seconds
            show(
                progress(),
                f"loss {loss:.4f}, validation {position.log[-1]['validation_db']:.2f} dB",
            )


@contextmanager
def _explain_divergence(folder: Path, position: run_folder.Position) -> Iterator[None]:
    try:
        yield
    except (FloatingPointError, torch.linalg.LinAlgError):
        raise ValueError(
            f"training diverged at step {position.step}; {folder} keeps its best weights. "
            "Try a lower learning_rate"
        ) from None


def _step(
    network: Network, optimizers: list[Optimizer], batch: list[Example], rate: float, clip: bool
) -> float:
    device = next(network.parameters()).device
    network.train().zero_grad()
    total = 0.0
    for example in batch:
        # The other networks solve linear systems, and choose their own precision.
        with autocast(device) if network.per_antenna else nullcontext(), quick_gradients(device):
            loss = network.loss(example.to(device))
        (loss / len(batch)).backward()
        total += loss.item() / len(batch)
    norm = torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0 if clip else math.inf)
    if not norm.isfinite():
        return math.nan
    for optimizer in optimizers:
        optimizer.param_groups[0]["lr"] = rate
        optimizer.step()
    return total


@torch.no_grad()
def _validation_db(network: Network, examples: Examples) -> float:
    """Return the mean of each sample's NMSE in dB, so that easy samples count as much as hard."""
    device = next(network.eval().parameters()).device
    nmse = []
    for example in examples.validation():
        for request, future in example.futures.items():
            forecast, _ = network.forecast(example.history.to(device), request)
            nmse.append(sample_power(forecast.cpu() - future) / sample_power(future))
    return 10 * torch.cat(nmse).nan_to_num(1e30).clamp_min(1e-12).log10().mean().item()
