"""`cpmamba convert`"""

from pathlib import Path
from typing import Annotated

from typer import Option, echo

from cpmamba.cli import options
from cpmamba.cli.reading import Reader, with_reading_options


@with_reading_options
def convert(
    data: options.Data,
    out: Annotated[Path, Option(help="A .h5, .mat, .npz or .npy file, or a folder with --split.")],
    subcarriers: options.Subcarriers = None,
    subcarrier_offset: Annotated[
        int | None,
        Option(help="Keep the band this many subcarriers up as the target. [default: the data's]"),
    ] = None,
    split: Annotated[
        bool, Option("--split", help="Write train.h5, validation.h5 and test.h5: 70, 10 and 20%.")
    ] = False,
    seed: options.Seed = 0,
    overwrite: options.Overwrite = False,
    *,
    read: Reader,
) -> None:
    """Rewrite a file of CSI in the standard axes.

    The new file needs no reading options.
    """
    from cpmamba import io
    from cpmamba.csi import AXES
    from cpmamba.io import parts

    if not split:
        io.check_writable(out, overwrite)
    elif out.suffix.lower() in io.WRITERS:
        raise ValueError(f"--split writes a folder, so --out cannot be {out}")
    else:
        io.check_output(out, overwrite)
    csi = parts.bands(read(data), options.subcarrier_range(subcarriers), subcarrier_offset)
    if split:
        files = {f"{name}.h5": part for name, part in parts.split(csi, seed).items()}
        with io.atomic_output(out, overwrite) as draft:
            for name, part in files.items():
                io.write(draft / name, part)
        written = [out / name for name in files]
    else:
        io.write(out, csi, overwrite)
        written = [out]
    for path in written:
        stored = io.read(path)
        sizes = "{:,} x {:,} x {} x {}".format(*stored.shape)
        lost = csi.target is not None and stored.target is None
        echo(f"{path}: {sizes} {AXES}{', without the target band' * lost}")
