"""Batches from the simulator's endless mix. No user is ever seen twice."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from cpmamba.request import Example
from cpmamba.training.recipe import Recipe

MIX = "mix"  # its name, in place of a data set
_SCENARIOS = 16  # shuffled together
_USERS = 16  # of each scenario
_POOL = _SCENARIOS * _USERS


class MixExamples:
    steps_per_epoch = 1000

    def __init__(self, recipe: Recipe, fdd: bool) -> None:
        self._recipe, self._fdd = recipe, fdd
        self._pool: tuple[int, list[Example]] = (-1, [])

    def batch(self, step: int) -> list[Example]:
        size = self._recipe.batch_size
        return [self._example(number) for number in range(step * size, (step + 1) * size)]

    def validation(self) -> Iterator[Example]:
        return iter(self._held_out)

    def check(self) -> None:
        pass

    def identity(self) -> dict[str, Any]:
        return {"origin": MIX}

    @cached_property
    def _held_out(self) -> list[Example]:
        return _draw(48, 2, self._fdd, np.random.default_rng([0, 2]))

    def _example(self, number: int) -> Example:
        index, position = divmod(number, _POOL)
        if self._pool[0] != index:
            rng = np.random.default_rng([self._recipe.seed, 1, index])
            self._pool = index, _draw(_SCENARIOS, _USERS, self._fdd, rng)
        return self._pool[1][position]


def _draw(scenarios: int, users: int, fdd: bool, rng: np.random.Generator) -> list[Example]:
    from cpmamba.channels.mix import draw_examples  # Sionna takes a second to import

    examples = [example for _ in range(scenarios) for example in draw_examples(users, fdd, rng)]
    return [examples[index] for index in rng.permutation(len(examples))]
