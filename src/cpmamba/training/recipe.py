"""How long and how hard to train."""

from typing import Any, Literal, Self

from pydantic import PositiveFloat, PositiveInt, model_validator

from cpmamba.settings import Settings

_WARM_UP = 0.02  # of a fast run
_DECAY = 0.7  # of a fast run, at its end
_PAPER_FIRST_STAGE = 2 / 3  # 200 of its 300 epochs


class Recipe(Settings):
    """`paper` is the paper's Table I. `fast` makes the most of a short budget."""

    name: Literal["paper", "fast"]
    # The budget: exactly one of these.
    epochs: PositiveInt | None = None
    steps: PositiveInt | None = None
    minutes: PositiveFloat | None = None
    batch_size: PositiveInt  # single-antenna sequences for the paper's models, else samples
    learning_rate: PositiveFloat
    min_snr_db: float = 5.0
    max_snr_db: float
    seed: int = 0

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(budget is not None for budget in (self.epochs, self.steps, self.minutes)) != 1:
            raise ValueError("give only one of epochs, steps and minutes")
        if self.min_snr_db > self.max_snr_db:
            raise ValueError("min_snr_db is above max_snr_db")
        return self

    @classmethod
    def choose(cls, name: str | None, per_antenna: bool, tuning: bool, **given: Any) -> "Recipe":
        """Complete the user's fields. The paper's models follow the paper unless time is short."""
        given = {key: value for key, value in given.items() if value is not None}
        if name is None:
            hurried = tuning or "minutes" in given or "steps" in given
            name = "paper" if per_antenna and not hurried else "fast"
        defaults: dict[str, Any]
        if name == "paper":
            budget: dict[str, Any] = {"epochs": 300}
            defaults = {"batch_size": 256, "learning_rate": 1e-3, "max_snr_db": 20.0}
        else:
            budget = {"minutes": 10.0}
            defaults = {"batch_size": 128, "learning_rate": 4e-3, "max_snr_db": 30.0}
        if not per_antenna:
            defaults["batch_size"] = 4
        if tuning:
            defaults["learning_rate"] /= 10
        if given.keys().isdisjoint({"epochs", "steps", "minutes"}):
            defaults |= budget
        defaults["name"] = name
        return cls(**defaults | given)

    def progress(self, step: int, seconds: float, steps_per_epoch: int) -> float:
        """Return the share of the budget that is spent."""
        if self.minutes is not None:
            return min(1.0, seconds / (60 * self.minutes))
        return step / (self.steps or (self.epochs or 0) * steps_per_epoch)

    def rate(self, progress: float) -> float:
        """Return the learning rate at this share of the budget."""
        if self.name == "paper":
            return self.learning_rate * (1.0 if progress < _PAPER_FIRST_STAGE else 0.1)
        return self.learning_rate * min(0.05 + progress / _WARM_UP, 1.0, (1 - progress) / _DECAY)
