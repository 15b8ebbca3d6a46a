"""`cpmamba train`"""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, echo

from cpmamba.cli import options
from cpmamba.cli.reading import Reader, with_reading_options


@with_reading_options
def train(
    data: Annotated[
        str, Argument(help="A file of CSI, a folder that simulate wrote, or the endless mix.")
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
        Path | None, Option(help="A file to validate on. [default: a tenth of the tracks]")
    ] = None,
    minutes: Annotated[float | None, Option(help="Train this long, by the fast recipe.")] = None,
    steps: Annotated[int | None, Option(help="Or this many steps, which is repeatable.")] = None,
    epochs: Annotated[int | None, Option(help="Or this many passes. [paper: 300]")] = None,
    recipe: Annotated[str | None, Option(help="paper or fast.")] = None,
    batch_size: Annotated[int | None, Option(help="Sequences, or samples for spectral.")] = None,
    learning_rate: Annotated[float | None, Option(help="The highest rate.")] = None,
    min_snr_db: Annotated[float | None, Option(help="Of the added noise. [default: 5]")] = None,
    max_snr_db: Annotated[float | None, Option(help="[paper: 20; fast: 30]")] = None,
    config: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE", help="Override a size of the network.")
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
    texts = dict(pair.partition("=")[::2] for pair in pairs)
    return {key: _literal(text) for key, text in texts.items()} if typed else texts


def _literal(text: str) -> Any:
    try:
        return json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
    except ValueError:
        return text
