"""`cpmamba export`"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from io import StringIO
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from cpmamba.cli import options


def export(
    model: Annotated[
        str,
        Argument(help="spectral-fast, cpmamba-small, a run folder, or package.module:name@run."),
    ],
    out: Annotated[Path, Option(help="The .onnx file.")],
    step: Annotated[
        bool, Option("--step", help="For spectral-fast: take one frame and a state, not a history.")
    ] = False,
    frames: Annotated[
        int | None, Option(help="Frames of history. [default: the model's, or 16]")
    ] = None,
    antennas: Annotated[
        int, Option(help="How many antennas. A CPMamba graph takes any number.")
    ] = 32,
    subcarriers: Annotated[
        int | None, Option(help="How many subcarriers. [default: the model's, or 48]")
    ] = None,
    horizon: options.OwnHorizon = None,
    at: options.At = None,
    expected_nmse: Annotated[
        bool, Option("--expected-nmse", help="Add spectral-fast's expected NMSE as an output.")
    ] = False,
    condition: options.Condition = True,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a model as an ONNX graph, and check it."""
    import cpmamba

    predictor = cpmamba.load(model)
    with _failure_in_one_line(model):
        difference_db = cpmamba.export(
            predictor,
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


@contextmanager
def _failure_in_one_line(model: str) -> Iterator[None]:
    """A failed conversion prints whole graphs, and its error runs to pages."""
    logging.disable(logging.ERROR)
    try:
        with redirect_stderr(StringIO()):
            yield
    except (ValueError, OSError):
        raise
    except Exception as error:  # ONNX Runtime's errors have no narrower base
        while isinstance(error.__cause__, Exception):
            error = error.__cause__
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise ValueError(
            f"{model} could not be converted to ONNX: {cause.rstrip('.')}. "
            "In Python, cpmamba.export gives the full report"
        ) from error
    finally:
        logging.disable(logging.NOTSET)
