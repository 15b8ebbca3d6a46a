"""`cpmamba simulate`"""

import inspect
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, echo

from cpmamba.channels.scenario import PRESETS, SPLITS, Scenario
from cpmamba.cli.options import Overwrite, Seed, numbers


def simulate(
    preset: Annotated[
        str, Argument(help=f"One of {', '.join(PRESETS)}, or a .toml file of scenario fields.")
    ] = "paper",
    *,
    out: Annotated[
        Path,
        Option(
            help="A .h5 file for one split, or a folder for all three. The same command resumes it."
        ),
    ],
    samples: Annotated[
        int | None,
        Option(help="Users in each split. [default: 8000 train, 1000 validation, 10000 test]"),
    ] = None,
    split: Annotated[
        str | None, Option(help="train, validation or test. [default: train, for a file]")
    ] = None,
    impair: Annotated[
        str | None,
        Option(
            metavar="TEXT", help="Add a receiver's impairments, such as capture or jumps,comb=2."
        ),
    ] = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    **fields: Any,
) -> None:
    """Simulate 3GPP channels.

    The options after --overwrite override the preset's fields. Here --model is the channel model,
    and --frames and --subcarriers count all that a sample holds, its future included.
    """
    from cpmamba import io, ranks
    from cpmamba.channels import simulation

    fields = {name: value for name, value in fields.items() if value is not None}
    if "speeds_kmh" in fields:
        fields["speeds_kmh"] = numbers("--speeds-kmh", [fields["speeds_kmh"]])

    fields |= {"impairments": impair, "out": out, "overwrite": overwrite, "progress": True}
    if out.suffix[1:2].isalpha() and not out.is_dir():
        simulation.simulate(preset, samples, seed, split=split or "train", **fields)
        files = [out]
    else:
        splits = [split] if split else SPLITS
        files = simulation.simulate_splits(preset, samples, seed, splits=splits, **fields)
    for file in files if ranks.is_first() else []:
        contents = "{:,} samples of {} frames x {} antennas x {} subcarriers"
        echo(f"{file}: {contents.format(*io.read(file).shape)}")


def _with_scenario_options(signature: inspect.Signature) -> inspect.Signature:
    """Replace `**fields` by one option per field. The scenario checks their text itself."""
    options = []
    for name, field in Scenario.model_fields.items():
        paper = "none" if field.default == () else field.default
        paper = f"{paper:g}" if isinstance(paper, float) else paper
        option = Option(metavar="VALUE", help=f"{field.description or ''} [paper: {paper}]".strip())
        options.append(
            inspect.Parameter(
                name,
                inspect.Parameter.KEYWORD_ONLY,
                default=None,
                annotation=Annotated[str | None, option],
            )
        )
    return signature.replace(parameters=[*list(signature.parameters.values())[:-1], *options])


simulate.__signature__ = _with_scenario_options(inspect.signature(simulate))  # type: ignore[attr-defined]
