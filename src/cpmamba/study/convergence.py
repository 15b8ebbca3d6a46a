"""Tell an under-trained model from its budget and its validation curve."""

import numpy as np

from cpmamba.training.recipe import Recipe

# A hundredth of the paper's 300 epochs of 8,000 users with 32 antennas. A shorter run can lie flat
# only because its learning rate has fallen to zero.
FEWEST_SEQUENCES = 768_000
MOST_LATE_GAIN_DB = 0.1  # in the last quarter of the steps
LEAST_GAIN_DB = 1.0  # over a forecast of zeros, which scores 0 dB

RULE = (
    f"† marks an under-trained model: its best validation NMSE gained over "
    f"{MOST_LATE_GAIN_DB:g} dB in the last quarter of its steps, or it saw under "
    f"{FEWEST_SEQUENCES:,} sequences (1% of the paper's training), or, short of the paper's "
    f"recipe, it never beat zeros by {LEAST_GAIN_DB:g} dB."
)


def shortfall(steps: np.ndarray, validation_db: np.ndarray, recipe: Recipe) -> str | None:
    """Return why a run counts as under-trained, if it does."""
    best_db = validation_db.min()
    late_gain_db = validation_db[steps <= 0.75 * steps[-1]].min() - best_db
    if late_gain_db > MOST_LATE_GAIN_DB:
        return f"gained {late_gain_db:.2f} dB in its last quarter"
    if (sequences := steps[-1] * recipe.batch_size) < FEWEST_SEQUENCES:
        return f"saw only {sequences:,.0f} sequences"
    if best_db > -LEAST_GAIN_DB and recipe.name != "paper":
        return "hardly better than zeros"
    return None
