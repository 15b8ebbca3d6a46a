"""`cpmamba evaluate`"""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from cpmamba.cli import options
from cpmamba.cli.reading import Reader, with_reading_options


@with_reading_options
def evaluate(
    data: Annotated[Path, Argument(help="A file of CSI, or a folder that holds test.h5.")],
    model: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="A name, a run folder, or package.module:name[@run]; repeat it. "
            "[default: all that fit]",
        ),
    ] = None,
    snr: Annotated[
        list[str] | None,
        Option(
            metavar="DB",
            help="Add noise to the histories at these SNRs, such as 0,10,inf. inf adds none. "
            "[default: 18, or inf if measured]",
        ),
    ] = None,
    protocol: Annotated[
        str, Option(help="clean, or paper, which has noisy targets and pools users.")
    ] = "clean",
    frames: options.Frames = None,
    horizon: options.Horizon = 4,
    subcarriers: options.Subcarriers = None,
    subcarrier_offset: options.Offset = 0,
    condition: options.Condition = True,
    align: Annotated[
        bool | None,
        Option(
            help="Fit each forecast frame's phase and slope first. [default: if the data jumps]"
        ),
    ] = None,
    measured: Annotated[
        bool | None, Option(help="The data holds noise of its own. [default: if that is found]")
    ] = None,
    impair: Annotated[
        str,
        Option(metavar="TEXT", help="Impair the histories, such as capture or jumps,comb=2."),
    ] = "",
    robustness: Annotated[
        bool, Option("--robustness", help="Also score up to 200 samples under each impairment.")
    ] = False,
    by: Annotated[
        list[str] | None,
        Option(metavar="NAMES", help="Also print NMSE by any of speed, snr and step."),
    ] = None,
    link: Annotated[bool, Option(help="Also score SGCS and spectral efficiency.")] = True,
    subband: Annotated[
        int | None, Option(help="Subcarriers in a sub-band of SGCS. [default: 4]")
    ] = None,
    layers: Annotated[
        int | None,
        Option(help="Layers that SGCS is scored on. [default: one per user antenna, up to 4]"),
    ] = None,
    users: Annotated[
        int | None, Option(help="Users served at once by zero-forcing. [default: 4]")
    ] = None,
    link_snr: Annotated[
        float | None, Option(help="In dB, of the data link before beamforming. [default: 10]")
    ] = None,
    out: Annotated[
        Path | None, Option(help="A folder for report.html, its figures and tables, and JSON.")
    ] = None,
    seed: options.Seed = 0,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
    *,
    read: Reader,
) -> None:
    """Score predictors on the same windows and the same noise."""
    from rich.console import Console

    import cpmamba
    from cpmamba import io, ranks, zoo
    from cpmamba.channels.scenario import default_frames
    from cpmamba.evaluation import Link
    from cpmamba.settings import unknown_name
    from cpmamba.windows import Task, Windows

    if out is not None:
        io.check_output(out, overwrite)
    by = options.names(by) or []
    for breakdown in by:
        if breakdown not in (known := ("speed", "snr", "step")):
            raise unknown_name("breakdown", breakdown, known)
    given: dict[str, Any] = {
        "subband": subband,
        "layers": layers,
        "users": users,
        "snr_db": link_snr,
    }
    link_settings = Link(**{key: value for key, value in given.items() if value is not None})
    test_split = data.expanduser() / "test.h5"
    csi = read(test_split if test_split.is_file() else data)
    if "speed" in by and csi.speed_kmh is None:
        raise ValueError(f"--by speed needs each sample's speed_kmh, which {data} does not hold")
    task = Task(
        frames=default_frames(csi.origin) if frames is None else frames,
        horizon=horizon,
        subcarriers=options.subcarrier_range(subcarriers),
        subcarrier_offset=subcarrier_offset,
    )
    where = zoo.choose_device(ranks.own_device(device))
    result = cpmamba.evaluate(
        [zoo.load(name, where) for name in model]
        if model
        else zoo.fitting(Windows(csi, task), where),
        csi,
        snr_db=options.numbers("--snr", snr) if snr else None,
        protocol=protocol,
        link=link_settings if link else False,
        condition=condition,
        align=align,
        measured=measured,
        impairments=impair,
        robustness=robustness,
        seed=seed,
        progress=True,
        **dict(task),
    )
    if out is not None:
        result.save(out, overwrite)
    if ranks.is_first():
        Console().print(*result.tables(*by))
