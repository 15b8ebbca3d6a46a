"""Tell an under-trained model from its validation curve."""

import numpy as np

FEWEST_STEPS = 2_000  # a shorter run can lie flat because it has not begun to learn
MOST_LATE_GAIN_DB = 0.1  # in the last quarter of the steps
LEAST_GAIN_DB = 1.0  # over a forecast of zeros, which scores 0 dB

RULE = (
    f"† marks an under-trained model: its best validation NMSE gained over "
    f"{MOST_LATE_GAIN_DB:g} dB in the last quarter of its steps, or it had under {FEWEST_STEPS:,} "
    f"steps, or, short of the paper's recipe, it never beat zeros by {LEAST_GAIN_DB:g} dB."
)


def shortfall(steps: np.ndarray, validation_db: np.ndarray, recipe: str) -> str | None:
    """Return why a run counts as under-trained, if it does."""
    best_db = validation_db.min()
    late_gain_db = validation_db[steps <= 0.75 * steps[-1]].min() - best_db
    if late_gain_db > MOST_LATE_GAIN_DB:
        return f"gained {late_gain_db:.2f} dB in its last quarter"
    if steps[-1] < FEWEST_STEPS:
        return "too few steps to tell"
    if best_db > -LEAST_GAIN_DB and recipe != "paper":
        return "hardly better than zeros"
    return None
