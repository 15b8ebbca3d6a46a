"""The two ways to score: what noise is added, and how errors are weighed."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from cpmamba import ranks
from cpmamba.evaluation.batches import Batch, Batches
from cpmamba.evaluation.frames import ratio

PAPER_TARGET_SNR_DB = 18.0
NOISE_FLOOR = 1 / (1 + 10 ** (PAPER_TARGET_SNR_DB / 10))  # the NMSE of a perfect forecast


@dataclass(frozen=True)
class Levels:
    """The sizes of a run's inputs. Axis 0 is the window; missing values count as zero."""

    present: np.ndarray  # [window, step]: the share of each target frame that is scored
    target_power: np.ndarray  # [window, step], with any noise
    target_noise: np.ndarray  # [window]: in one value; NaN unless the data is measured
    clean_power: np.ndarray  # [window]: the history's mean, before noise
    noisy_moments: np.ndarray  # [window, snr, 3]: the history's frames summed in |CSI|^0, ^2, ^4

    @classmethod
    def zeros(cls, windows: int, steps: int, snrs: int) -> "Levels":
        by_step, by_window = np.zeros((2, windows, steps)), np.zeros((2, windows))
        return cls(by_step[0], by_step[1], by_window[0], by_window[1], np.zeros((windows, snrs, 3)))


class Protocol(ABC):
    """`group` is each window's speed group."""

    target_snr_db: float
    averages_speeds: bool  # whether each speed counts alike, or each window
    needs_moments: bool  # whether `Levels.noisy_moments` is read

    def __init__(self, group: np.ndarray, batches: Batches) -> None:
        self.group = group

    @abstractmethod
    def noise_references(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        """Return the power [window] that the SNR refers to, in the history and in the target."""

    @abstractmethod
    def nmse_terms(self, levels: Levels) -> tuple[np.ndarray, np.ndarray]:
        """Return each error's weight, and the terms [window, step] of NMSE's denominator."""

    def resampled_error(self, error: np.ndarray, levels: Levels) -> np.ndarray:
        """Return weighted errors [window, step] with the same sums, fit to be resampled."""
        return error

    @abstractmethod
    def unit_power(self, levels: Levels, snr: int) -> np.ndarray:
        """Return the power [window] that counts as 1 in RMSE and MAE."""


class Clean(Protocol):
    """Noise on the history only, relative to its own power. Every window counts alike."""

    target_snr_db = np.inf
    averages_speeds = needs_moments = False

    def noise_references(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        return batch.history.mean_power(), batch.target.mean_power()

    def nmse_terms(self, levels: Levels) -> tuple[np.ndarray, np.ndarray]:
        share = ratio(levels.present, levels.present.sum(1, keepdims=True))
        return ratio(1, levels.target_power.sum(1, keepdims=True)), share

    def unit_power(self, levels: Levels, snr: int) -> np.ndarray:
        return levels.clean_power


class Paper(Protocol):
    """Noise on history and target, relative to a speed's whole set, whose errors are pooled."""

    target_snr_db = PAPER_TARGET_SNR_DB
    averages_speeds = needs_moments = True

    def __init__(self, group: np.ndarray, batches: Batches) -> None:
        super().__init__(group, batches)
        powers = np.zeros((2, len(group)))
        with ranks.together():
            for chosen, history, target, _ in batches:
                powers[:, chosen] = history.mean_power(), target.mean_power()
        self._set_power = [
            ratio(self._speed_mean(power), self._speed_mean(power > 0))
            for power in ranks.total(powers)
        ]

    def noise_references(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        history, target = self._set_power
        return history[batch.chosen], target[batch.chosen]

    def nmse_terms(self, levels: Levels) -> tuple[np.ndarray, np.ndarray]:
        return np.ones(1), self._own_power(levels)

    def resampled_error(self, error: np.ndarray, levels: Levels) -> np.ndarray:
        return error + self._own_power(levels) - levels.target_power

    def _own_power(self, levels: Levels) -> np.ndarray:
        """Share the targets' noise out by each window's power, and return that power with it.

        A few strong users set a whole set's noise. A resample that kept the first set's noise would
        swing by several dB, where a new set does not.
        """
        power, present = levels.target_power, levels.present
        mean = np.stack(
            [ratio(*map(self._speed_mean, step)) for step in zip(power.T, present.T, strict=True)],
            1,
        )
        return (power - NOISE_FLOOR * mean * present) / (1 - NOISE_FLOOR)

    def unit_power(self, levels: Levels, snr: int) -> np.ndarray:
        frames, power, squared = map(self._speed_mean, levels.noisy_moments[:, snr].T)
        mean = power / frames
        deviation = np.sqrt((squared / frames - mean**2).clip(min=0))
        # A noise-free history of constant magnitude has no deviation to divide by.
        return np.where(deviation > 1e-2 * mean, deviation, mean)

    def _speed_mean(self, values: np.ndarray) -> np.ndarray:
        return ratio(np.bincount(self.group, values), np.bincount(self.group))[self.group]


PROTOCOLS: dict[str, type[Clean | Paper]] = {"clean": Clean, "paper": Paper}
