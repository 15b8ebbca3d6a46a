"""`cpmamba reproduce`"""

from pathlib import Path
from typing import Annotated

from typer import Option, echo

from cpmamba.cli import options


def reproduce(
    out: Annotated[Path, Option(help="A folder. The same command resumes it.")] = Path("study"),
    scale: Annotated[str, Option(help="smoke (minutes), cpu (hours) or paper (GPU).")] = "smoke",
    part: Annotated[
        list[str] | None,
        Option(
            metavar="NAMES",
            help="Any of tdd, fdd, transfer, ablation, robustness and cost. [default: all]",
        ),
    ] = None,
    model: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="One of the study's, or your package.module:name; repeat it. [default: all]",
        ),
    ] = None,
    seeds: Annotated[int, Option(help="Train each network this many times.")] = 1,
    seed: options.Seed = 0,
    gpt2: Annotated[
        str | None,
        Option(help="A hub name or folder, for llm4cp. [default: download openai-community/gpt2]"),
    ] = None,
    device: options.Device = None,
) -> None:
    """Run the paper's study, and write a report of it."""
    from cpmamba import ranks, study

    done = study.reproduce(
        out,
        scale,
        parts=options.names(part),
        models=model,
        seeds=seeds,
        seed=seed,
        gpt2=gpt2,
        device=device,
    )
    if not ranks.is_first():
        return
    for each in done.verdicts:
        echo(f"{each.verdict:9}  {each.claim}")
    echo(f"report: {done.page}")
    if done.failures:
        raise ValueError(
            f"failed jobs: {'; '.join(done.failures)}. The report has the causes and all the rest"
        )
