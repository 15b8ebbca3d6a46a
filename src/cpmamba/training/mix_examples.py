"""Batches from the simulator's endless mix. No user is ever seen twice."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch

from cpmamba import ranks
from cpmamba.request import Example, Request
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
        numbers = range(step * size, (step + 1) * size)
        own = {number: example for number in numbers if (example := self._own(number))}
        examples = _from_all_ranks(own) if ranks.size() > 1 else own
        return [examples[number] for number in numbers]

    def validation(self) -> Iterator[Example]:
        return iter(ranks.share(self._held_out))

    def check(self) -> None:
        pass

    def sizes(self) -> dict[str, Any]:
        return {"shape": MIX}

    def identity(self) -> dict[str, Any]:
        return {"origin": MIX}

    def notes(self) -> list[str]:
        return []

    @cached_property
    def _held_out(self) -> list[Example]:
        return _draw(48, 2, self._fdd, np.random.default_rng([0, 2]))

    def _own(self, number: int) -> Example | None:
        """The ranks each draw one of the next pools, at once. `None` is another rank's example."""
        wanted, position = divmod(number, _POOL)
        index = wanted - wanted % ranks.size() + ranks.rank()
        if self._pool[0] != index:
            rng = np.random.default_rng([self._recipe.seed, 1, index])
            self._pool = index, _draw(_SCENARIOS, _USERS, self._fdd, rng)
        return self._pool[1][position] if index == wanted else None


def _from_all_ranks(own: dict[int, Example]) -> dict[int, Example]:
    layout, values = [], [np.empty(0, np.complex64)]
    for number, example in own.items():
        tensors = [example.history, *example.futures.values()]
        requests = [(each.instants, each.subcarrier_offset) for each in example.futures]
        layout.append((number, requests, [tensor.shape for tensor in tensors]))
        values += [tensor.numpy().ravel() for tensor in tensors]
    examples = {}
    layouts, joined = ranks.gather_json(layout), ranks.gather(np.concatenate(values))
    for theirs, rest in zip(layouts, joined, strict=True):
        for number, requests, shapes in theirs:
            *parts, rest = np.split(rest, np.cumsum([np.prod(shape) for shape in shapes]))
            history, *futures = map(torch.from_numpy, map(np.reshape, parts, shapes))
            asked = [Request(tuple(instants), offset) for instants, offset in requests]
            examples[number] = Example(history, dict(zip(asked, futures, strict=True)))
    return examples


def _draw(scenarios: int, users: int, fdd: bool, rng: np.random.Generator) -> list[Example]:
    from cpmamba.channels.mix import draw_examples  # Sionna takes a second to import

    examples = [example for _ in range(scenarios) for example in draw_examples(users, fdd, rng)]
    return [examples[index] for index in rng.permutation(len(examples))]
