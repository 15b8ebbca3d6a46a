"""The options with which every command opens a file of CSI."""

import functools
import inspect
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

if TYPE_CHECKING:
    from cpmamba.csi import CSI

# Keywords of `cpmamba.read`, each with its type, placeholder and help.
_OPTIONS: dict[str, tuple[type, str, str]] = {
    "layout": (
        str,
        "NAME",
        "What made the file: llm4cp, csi-4cast, wifo, sionna, sionna-uplink, quadriga, "
        "matlab-5g, deepmimo, intel5300, atheros, nexmon-CHIP or esp32.",
    ),
    "axes": (str, "NAMES", 'Or its axes in order, such as "subcarrier time antenna".'),
    "variable": (str, "NAME", "The array that holds the CSI, in a file with several."),
    "shape": (str, "SIZES", "Of raw I/Q, such as -1,32,48. One size may be -1."),
    "dtype": (str, "TYPE", "Of raw I/Q, such as complex64, or int16 for I and Q in turn."),
    "mask": (str, "NAME", "The array that is true where the CSI was sounded. [default: mask]"),
    "timestamps": (
        str,
        "NAME[:UNIT]",
        "The array of frame times, such as t:us. [default: timestamps_s]",
    ),
    "interval_s": (float, "SECONDS", "Between frames. [default: the file's]"),
    "spacing_hz": (float, "HZ", "Between subcarriers. [default: the file's]"),
    "carrier_hz": (float, "HZ", "The carrier frequency. [default: the file's]"),
}


@dataclass(frozen=True)
class Reader:
    """`cpmamba.read` with the reading options that the user gave, which are in `given`."""

    given: Mapping[str, Any] = field(default_factory=dict)

    def __call__(self, path: str | os.PathLike[str]) -> "CSI":
        from cpmamba.io import read

        return read(path, **self.given)


def with_reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command every reading option, in place of its parameter `read`.

    @with_reading_options
    def count(data: options.Data, *, read: Reader) -> None:
        echo(len(read(data)))
    """

    @functools.wraps(command)
    def run(*arguments: Any, **keywords: Any) -> None:
        values = {name: keywords.pop(name, None) for name in _OPTIONS}
        given = {name: value for name, value in values.items() if value is not None}
        command(*arguments, **keywords, read=Reader(given))

    signature = inspect.signature(command)
    own = [parameter for name, parameter in signature.parameters.items() if name != "read"]
    added = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[
                kind | None, Option(f"--{name.replace('_', '-')}", metavar=metavar, help=text)
            ],
        )
        for name, (kind, metavar, text) in _OPTIONS.items()
    ]
    run.__signature__ = signature.replace(parameters=[*own, *added])  # type: ignore[attr-defined]
    return run
