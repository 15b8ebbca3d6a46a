"""`cpmamba train`"""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option, echo

from cpmamba.cli import options
from cpmamba.cli.reading import Reader, with_reading_options


@with_reading_options
def train(
    data: Annotated[
        str,
        Argument(
            help="A file of CSI, a folder that holds train.h5, or mix to simulate without end."
        ),
    ],
    out: Annotated[Path, Option(help="The run's folder. The same command resumes it.")],
    model: Annotated[
        str | None,
        Option(help="A network that the models command lists, or your own as package.module:name."),
    ] = None,
    start_from: Annotated[
        str | None, Option("--from", help="Shipped weights or a run folder to fine-tune.")
    ] = None,
    validation: Annotated[
        Path | None,
        Option(help="A file to validate on. [default: the folder's, or a tenth of the tracks]"),
    ] = None,
    minutes: Annotated[float | None, Option(help="Train this long, by the fast recipe.")] = None,
    steps: Annotated[int | None, Option(help="Or this many steps, which is repeatable.")] = None,
    epochs: Annotated[int | None, Option(help="Or this many passes. [paper: 300]")] = None,
    recipe: Annotated[
        Literal["paper", "fast"] | None,
        Option(
            help="300 epochs, or 10 minutes. [default: fast with --minutes, --steps, "
            "--from or a spectral model; else paper]"
        ),
    ] = None,
    batch_size: Annotated[
        int | None,
        Option(
            help="Single-antenna sequences [paper: 256; fast: 128], or samples for the spectral "
            "models [default: 4]."
        ),
    ] = None,
    learning_rate: Annotated[
        float | None, Option(help="The highest rate. [default: the recipe's]")
    ] = None,
    min_snr_db: Annotated[
        float | None, Option(help="Lowest SNR of the added noise. [default: 5]")
    ] = None,
    max_snr_db: Annotated[
        float | None, Option(help="Highest SNR of it. [paper: 20; fast: 30]")
    ] = None,
    config: Annotated[
        list[str] | None,
        Option(metavar="KEY=VALUE", help="Override a setting of the network; repeat it."),
    ] = None,
    frames: options.Frames = None,
    horizon: options.Horizon = 4,
    subcarriers: options.Subcarriers = None,
    subcarrier_offset: Annotated[
        int | None,
        Option(help="Predict the band this many subcarriers up. [default: 0, or --from's]"),
    ] = None,
    condition: options.Condition = True,
    seed: options.Seed = 0,
    device: options.Device = None,
    *,
    read: Reader,
) -> None:
    """Train a network, or fine-tune one."""
    import cpmamba
    from cpmamba import ranks
    from cpmamba.training.mix_examples import MIX
    from cpmamba.training.start import split_files
    from cpmamba.zoo.checkpoint import WEIGHTS, read_tensors

    training_file, validation = (None, validation) if data == MIX else split_files(data, validation)
    cpmamba.train(
        model,
        MIX if training_file is None else read(training_file),
        out,
        start_from=start_from,
        validation=None if validation is None else read(validation),
        frames=frames,
        horizon=horizon,
        subcarriers=options.subcarrier_range(subcarriers),
        subcarrier_offset=subcarrier_offset,
        config=_settings(config or [], typed=":" in (model or "")),
        condition=condition,
        recipe=recipe,
        seed=seed,
        device=device,
        minutes=minutes,
        steps=steps,
        epochs=epochs,
        batch_size=batch_size,
        learning_rate=learning_rate,
        min_snr_db=min_snr_db,
        max_snr_db=max_snr_db,
    )
    if ranks.is_first():
        _, best = read_tensors(out.expanduser() / WEIGHTS)
        echo(f"{out}: validation NMSE {best['validation_db']:.2f} dB at step {best['step']:,}")


def _settings(pairs: list[str], typed: bool) -> dict[str, Any]:
    """Read KEY=VALUE pairs. Networks convert text themselves; a user's factory needs it `typed`."""
    for pair in pairs:
        if "=" not in pair:
            raise ValueError(f"--config takes KEY=VALUE, such as width=64, not {pair!r}")
    texts = dict(pair.split("=", 1) for pair in pairs)
    return {key: _literal(text) for key, text in texts.items()} if typed else texts


def _literal(text: str) -> Any:
    try:
        return json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
    except ValueError:
        return text
