"""`cpmamba export`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from cpmamba.cli import options


def export(
    model: Annotated[str, Argument(help="spectral-fast, cpmamba-small, or a run folder.")],
    out: Annotated[Path, Option(help="The .onnx file.")],
    step: Annotated[
        bool, Option("--step", help="Take one frame and a state, in place of a history.")
    ] = False,
    frames: Annotated[int | None, Option(help="Frames of history. [default: 16]")] = None,
    antennas: Annotated[int, Option(help="A CPMamba graph takes any number.")] = 32,
    subcarriers: Annotated[int | None, Option(help="[default: 48]")] = None,
    horizon: options.OwnHorizon = None,
    at: options.At = None,
    expected_nmse: Annotated[
        bool, Option("--expected-nmse", help="Give that as a second output.")
    ] = False,
    condition: options.Condition = True,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a model as an ONNX graph, and check it."""
    import cpmamba

    difference_db = cpmamba.export(
        model,
        out,
        step=step,
        frames=frames,
        antennas=antennas,
        subcarriers=subcarriers,
        horizon=horizon,
        at=options.numbers("--at", at) if at else None,
        expected_nmse=expected_nmse,
        condition=condition,
        overwrite=overwrite,
    )
    echo(f"{out}: matches {model} to {difference_db:.0f} dB")
