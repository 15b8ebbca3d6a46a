"""The training loop. Every rank runs it in step with the others, and the first one writes."""

import math
import time
from pathlib import Path
from statistics import fmean

import torch
from torch.optim import Optimizer

from cpmamba import ranks
from cpmamba.models.network import Network
from cpmamba.noise import generator_for, sample_nmse
from cpmamba.progress import progress_bar
from cpmamba.training import run_folder
from cpmamba.training.examples import Examples
from cpmamba.training.gradients import backward_for
from cpmamba.training.optimizers import make_optimizers
from cpmamba.training.recipe import Recipe
from cpmamba.zoo import checkpoint

_SAVE_EVERY_S = 20.0
_FAST_VALIDATIONS = 12  # at most, in a run that is not counted in epochs
_DIVERGED_DB = 40.0  # of validation, twice running, above both zeros and the starting weights


def fit(network: Network, examples: Examples, recipe: Recipe, folder: Path, shown: bool) -> None:
    """Train until the recipe's budget is spent, from wherever `folder` left off."""
    optimizers = make_optimizers(network, recipe)
    with ranks.together():
        position = run_folder.load_state(folder, network, optimizers)
    validations = recipe.epochs or _FAST_VALIDATIONS
    if recipe.minutes is not None:
        validations = min(validations, math.ceil(3 * recipe.minutes))
    started, saved_s = time.monotonic() - position.seconds, position.seconds

    def progress() -> float:
        return recipe.progress(position.step, position.seconds, examples.steps_per_epoch)

    def save() -> None:
        run_folder.save_state(folder, network, optimizers, position)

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
        ranks.on_first(save)
        ranks.on_first(publish)

    def publish() -> None:
        """Bring the other files in line with the saved state, which is the one record."""
        best = min(position.log, key=lambda row: row["validation_db"])
        if best["step"] == position.step:
            weights = network.checkpoint_weights()
            checkpoint.write_tensors(folder / checkpoint.WEIGHTS, weights, best)
        run_folder.write_log(folder, position.log)

    with backward_for(network) as backward, progress_bar("training", 1.0, shown) as show:
        if position.log:
            ranks.on_first(publish)
        else:
            validate_and_save()
        while (before := progress()) < 1:
            dropout_seed = generator_for(recipe.seed, 3, position.step).initial_seed()
            batch, rate = examples.batch(position.step), recipe.rate(before)
            try:
                term = backward(batch, dropout_seed)
                stepped = _step(network, optimizers, rate, recipe.name == "fast")
            except torch.linalg.LinAlgError:
                raise _diverged(folder, position) from None
            # One clock for all, since it sets the rate and decides when to validate and to stop.
            clock_s = time.monotonic() - started if ranks.is_first() else 0
            loss, seconds = ranks.total([term, clock_s]).tolist()
            if not (stepped and math.isfinite(loss)) or _has_blown_up(position):
                raise _diverged(folder, position)
            position.recent_losses.append(loss)
            position.step += 1
            position.seconds = seconds
            if int(progress() * validations + 1e-9) > int(before * validations + 1e-9):
                validate_and_save()
            elif position.seconds - saved_s > _SAVE_EVERY_S:
                ranks.on_first(save)
                saved_s = position.seconds
            show(
                progress(),
                f"loss {loss:.4f}, validation {position.log[-1]['validation_db']:.2f} dB",
            )


def _step(network: Network, optimizers: list[Optimizer], rate: float, clip: bool) -> bool:
    """Update the weights, unless their gradient is not finite."""
    norm = torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0 if clip else math.inf)
    if not norm.isfinite():
        return False
    for optimizer in optimizers:
        optimizer.param_groups[0]["lr"] = rate
        optimizer.step()
    return True


def _diverged(folder: Path, position: run_folder.Position) -> ValueError:
    return ValueError(
        f"training diverged at step {position.step}; {folder} keeps its best weights. "
        "Try a lower learning_rate"
    )


def _has_blown_up(position: run_folder.Position) -> bool:
    latest_db = min(row["validation_db"] for row in position.log[-2:])
    return latest_db > max(position.log[0]["validation_db"], 0) + _DIVERGED_DB


@torch.no_grad()
def _validation_db(network: Network, examples: Examples) -> float:
    """Return the mean of each sample's NMSE in dB, so that easy samples count as much as hard."""
    device = next(network.eval().parameters()).device
    nmse = [torch.empty(0)]
    with ranks.together():
        for example in examples.validation():
            for request, future in example.futures.items():
                try:
                    forecast, _ = network.forecast(example.history.to(device), request)
                except torch.linalg.LinAlgError:  # diverged
                    forecast = future * math.nan
                nmse.append(sample_nmse(forecast.cpu(), future))
    of_all_ranks = torch.from_numpy(ranks.join(torch.cat(nmse).numpy())).msort()  # in one order
    return 10 * of_all_ranks.nan_to_num(1e30).clamp_min(1e-12).log10().mean().item()
