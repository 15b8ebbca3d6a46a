"""`cpmamba bench`"""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from cpmamba.cli import options


def bench(
    model: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="A name or run folder; repeat it. [default: all shipped, and cpmamba]",
        ),
    ] = None,
    interface: Annotated[
        list[str] | None,
        Option(
            metavar="NAMES",
            help="Any of predict, stream, cli, onnx, onnx-step, train and simulate. "
            "[default: predict, stream, train, simulate]",
        ),
    ] = None,
    users: Annotated[
        list[str] | None,
        Option(metavar="COUNTS", help="Users in each call, such as 1,32,1024. [default: 1]"),
    ] = None,
    size: Annotated[
        list[str] | None,
        Option(
            metavar="SIZES",
            help="Antennas x subcarriers, such as 32x48,64x272. The first runs with every --users, "
            "the others with the fewest. [default: 32x48]",
        ),
    ] = None,
    full: Annotated[
        bool, Option("--full", help="Every interface, 1 and 1,024 users, and 64x3276 too.")
    ] = False,
    threads: Annotated[int, Option(help="CPU threads. The baseline always has one.")] = 1,
    device: Annotated[str, Option(help="cpu or cuda.")] = "cpu",
    seconds: Annotated[
        float | None, Option(help="Time each case for this long. [default: 2]")
    ] = None,
    max_seconds: Annotated[
        float | None, Option(help="Skip a case that needs longer to warm up. [default: 15]")
    ] = None,
    max_gb: Annotated[
        float | None, Option(help="Skip a case that needs more memory. [default: 4]")
    ] = None,
    out: Annotated[Path | None, Option(help="A folder for JSON and the figure.")] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Measure latency, memory and accuracy.

    If mambapy is installed, the paper's network in plain PyTorch is timed too, as the baseline.
    """
    from rich.console import Console

    from cpmamba import io
    from cpmamba.bench import bench

    if out is not None:
        io.check_output(out, overwrite)
        if out.is_file():
            raise ValueError(f"--out takes a folder, but {out} is a file")
    settings: dict[str, Any] = {
        "models": model,
        "interfaces": options.names(interface),
        "users": users and options.numbers("--users", users),
        "sizes": size and [_size(text) for text in options.names(size) or []],
        "seconds": seconds,
        "max_seconds": max_seconds,
        "max_gb": max_gb,
    }
    given = {name: value for name, value in settings.items() if value is not None}
    result = bench(full=full, progress=True, threads=threads, device=device, **given)
    Console().print(result.table())
    if out is not None:
        result.save(out, overwrite)


def _size(text: str) -> tuple[int, int]:
    try:
        antennas, subcarriers = map(int, text.lower().split("x"))
    except ValueError:
        raise ValueError(
            f"--size takes ANTENNASxSUBCARRIERS, such as 32x48, not {text!r}"
        ) from None
    return antennas, subcarriers
