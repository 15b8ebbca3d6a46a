"""`cpmamba demo`"""

from itertools import count
from pathlib import Path
from typing import Annotated

from typer import Option, echo

from cpmamba.cli import options


def demo(
    model: Annotated[str, Option(help="The predictor to draw.")] = options.DEFAULT_MODEL,
    out: Annotated[
        Path | None, Option(help="The figure's file. [default: demo.png, or the next free name]")
    ] = None,
    samples: Annotated[int, Option(help="Users to simulate.")] = 200,
    seed: options.Seed = 0,
    overwrite: options.Overwrite = False,
) -> None:
    """Simulate the paper's channels, forecast them and draw a figure."""
    from rich.console import Console

    from cpmamba import io
    from cpmamba.demo import run_demo

    if out is None:
        names = (Path("demo.png" if number == 1 else f"demo-{number}.png") for number in count(1))
        out = next(name for name in names if overwrite or not name.exists())
    if out.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise ValueError(f"cannot write {out}: its suffix must be .png, .pdf or .svg")
    io.check_output(out, overwrite)
    result, figure = run_demo(model, samples, seed)
    Console().print(result.table())
    with io.atomic_output(out, overwrite) as draft:
        figure.savefig(draft, dpi=130)
    echo(f"Figure: {out}")
