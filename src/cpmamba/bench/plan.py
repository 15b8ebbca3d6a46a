"""What a benchmark is asked to measure."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, get_args

from pydantic import Field

from cpmamba import zoo
from cpmamba.settings import Settings

Size = tuple[int, int]  # antennas, subcarriers
Interface = Literal["predict", "stream", "cli", "onnx", "onnx-step", "train", "simulate"]
COMPARISONS: tuple[Interface, ...] = ("train", "simulate")  # each has its own peer, and one size
STREAMS = ("stream", "onnx-step")
EXPORTS = ("onnx", "onnx-step")

BASELINE = "baseline"
PAPER = "cpmamba"  # the network that the baseline computes
PAPER_SIZE = (32, 48)
FULL: dict[str, Any] = {
    "interfaces": get_args(Interface),
    "users": (1, 1024),
    "sizes": (PAPER_SIZE, (64, 3276)),
}

_Count = Annotated[int, Field(ge=1, le=65_536)]


@dataclass(frozen=True)
class Case:
    """One row of the sweep."""

    model: str
    interface: str = "predict"
    users: int = 1
    size: Size = PAPER_SIZE
    threads: int = 1
    device: str = "cpu"


class Plan(Settings):
    # An FDD variant costs what its TDD twin does.
    models: tuple[str, ...] = (*(name for name in zoo.PREDICTORS if "-fdd" not in name), PAPER)
    interfaces: tuple[Interface, ...] = ("predict", "stream", *COMPARISONS)
    users: tuple[_Count, ...] = Field(default=(1,), min_length=1)
    sizes: tuple[tuple[_Count, _Count], ...] = Field(default=(PAPER_SIZE,), min_length=1)
    threads: int = Field(default=1, ge=1, le=1024)
    device: str = "cpu"
    seconds: float = Field(default=2, gt=0, le=3600)  # of timed calls, in each case
    max_seconds: float = Field(default=15, gt=0, le=86_400)  # for a case to reach its first timing
    max_gb: float = Field(default=4, gt=0)  # of a case's process

    def cases(self) -> list[Case]:
        """Return every count of users at the first size, and the other sizes with the fewest."""
        users = sorted(self.users)
        loads = [(count, self.sizes[0]) for count in users]
        loads += [(users[0], size) for size in self.sizes]
        cases = (
            Case(model, interface, count, size, self.threads, self.device)
            for count, size in loads
            for interface in sorted(self.interfaces, key=get_args(Interface).index)
            for model in self.models
            if interface not in COMPARISONS
        )
        return list(dict.fromkeys(cases))
