"""Make a study's draws vary as a repeat of the study would. Draw 0 always stays as measured."""

import numpy as np

from cpmamba.evaluation.protocols import NOISE_FLOOR

_MOST_LUCK = 30  # in the log of an error: the tails of two seeds would overflow


def with_noise_of_each_set(nmse: np.ndarray, rmse: np.ndarray) -> np.ndarray:
    """Migrate NMSE [1 + point, draw] of a record whose resamples all kept the first set's noise."""
    power = rmse[1:] ** 2 / nmse[1:]
    power /= power[:, :1]
    error, signal = nmse[1:] * power - NOISE_FLOOR, power - NOISE_FLOOR  # both without the noise
    clean = np.divide(error, signal, out=np.zeros_like(error), where=signal > 0).clip(min=0)
    shift = NOISE_FLOOR + (1 - NOISE_FLOOR) * clean - nmse[1:]
    shift[:, 0] = 0
    return nmse + np.vstack([np.nan_to_num(shift).mean(0), shift])


def mean_over_seeds(errors: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Average errors [seed, draw], adding the luck of training by Student's t on their logs.

    Resampling the seeds would not do: the range of two holds their true mean only half the time.
    Equal generators give one model's errors at different points the same luck.
    """
    seeds, draws = errors.shape
    if seeds == 1:
        return errors[0]
    logs = np.log(errors[:, 0])
    luck = random.normal(size=(draws, seeds)) @ (logs - logs.mean())
    luck /= np.sqrt(seeds * random.chisquare(seeds - 1, draws))
    luck[0] = 0
    return errors.mean(0) * np.exp(luck.clip(-_MOST_LUCK, _MOST_LUCK))
