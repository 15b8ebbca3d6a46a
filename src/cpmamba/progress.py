"""What long jobs tell the user. Under `torchrun`, only the first process does."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn


def say(line: str, shown: bool = True) -> None:
    """Print a line on standard error."""
    if shown and _speaks():
        print(line, file=sys.stderr, flush=True)


@contextmanager
def progress_bar(title: str, total: float, shown: bool) -> Iterator[Callable[..., None]]:
    """Yield `show(done, note="")`. The bar is drawn on standard error, if that is a terminal."""
    console = Console(stderr=True)
    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.fields[note]}", markup=False),
        console=console,
        transient=True,
        disable=not (shown and _speaks() and console.is_interactive),
    ) as bar:
        task = bar.add_task(title, total=total, note="")
        yield lambda done, note="": bar.update(task, completed=done, note=note)


def _speaks() -> bool:
    return os.environ.get("RANK", "0") == "0"
