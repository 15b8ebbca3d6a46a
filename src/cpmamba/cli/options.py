"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

DEFAULT_MODEL = "spectral"

At = Annotated[
    list[str] | None,
    Option(metavar="INSTANTS", help="Or any instants, in frames ahead, such as 0,0.5,1."),
]
Condition = Annotated[
    bool, Option(help="Remove each frame's phase, timing and gain jumps, where there are any.")
]
Data = Annotated[
    Path, Argument(help="A file of CSI: .h5, .mat, .npy, .npz, .pt, a Wi-Fi capture or raw I/Q.")
]
Device = Annotated[str | None, Option(help="Such as cpu or cuda. [default: a GPU if there is one]")]
Frames = Annotated[
    int | None, Option(help="Frames of history. [default: 16, or a 3gpp preset's 5 or 10]")
]
Horizon = Annotated[int, Option(help="Frames to forecast.")]
OwnHorizon = Annotated[int | None, Option(help="Frames to forecast. [default: the model's, or 4]")]
Offset = Annotated[
    int, Option(help="Predict the band this many subcarriers above the observed one (FDD).")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace existing output.")]
Seed = Annotated[int, Option(help="The same seed gives the same result.")]
Subcarriers = Annotated[
    str | None, Option(metavar="START:STOP", help="Observe only these subcarriers, such as 0:48.")
]


def subcarrier_range(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    try:
        start, stop = map(int, text.split(":"))
    except ValueError:
        raise ValueError(f"--subcarriers takes START:STOP, such as 0:48, not {text!r}") from None
    return start, stop


def names(texts: list[str] | None) -> list[str] | None:
    """Read an option that may be repeated, or hold several names with commas between."""
    return [part.strip() for text in texts for part in text.split(",")] if texts else None


def numbers(option: str, texts: list[str]) -> list[float]:
    """Read an option that may be repeated, or hold several numbers with commas between."""
    try:
        return [float(part) for part in names(texts) or []]
    except ValueError:
        raise ValueError(
            f"{option} takes numbers with commas between, not {' '.join(texts)!r}"
        ) from None
