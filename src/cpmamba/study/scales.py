"""How large a study is."""

from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveInt

from cpmamba.settings import Settings
from cpmamba.training.recipe import Recipe


class Scale(Settings):
    """The defaults are the paper's sizes."""

    name: str
    network: Literal["cpmamba", "cpmamba-small"] = "cpmamba"  # stands for CPMamba, and is ablated
    recipe: Literal["paper", "fast"] = "paper"
    budget: dict[str, Any] = Field(default={"epochs": 300})  # fields of `Recipe`, for every model
    training_users: PositiveInt = 8_000
    validation_users: PositiveInt = 1_000
    users_per_point: PositiveInt = 1_000  # at each speed or SNR of a test
    speeds_kmh: tuple[NonNegativeFloat, ...] = Field(
        default=tuple(range(10, 101, 10)), min_length=1
    )
    snrs_db: tuple[float, ...] = Field(default=(0, 5, 10, 15, 20, 25), min_length=1)
    timed_frames: tuple[PositiveInt, ...] = Field(
        default=(16, 32, 64, 128, 256, 512, 1024), min_length=2
    )
    timing_rounds: PositiveInt = 50

    def training_recipe(self) -> Recipe:
        return Recipe.choose(self.recipe, per_antenna=True, tuning=False, **self.budget)


_SCALES = (
    Scale(
        name="smoke",
        network="cpmamba-small",
        recipe="fast",
        budget={"steps": 4, "batch_size": 32},
        training_users=16,
        validation_users=2,
        users_per_point=4,
        speeds_kmh=(10, 70, 100),
        snrs_db=(0, 25),
        timed_frames=(16, 32, 64),
        timing_rounds=3,
    ),
    # For two cores: 15 runs take 45 minutes, and 10,400 test windows through all models, at 0.8
    # core-seconds each, take about 75.
    Scale(
        name="cpu",
        network="cpmamba-small",
        recipe="fast",
        budget={"minutes": 3, "batch_size": 32},  # the costliest network gets some 200 steps
        training_users=4_000,
        validation_users=16,
        users_per_point=200,
        timed_frames=(16, 32, 64, 128, 256, 512),
        timing_rounds=20,
    ),
    Scale(name="paper"),
)
SCALES = {scale.name: scale for scale in _SCALES}
