"""Simulate a data set, in memory or straight to a file."""

from collections.abc import Iterable, Iterator
from importlib.metadata import version
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from cpmamba import io
from cpmamba.channels.paths import TapBand
from cpmamba.channels.scenario import SPLITS, Scenario, resolve
from cpmamba.csi import CSI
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
    out: str | Path | None = None,
    overwrite: bool = False,
    progress: bool = False,
    **overrides: Any,
) -> CSI:
    """Simulate a preset or a TOML file, with any field of `Scenario` overridden.

    Each sample is a new user. The splits `train`, `validation` and `test` share no user, and set
    the default number of samples; `test` takes ten evenly spaced speeds in turn. The same seed
    gives the same data, and fewer samples give its beginning. With `out`, an .h5 file, the data
    streams to disk and is read back lazily.
    """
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
    pieces = _pieces(scenario, samples, seed, split, progress)
    if out is None:
        size = 8 * samples * _PATHS * scenario.frames * scenario.antennas
        if size > MAX_BYTES_IN_MEMORY:
            raise ValueError(
                f"{samples:,} samples take up to {size / 1e9:.0f} GB; give out= a file"
            )
        return _as_csi(_join(pieces, samples), scenario, origin)
    batches = (_as_csi(piece, scenario, origin) for piece in pieces)
    io.write_batches(out, batches, samples, overwrite=overwrite)
    return io.read(out)


def _pieces(
    scenario: Scenario, samples: int, seed: int, split: str, progress: bool
) -> Iterator[_Piece]:
    from cpmamba.channels.sionna_paths import draw_paths  # Sionna takes a second to import

    # Users are drawn in whole blocks, each from its own seed, so any block can be made alone.
    block = min(100, max(1, 3200 // scenario.antennas))
    values = scenario.frames * max(scenario.antennas, 20) * max(scenario.subcarriers, _PATHS)
    step = max(1, _PIECE_VALUES // values)
    times_s = torch.arange(scenario.frames, dtype=torch.float64) * scenario.interval_s
    with progress_bar(f"simulating {split}", samples, progress) as show:
        for first in range(0, samples, block):
            rng = np.random.default_rng([seed, list(SPLITS).index(split), first])
            speed_kmh = _speeds_kmh(scenario, split, np.arange(first, first + block), rng)
            paths = draw_paths(scenario, speed_kmh, rng)
            kept = min(block, samples - first)
            for start in range(0, kept, step):
                part = slice(start, min(start + step, kept))
                yield _Piece(paths[part].taps(times_s), paths.delay_s[part], speed_kmh[part])
            show(first + kept)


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
