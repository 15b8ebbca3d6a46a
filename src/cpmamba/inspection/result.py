"""The outcome of an inspection: look facts up, print them, draw them."""

import json
import math
import os
from dataclasses import dataclass, field, fields, is_dataclass
from typing import TYPE_CHECKING, Any

from cpmamba.csi import Grid
from cpmamba.inspection import pictures, text
from cpmamba.inspection.antennas import Antennas
from cpmamba.inspection.gaps import Blanks, Places, Timestamps
from cpmamba.inspection.receiver import Jump
from cpmamba.inspection.sounding import Sounding
from cpmamba.inspection.spreads import Delay, Doppler, Span
from cpmamba.inspection.stored import Stored
from cpmamba.inspection.verdict import Verdict
from cpmamba.inspection.window import Signal

if TYPE_CHECKING:
    from matplotlib.figure import Figure

JSON_VERSION = 1
_FEW_WINDOWS = 0.15  # their share; on a small grid, a fade can pass for a jump


@dataclass(frozen=True)
class Coverage:
    """`frames_read` were searched for zeros and NaN. All else is from the `windows` among them."""

    frames_read: int
    windows: int
    window_frames: int
    antennas: int  # the first so many
    subcarriers: tuple[int, int]  # start and stop


@dataclass(frozen=True, repr=False)
class Inspection:
    """Indices are those of the data as understood, from 0. docs/inspect.md explains each fact."""

    path: str | None
    stored: Stored | None
    layout: str | None
    shape: tuple[int, ...]
    target_shape: tuple[int, ...] | None
    subcarrier_offset: int
    grid: Grid
    facts: tuple[str, ...]
    cut_short: bool  # a Wi-Fi capture that ends within a packet
    packets_left_out: int
    coverage: Coverage
    antenna_coverage: Coverage  # differs where `coverage` lacks some antennas
    snr_db: Span | None  # infinite if noise-free
    doppler: Doppler
    delay: Delay
    jumps: dict[str, Jump]  # of phase, timing and gain, those that jump
    blanks: Blanks
    timestamps: Timestamps | None
    antennas: Antennas
    null_subcarriers: tuple[int, ...]
    bursts: Places
    sounding: Sounding | None
    verdict: Verdict
    next_command: str | None
    _shown: Signal | None = field(default=None, compare=False)

    @property
    def noise_free(self) -> bool:
        return self.snr_db is not None and self.snr_db.median == math.inf

    @property
    def coherent(self) -> bool:
        """Whether phase and timing jump in few windows or none."""
        most = max((own.windows for kind, own in self.jumps.items() if kind != "gain"), default=0)
        return most <= _FEW_WINDOWS * self.coverage.windows

    def __repr__(self) -> str:
        return text.as_text(self)

    def to_json(self) -> str:
        """Return every fact. NaN and infinity become null."""
        derived = {"noise_free": self.noise_free, "coherent": self.coherent}
        summary = {"summary": text.verdict(self)}
        facts = {"version": JSON_VERSION, **_plain(self), **derived, **summary}
        return json.dumps(facts, indent=2, allow_nan=False)

    def figure(self) -> "Figure":
        """Draw one window, every antenna's power and the forecast error."""
        return pictures.draw(self)

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write the figure as .png or .pdf, or a .html page with all findings and the figure."""
        pictures.save(self, path, overwrite)


def _plain(value: Any) -> Any:
    if isinstance(value, Grid):
        return value.model_dump()
    if is_dataclass(value):
        names = [own.name for own in fields(value) if not own.name.startswith("_")]
        return {name: _plain(getattr(value, name)) for name in names}
    if isinstance(value, dict):
        return {key: _plain(own) for key, own in value.items()}
    if isinstance(value, tuple):
        return list(map(_plain, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
