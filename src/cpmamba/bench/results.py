"""What a benchmark measured, as tables and as JSON."""

import json
from dataclasses import asdict, dataclass

from rich.console import Group
from rich.table import Column, Table
from rich.text import Text

BASELINE = "baseline"


@dataclass(frozen=True)
class Timing:
    task: str  # "predict" or "train step"
    model: str
    parameters: int | None  # None for a classical method
    runs: int
    median_ms: float
    speedup: float | None  # the baseline's median over this one, if the baseline ran


@dataclass(frozen=True)
class Agreement:
    """A network's forecasts beside those of the baseline with the same weights."""

    model: str
    trained: bool  # if not, both NMSEs are near 1 at any precision, and only `difference_db` tells
    precision: str
    nmse: float
    baseline_nmse: float
    difference_db: float  # power of the difference between the forecasts, over the baseline's

    @property
    def nmse_change(self) -> float:
        return self.nmse / self.baseline_nmse - 1


@dataclass(frozen=True)
class Benchmark:
    cpu: str
    native_bf16: bool
    torch_version: str
    threads: int
    shape: tuple[int, ...]  # of the history, [sample, time, antenna, subcarrier]
    timings: tuple[Timing, ...]
    agreements: tuple[Agreement, ...]

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=2)

    def table(self) -> Group:
        """Return the results for a `rich` console."""
        _, frames, antennas, subcarriers = self.shape
        heading = (
            f"One user of {frames} frames x {antennas} antennas x {subcarriers} subcarriers\n"
            f"{self.cpu} ({'with' if self.native_bf16 else 'without'} bf16), "
            f"{self.threads} thread{'s' * (self.threads > 1)}, PyTorch {self.torch_version}"
        )
        if any(timing.speedup for timing in self.timings):
            note = f"The {BASELINE} is cpmamba in plain fp32 PyTorch on mambapy (pscan=False)."
        else:
            note = f"Install mambapy to compare with the {BASELINE}."
        tables = [self._timing_table(), *([self._agreement_table()] if self.agreements else [])]
        return Group(Text(heading), *tables, Text(note))

    def _timing_table(self) -> Table:
        table = Table("task", "model", *_right("parameters", "median ms", "speed-up"))
        for timing in self.timings:
            table.add_row(
                timing.task,
                Text(timing.model, overflow="fold"),
                "-" if timing.parameters is None else f"{timing.parameters:,}",
                f"{timing.median_ms:,.2f}",
                "-" if timing.speedup is None else f"{timing.speedup:,.1f}x",
            )
        return table

    def _agreement_table(self) -> Table:
        table = Table("same weights", *_right("NMSE", BASELINE, "change", "outputs differ"))
        for agreement in self.agreements:
            weights = "trained" if agreement.trained else "untrained"
            table.add_row(
                Text(f"{agreement.model} ({weights}, {agreement.precision})"),
                f"{agreement.nmse:.5f}",
                f"{agreement.baseline_nmse:.5f}",
                f"{agreement.nmse_change:+.3%}",
                f"{agreement.difference_db:.1f} dB",
            )
        return table


def _right(*headers: str) -> list[Column]:
    return [Column(header, justify="right") for header in headers]
