"""Simulate a data set, in memory or straight to a file."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from importlib.metadata import version
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from cpmamba import io, ranks
from cpmamba.channels.impairments import Impairments, impair
from cpmamba.channels.paths import Paths, TapBand
from cpmamba.channels.scenario import SPLITS, Scenario, resolve
from cpmamba.csi import CSI
from cpmamba.io.atomic import discard_drafts
from cpmamba.io.blockwise import write_blockwise
from cpmamba.io.folder import shared_output
from cpmamba.progress import progress_bar
from cpmamba.settings import check_seed, unknown_name

TEST_SPEEDS = 10  # evenly spaced over the scenario's range
MAX_SAMPLES = 100_000_000
MAX_BYTES_IN_MEMORY = 8 << 30
_PATHS = 32  # at most, in any model
_PIECE_VALUES = 1 << 22  # complex values made at once


class _Piece(NamedTuple):
    taps: Tensor  # [sample, path, time, antenna]
    delay_s: Tensor
    speed_kmh: np.ndarray


def simulate(
    preset: str | Path = "paper",
    samples: int | None = None,
    seed: int = 0,
    *,
    split: str = "train",
    impairments: Impairments | Mapping[str, Any] | str | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    progress: bool = False,
    **overrides: Any,
) -> CSI:
    """Simulate a preset or a TOML file, with any field of `Scenario` overridden.

    Each sample is a new user. The splits `train`, `validation` and `test` share no user, and set
    the default number of samples; `test` takes ten evenly spaced speeds in turn. The same seed
    gives the same data, and fewer samples give its beginning. With `out`, an .h5 file, the data
    streams to disk and is read back lazily; the same call resumes it, and under `torchrun` the
    ranks share the work. `impairments`, such as "jumps,comb=2", are those of `impair`.
    """
    job = _Job.plan(preset, samples, seed, split, impairments, overrides)
    if out is None:
        return job.in_memory(progress)
    job.write(out, overwrite, progress)
    return io.read(out)


def simulate_splits(
    preset: str | Path,
    samples: int | None,
    seed: int,
    *,
    splits: Iterable[str],
    impairments: Impairments | Mapping[str, Any] | str | None = None,
    out: Path,
    overwrite: bool = False,
    progress: bool = False,
    **overrides: Any,
) -> list[Path]:
    """Write `simulate`'s file of each split into the folder `out`, where all appear together."""
    jobs = {
        f"{split}.h5": _Job.plan(preset, samples, seed, split, impairments, overrides)
        for split in splits
    }
    settings = {job.split: job.settings for job in jobs.values()}
    with shared_output(out, overwrite, settings) as draft:
        for name, job in jobs.items():
            if not any(ranks.gather_json((draft / name).exists())):
                job.write(draft / name, False, progress)
        ranks.on_first(lambda: discard_drafts(draft))
    return [out / name for name in jobs]


