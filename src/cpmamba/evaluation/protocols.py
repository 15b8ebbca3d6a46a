"""The two ways to score: what noise is added, and how errors are weighed."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from cpmamba.evaluation.frames import Frames

PAPER_TARGET_SNR_DB = 18.0

Batch = tuple[np.ndarray, Frames, Frames]  # window indices, their history and their target


@dataclass(frozen=True)
class Levels:
    """The sizes of a run's inputs. Axis 0 is the window; dropped frames count as zero."""

    present: np.ndarray  # [window, step]: the target frames that are scored
    target_power: np.ndarray  # [window, step], with any noise
    clean_power: np.ndarray  # [window]: the history's mean, before noise
    noisy_moments: np.ndarray  # [window, snr, 3]: the history's frames summed in |CSI|^0, ^2, ^4


class Protocol(ABC):
    """`group` is each window's speed group. `batches` is one pass over the data, if needed."""

    target_snr_db: float
    averages_speeds: bool  # whether each speed counts alike, or each window

    def __init__(self, group: np.ndarray, batches: Iterable[Batch]) -> None:
        self.group = group

    @abstractmethod
    def noise_references(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        """Return the power [window] that the SNR refers to, in the history and in the target."""

    @abstractmethod
    def nmse_terms(self, levels: Levels) -> tuple[np.ndarray, np.ndarray]:
        """Return each error's weight, and the terms [window, step] of NMSE's denominator."""

    @abstractmethod
    def unit_power(self, levels: Levels, snr: int) -> np.ndarray:
        """Return the power [window] that counts as 1 in RMSE and MAE."""


class Clean(Protocol):
    """Noise on the history only, relative to its own power. Every window counts alike."""

    target_snr_db = np.inf
    averages_speeds = False

    def noise_references(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        _, history, target = batch
        return mean_power(history), mean_power(target)

    def nmse_terms(self, levels: Levels) -> tuple[np.ndarray, np.ndarray]:
        share = levels.present / levels.present.sum(1, keepdims=True)
        return 1 / levels.target_power.sum(1, keepdims=True), share

    def unit_power(self, levels: Levels, snr: int) -> np.ndarray:
        return levels.clean_power


class Paper(Protocol):
    """Noise on history and target, relative to a speed's whole set, whose errors are pooled."""

    target_snr_db = PAPER_TARGET_SNR_DB
    averages_speeds = True

    def __init__(self, group: np.ndarray, batches: Iterable[Batch]) -> None:
        super().__init__(group, batches)
        powers = [np.stack([mean_power(past), mean_power(future)]) for _, past, future in batches]
        self._set_power = [self._speed_mean(power) for power in np.concatenate(powers, 1)]

    def noise_references(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        history, target = self._set_power
        return history[batch[0]], target[batch[0]]

    def nmse_terms(self, levels: Levels) -> tuple[np.ndarray, np.ndarray]:
        return np.ones(1), levels.target_power

    def unit_power(self, levels: Levels, snr: int) -> np.ndarray:
        frames, power, squared = map(self._speed_mean, levels.noisy_moments[:, snr].T)
        mean = power / frames
        deviation = np.sqrt((squared / frames - mean**2).clip(min=0))
        # A noise-free history of constant magnitude has no deviation to divide by.
        return np.where(deviation > 1e-2 * mean, deviation, mean)

    def _speed_mean(self, values: np.ndarray) -> np.ndarray:
        return (np.bincount(self.group, values) / np.bincount(self.group))[self.group]


PROTOCOLS: dict[str, type[Clean | Paper]] = {"clean": Clean, "paper": Paper}


def mean_power(frames: Frames) -> np.ndarray:
    """Return each window's mean |CSI|^2 over the frames that were not dropped."""
    return frames.power().sum(1) / frames.present.sum(1)
