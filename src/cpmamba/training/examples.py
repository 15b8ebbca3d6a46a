"""What a run learns from. A batch depends on the seed and the step alone, so it can resume."""

from collections.abc import Iterator
from typing import Any, Protocol

from cpmamba.request import Example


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

    def sizes(self) -> dict[str, Any]:
        """JSON that needs no reading, and decides the shapes that ranks exchange."""
        ...

    def identity(self) -> dict[str, Any]:
        """JSON that differs between data sets."""
        ...

    def notes(self) -> list[str]:
        """Lines that tell the user what is done to the data."""
        ...
