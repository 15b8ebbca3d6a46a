"""Batches from a data set."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import torch
from einops import rearrange
from torch import Tensor

from cpmamba import ranks
from cpmamba.conditioning import Conditioning
from cpmamba.noise import add_noise, generator_for
from cpmamba.request import Example, Request
from cpmamba.training.identity import identify
from cpmamba.training.pieces import in_pieces, stored_parts
from cpmamba.training.recipe import Recipe
from cpmamba.training.rows import read_rows
from cpmamba.training.split import Split
from cpmamba.windows import Windows

_POOL_VALUES = 1 << 24  # complex values shuffled together


class WindowExamples:
    """Noisy windows of a data set, read a pool at a time so that it need not fit in memory."""

    def __init__(
        self,
        windows: Windows,
        validation: Windows | None,
        recipe: Recipe,
        per_antenna: bool,
        condition: bool = True,
    ) -> None:
        self._recipe, self._per_antenna, self._condition = recipe, per_antenna, condition
        self._split = Split.of(windows, validation, recipe)
        self._windows, task = self._split.windows, windows.task
        self.request = Request.parse(task.horizon, None, task.subcarrier_offset)
        _, frames, antennas, subcarriers = windows.shape
        rows = antennas if per_antenna else 1  # that each window gives a batch
        pool_size = max(1, _POOL_VALUES // ((frames + task.horizon) * antennas * subcarriers))
        count = len(self._split.training)
        self._pools = -(-count // pool_size)
        self._steps_per_pool = -(-count * rows // (self._pools * recipe.batch_size))
        self.steps_per_epoch = self._pools * self._steps_per_pool
        self._pool: tuple[int, Tensor, tuple[Tensor, ...]] | None = None

    def batch(self, step: int) -> list[Example]:
        index, position = divmod(step, self._steps_per_pool)
        if self._pool is None or self._pool[0] != index:
            self._pool = None  # free it before the next is read
            self._pool = index, *self._read_pool(index)
        _, pool, batches = self._pool
        rows = pool[batches[position % len(batches)]]
        generator = generator_for(self._recipe.seed, 1, step)
        if self._recipe.name == "fast":  # a common phase is arbitrary, so each is a new sample
            rows = rows * torch.exp(
                2j * torch.pi * torch.rand(len(rows), 1, 1, 1, generator=generator)
            )
        return [self._example(rows, generator, noisy_future=self._recipe.name == "paper")]

    def validation(self) -> Iterator[Example]:
        for start in ranks.share(range(0, len(self._split.held_out), 8)):
            chosen = self._split.held_out[start : start + 8]
            rows, _ = read_rows(self._split.validation, chosen, self._condition)
            if len(rows):
                generator = generator_for(self._recipe.seed, 2, start)
                yield self._example(rows, generator, noisy_future=False)

    def check(self) -> None:
        if self.request.subcarrier_offset and self._sampled().jumps.any(1).mean() > 0.5:
            raise ValueError(
                "these frames jump in phase, timing or gain, so another band's future cannot be "
                "learned from them; train on the observed band"
            )
        with ranks.together():
            for chosen in map(self._windows_of, ranks.share(range(1, self._pools))):
                pieces = (
                    stored_parts(self._windows, piece) for piece in in_pieces(self._windows, chosen)
                )
                if not all(
                    np.isfinite(part).all() and part.all() for part in chain.from_iterable(pieces)
                ):
                    with ranks.alone():  # only gaps can be at fault, and they take long to judge
                        self._read_together(chosen)
            usable = sum(len(example.history) for example in self.validation())
        if not ranks.total(usable):
            raise _incomplete(f"{len(self._split.held_out)} validation windows")
        self.batch(0)

    def sizes(self) -> dict[str, Any]:
        split = self._split
        windows = [len(part) for part in (split.windows, split.training, split.validation)]
        return {"shape": split.data.shape, **dict(split.windows.task), "windows": windows}

    def identity(self) -> dict[str, Any]:
        return identify(self._split, self._condition)

    def notes(self) -> list[str]:
        """Say how a recording was split, and what conditioning does to some of the windows."""
        done = self._sampled().describe("sampled window")
        split = "one recording: training on its first 70%; its last 20% is kept for evaluate"
        return [*[split] * self._split.in_time, *filter(None, [done])]

    def _sampled(self) -> Conditioning:
        training = self._split.training
        some = training[np.unique(np.linspace(0, len(training) - 1, 32, dtype=int))]
        pieces = in_pieces(self._windows, some)
        return Conditioning.joined(
            [read_rows(self._windows, p, self._condition)[1] for p in pieces]
        )

    def _read_together(self, chosen: np.ndarray) -> Tensor:
        """Each rank reads and conditions a part of these windows, piece by piece, and gets all."""
        _, frames, antennas, subcarriers = self._windows.shape
        each, width = (antennas, 1) if self._per_antenna else (1, antennas)  # rows of a window
        own, filled = np.array_split(chosen, ranks.size())[ranks.rank()], 0
        shape = (len(own) * each, frames + self._windows.task.horizon, width, subcarriers)
        with ranks.together():
            rows = np.empty(shape, np.complex64)
            for piece in map(self._read, in_pieces(self._windows, own)):
                rows[filled : filled + len(piece)] = piece.numpy()
                filled += len(piece)
        if not len(rows := ranks.join(rows[:filled])):
            raise _incomplete(f"{len(chosen)} windows read together")
        return torch.from_numpy(rows)

    def _read(self, chosen: np.ndarray) -> Tensor:
        rows, _ = read_rows(self._windows, chosen, self._condition)
        if self._per_antenna:
            rows = rearrange(rows, "sample time antenna k -> (sample antenna) time 1 k")
            if not (live := rows[:, -1].any(2)[:, 0]).all():  # a dead antenna has nothing to teach
                rows = rows[live]
        return rows

    def _windows_of(self, pool: int) -> np.ndarray:
        epoch, part = divmod(pool, self._pools)
        order = np.random.default_rng([self._recipe.seed, epoch]).permutation(self._split.training)
        return np.sort(order[part :: self._pools])

    def _read_pool(self, index: int) -> tuple[Tensor, tuple[Tensor, ...]]:
        """Return the pool's rows, and the rows of each of its batches."""
        pool = self._read_together(self._windows_of(index))
        shuffled = torch.randperm(len(pool), generator=generator_for(self._recipe.seed, 0, index))
        return pool, shuffled.tensor_split(min(self._steps_per_pool, len(pool)))

    def _example(self, rows: Tensor, generator: torch.Generator, noisy_future: bool) -> Example:
        low, high = self._recipe.min_snr_db, self._recipe.max_snr_db
        snr_db = low + (high - low) * torch.rand(len(rows), 1, 1, 1, generator=generator)
        history, future = rows.tensor_split([self._windows.task.frames], 1)
        if noisy_future:
            future = add_noise(future, snr_db, generator, power=1.0)
        return Example(add_noise(history, snr_db, generator, power=1.0), {self.request: future})


def _incomplete(windows: str) -> ValueError:
    return ValueError(
        f"a future frame is dropped or incomplete in all {windows}; "
        "training needs futures that cover the band"
    )
