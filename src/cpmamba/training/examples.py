"""Batches from a data set. Each depends on the seed and the step alone, so a run can resume."""

import hashlib
import zlib
from collections.abc import Iterator
from itertools import chain
from typing import Any, Protocol

import numpy as np
import torch
from einops import rearrange
from torch import Tensor

from cpmamba import ranks
from cpmamba.conditioning import Conditioning
from cpmamba.noise import add_noise, generator_for
from cpmamba.request import Example, Request
from cpmamba.timeline import fingerprint, split_in_time
from cpmamba.training.recipe import Recipe
from cpmamba.training.rows import read_rows
from cpmamba.windows import Windows

_POOL_VALUES = 1 << 24  # complex values shuffled together
_PIECE_VALUES = 1 << 20  # read at once
_VALIDATION_SHARE = 0.1
_RECORDING_STRIDE = 4  # frames between the training windows of a recording, which is scarce


class Examples(Protocol):
    """Where a run's batches come from. All ranks call each method together."""

    steps_per_epoch: int

    def batch(self, step: int) -> list[Example]:
        """The whole batch, the same on every rank."""
        ...

    def validation(self) -> Iterator[Example]:
        """This rank's share of the same examples every time, of users that `batch` never draws."""
        ...

    def check(self) -> None:
        """Raise `ValueError` now for any bad value that a later batch would meet."""
        ...

    def identity(self) -> dict[str, Any]:
        """JSON that differs between data sets."""
        ...

    def notes(self) -> list[str]:
        """Lines that tell the user what is done to the data."""
        ...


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
        self._data, task = windows.data, windows.task
        self._in_time = validation is None and len(self._data) == 1
        if self._in_time:
            windows, validation = _split_recording(windows)
        elif len(self._data) == 1 and self._data.origin.get("measured"):
            windows = Windows(self._data, task, _RECORDING_STRIDE)
        self._windows = windows = windows.without_pauses()
        validation = None if validation is None else validation.without_pauses()
        self.request = Request.parse(task.horizon, None, task.subcarrier_offset)
        if validation is None:
            self._training, held_out = _split_by_track(windows, recipe.seed)
        else:
            self._training, held_out = np.arange(len(windows)), np.arange(len(validation))
        self._validation_windows = windows if validation is None else validation
        # A time budget should go on training, so a fast run validates on fewer windows.
        most = 1000 if recipe.name == "paper" else 100
        self._held_out = np.sort(np.random.default_rng(recipe.seed).permutation(held_out)[:most])

        _, frames, antennas, subcarriers = windows.shape
        rows = antennas if per_antenna else 1  # that each window gives a batch
        self._read_size = max(1, _POOL_VALUES // ((frames + task.horizon) * antennas * subcarriers))
        self._pools = -(-len(self._training) // self._read_size)
        self._steps_per_pool = -(-len(self._training) * rows // (self._pools * recipe.batch_size))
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
        for start in ranks.share(range(0, len(self._held_out), 8)):
            chosen = self._held_out[start : start + 8]
            rows, _ = read_rows(self._validation_windows, chosen, self._condition)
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
                pieces = (_stored(self._windows, piece) for piece in _pieces(self._windows, chosen))
                if not all(
                    np.isfinite(part).all() and part.all() for part in chain.from_iterable(pieces)
                ):
                    with ranks.alone():  # only gaps can be at fault, and they take long to judge
                        self._read_together(chosen)
            usable = sum(len(example.history) for example in self.validation())
        if not ranks.total(usable):
            raise _incomplete(f"{len(self._held_out)} validation windows")
        self.batch(0)

    def identity(self) -> dict[str, Any]:
        digest = hashlib.sha256()
        for windows in (self._windows, self._validation_windows):
            for window in np.unique(np.linspace(0, len(windows) - 1, 64, dtype=int)):
                digest.update(b"".join(part.tobytes() for part in windows.take(window[None])))
        data = self._data
        return {
            **({"recording": fingerprint(data)} if self._in_time else {}),
            **({} if self._condition else {"condition": False}),
            **self._windows.task.model_dump(mode="json"),
            "shape": list(data.shape),
            "origin": dict(data.origin),
            "fingerprint": digest.hexdigest()[:16],
            "checksum": self._checksum(),
        }

    def notes(self) -> list[str]:
        """Say how a recording was split, and what conditioning does to some of the windows."""
        done = self._sampled().describe("sampled window")
        split = "one recording: training on its first 70%; its last 20% is kept for evaluate"
        return [*[split] * self._in_time, *filter(None, [done])]

    def _sampled(self) -> Conditioning:
        some = self._training[np.unique(np.linspace(0, len(self._training) - 1, 32, dtype=int))]
        pieces = _pieces(self._windows, some)
        return Conditioning.joined(
            [read_rows(self._windows, p, self._condition)[1] for p in pieces]
        )

    def _checksum(self) -> str:
        """Cover every value and the split, where the fingerprint samples a few windows."""
        digest = hashlib.sha256(self._training.tobytes() + self._held_out.tobytes())
        for windows in dict.fromkeys([self._windows, self._validation_windows]):
            sums = []
            with ranks.together():
                for piece in _pieces(windows, ranks.share(np.arange(len(windows)))):
                    by_window = zip(*_stored(windows, piece), strict=True)
                    sums += [zlib.crc32(b"".join(window)) for window in by_window]
            digest.update(ranks.unshare(np.array(sums, "<u4")).tobytes())
        return digest.hexdigest()[:16]

    def _read_together(self, chosen: np.ndarray) -> Tensor:
        """Each rank reads and conditions a part of these windows, piece by piece, and gets all."""
        _, frames, antennas, subcarriers = self._windows.shape
        each, width = (antennas, 1) if self._per_antenna else (1, antennas)  # rows of a window
        own, filled = np.array_split(chosen, ranks.size())[ranks.rank()], 0
        shape = (len(own) * each, frames + self._windows.task.horizon, width, subcarriers)
        with ranks.together():
            rows = np.empty(shape, np.complex64)
            for piece in map(self._read, _pieces(self._windows, own)):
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
        order = np.random.default_rng([self._recipe.seed, epoch]).permutation(self._training)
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


def _pieces(windows: Windows, chosen: np.ndarray) -> Iterator[np.ndarray]:
    step = max(1, _PIECE_VALUES // int(np.prod(windows.shape[1:])))
    return (chosen[start : start + step] for start in range(0, len(chosen), step))


def _stored(windows: Windows, chosen: np.ndarray) -> list[np.ndarray]:
    """Return the windows' values, and their masks if they have any."""
    return [part for part in (*windows.take(chosen), *windows.masks(chosen)) if part is not None]


def _split_recording(windows: Windows) -> tuple[Windows, Windows]:
    """Return windows to train on, and later ones to validate on. The test part stays unread."""
    task, total = windows.task, windows.data.shape[1]
    if total < (needed := 10 * (task.frames + task.horizon)):
        raise ValueError(
            f"the data holds one track of {total} frames, and splitting it in time needs "
            f"{needed}; give validation"
        )
    parts = split_in_time(windows.data)
    return Windows(parts["train"], task, _RECORDING_STRIDE), Windows(parts["validation"], task)


def _split_by_track(windows: Windows, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the windows to train on and those to validate on."""
    track = windows.data.tracks[windows.sample]
    names = np.unique(track)
    if len(names) < 2:
        raise ValueError(
            "the data holds one track, so none is left to validate on; give validation"
        )
    count = min(1000, max(1, round(len(names) * _VALIDATION_SHARE)))
    held_out = np.isin(track, np.random.default_rng(seed).choice(names, count, replace=False))
    return np.flatnonzero(~held_out), np.flatnonzero(held_out)
