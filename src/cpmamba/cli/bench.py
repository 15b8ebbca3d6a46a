"""`cpmamba bench`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from cpmamba.cli import options


def bench(
    model: Annotated[
        list[str] | None, Option(help="A name or run folder; repeat it. [default: all]")
    ] = None,
    threads: Annotated[int, Option(help="CPU threads.")] = 1,
    rounds: Annotated[int, Option(help="Turns that each model takes.")] = 7,
    out: Annotated[Path | None, Option(help="A JSON file for the results.")] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Time the models, beside the paper's network in plain PyTorch."""
    from rich.console import Console

    from cpmamba import io
    from cpmamba.bench import bench

    if out is not None:
        io.check_output(out, overwrite)
    result = bench(model or (), threads, rounds)
    Console().print(result.table())
    if out is not None:
        with io.atomic_output(out, overwrite) as draft:
            draft.write_text(result.to_json() + "\n", encoding="utf-8")
