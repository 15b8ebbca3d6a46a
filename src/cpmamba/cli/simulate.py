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
        Path, Option(help="A .h5 file for one split, or a folder for train, validation and test.")
    ],
    samples: Annotated[
        int | None, Option(help="Users in each split. [default: 8000, 1000 and 10000]")
    ] = None,
    split: Annotated[
        str | None, Option(help="train, validation or test. [default: train, for a file]")
    ] = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    **fields: Any,
) -> None:
    """Simulate 3GPP channels. The options after --overwrite override the preset's fields."""
    import cpmamba
    from cpmamba.io import atomic_output

    fields = {name: value for name, value in fields.items() if value is not None}
    if "speeds_kmh" in fields:
        fields["speeds_kmh"] = numbers("--speeds-kmh", [fields["speeds_kmh"]])

    def write(split: str, file: Path) -> str:
        data = cpmamba.simulate(
            preset,
            samples,
            seed,
            split=split,
            out=file,
            overwrite=overwrite,
            progress=True,
            **fields,
        )
        return "{:,} samples of {} frames x {} antennas x {} subcarriers".format(*data.shape)

    if out.suffix[1:2].isalpha() and not out.is_dir():
        written = {out: write(split or "train", out)}
    else:
        with atomic_output(out, overwrite) as draft:
            written = {
                out / f"{name}.h5": write(name, draft / f"{name}.h5")
                for name in ([split] if split else SPLITS)
            }
    for path, contents in written.items():
        echo(f"{path}: {contents}")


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