@dataclass(frozen=True)
class _Job:
    """One split. Each block of users has its own seed, so any block can be made alone."""

    scenario: Scenario
    samples: int
    seed: int
    split: str
    impairments: Impairments
    origin: dict[str, Any]

    @classmethod
    def plan(
        cls,
        preset: str | Path,
        samples: int | None,
        seed: int,
        split: str,
        impairments: Impairments | Mapping[str, Any] | str | None,
        overrides: dict[str, Any],
    ) -> "_Job":
        name, scenario = resolve(preset, overrides)
        if split not in SPLITS:
            raise unknown_name("split", split, SPLITS)
        samples = SPLITS[split] if samples is None else samples
        if not isinstance(samples, Integral) or not 1 <= samples <= MAX_SAMPLES:
            raise ValueError(
                f"samples must be a whole number from 1 to {MAX_SAMPLES:,}, not {samples!r}"
            )
        origin = {
            "preset": name,
            "seed": check_seed(seed),
            "split": split,
            "scenario": scenario.model_dump(mode="json"),
            "sionna": version("sionna-no-rt"),
        }
        wanted = Impairments.parse({} if impairments is None else impairments)
        wanted.check((1, scenario.frames, scenario.antennas, scenario.subcarriers), scenario.grid)
        return cls(scenario, int(samples), check_seed(seed), split, wanted, origin)

    @property
    def settings(self) -> dict[str, Any]:
        return {**self.origin, "samples": self.samples, "impairments": self.impairments.changes}

    @property
    def starts(self) -> range:
        """The first sample of each block."""
        return range(0, self.samples, min(100, max(1, 3200 // self.scenario.antennas)))

    def in_memory(self, progress: bool) -> CSI:
        size = 8 * self.samples * _PATHS * self.scenario.frames * self.scenario.antennas
        if size > MAX_BYTES_IN_MEMORY:
            raise ValueError(
                f"{self.samples:,} samples take up to {size / 1e9:.0f} GB; give out= a file"
            )

        def pieces(show: Callable[[float], None]) -> Iterator[_Piece]:
            for first in self.starts:
                show(first)
                yield from self._pieces(first, *self._draw(first))

        with progress_bar(f"simulating {self.split}", self.samples, progress) as show:
            return self._received(_join(pieces(show), self.samples), 0)

    def write(self, out: str | Path, overwrite: bool, progress: bool) -> None:
        draw = lru_cache(1)(self._draw)  # the first block also gives the file its layout

        def make(first: int) -> Iterator[CSI]:
            sample = first
            for piece in self._pieces(first, *draw(first)):
                yield self._received(piece, sample)
                sample += len(piece.taps)

        with progress_bar(f"simulating {self.split}", self.samples, progress) as show:
            write_blockwise(out, make, self.starts, self.settings, overwrite, show)

    def _received(self, piece: _Piece, first: int) -> CSI:
        # The splits share one receiver's dead antennas and nulls, but no sample's own draws.
        number = list(SPLITS).index(self.split) * MAX_SAMPLES + first
        clean = _as_csi(piece, self.scenario, self.origin)
        return impair(clean, self.impairments, self.seed, number)

    def _draw(self, first: int) -> tuple[Paths, np.ndarray]:
        from cpmamba.channels.sionna_paths import draw_paths  # Sionna takes a second to import

        rng = np.random.default_rng([self.seed, list(SPLITS).index(self.split), first])
        users = np.arange(first, first + self.starts.step)
        speed_kmh = _speeds_kmh(self.scenario, self.split, users, rng)
        return draw_paths(self.scenario, speed_kmh, rng), speed_kmh

    def _pieces(self, first: int, paths: Paths, speed_kmh: np.ndarray) -> Iterator[_Piece]:
        scenario = self.scenario
        values = scenario.frames * max(scenario.antennas, 20) * max(scenario.subcarriers, _PATHS)
        step = max(1, _PIECE_VALUES // values)
        times_s = torch.arange(scenario.frames, dtype=torch.float64) * scenario.interval_s
        kept = min(self.starts.step, self.samples - first)
        for start in range(0, kept, step):
            part = slice(start, min(start + step, kept))
            yield _Piece(paths[part].taps(times_s), paths.delay_s[part], speed_kmh[part])


def _speeds_kmh(
    scenario: Scenario, split: str, samples: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    low, high = scenario.min_speed_kmh, scenario.max_speed_kmh
    drawn = rng.uniform(low, high, len(samples))
    if not scenario.speeds_kmh and split != "test":
        return drawn
    return np.take(scenario.speeds_kmh or np.linspace(low, high, TEST_SPEEDS), samples, mode="wrap")


def _join(pieces: Iterable[_Piece], samples: int) -> _Piece:
    """Concatenate as the pieces arrive, so that the data is never in memory twice."""
    whole, start = None, 0
    for taps, delay_s, speed_kmh in pieces:
        if whole is None:
            whole = _Piece(
                taps.new_empty(samples, *taps.shape[1:]),
                delay_s.new_empty(samples, delay_s.shape[1]),
                np.empty(samples),
            )
        rows = slice(start, start + len(taps))
        whole.taps[rows], whole.delay_s[rows], whole.speed_kmh[rows] = taps, delay_s, speed_kmh
        start = rows.stop
    assert whole is not None
    return whole


def _as_csi(piece: _Piece, scenario: Scenario, origin: dict[str, Any]) -> CSI:
    def band(offset: int) -> TapBand:
        subcarriers = offset + torch.arange(scenario.subcarriers, dtype=torch.float64)
        return TapBand(piece.taps, piece.delay_s, subcarriers * scenario.spacing_hz)

    offset = scenario.subcarrier_offset
    target = band(offset) if offset else None
    return CSI(band(0), scenario.grid, target, offset, {"speed_kmh": piece.speed_kmh}, origin)
