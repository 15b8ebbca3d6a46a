"""The `cpmamba` command: parsing and printing only.

Each command imports the library when it runs, so that `--help` needs no torch.
"""

import signal
import sys
import warnings
from collections.abc import Sequence
from importlib.metadata import version
from typing import Annotated

import typer

from cpmamba.cli import (
    bench,
    convert,
    demo,
    evaluate,
    export,
    inspect,
    models,
    predict,
    reproduce,
    simulate,
    train,
)

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (
    demo.demo,
    simulate.simulate,
    inspect.inspect,
    convert.convert,
    train.train,
    evaluate.evaluate,
    predict.predict,
    export.export,
    bench.bench,
    reproduce.reproduce,
    models.models,
):
    app.command()(command)


@app.callback(invoke_without_command=True)
def _overview(
    context: typer.Context,
    show_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Forecast wireless channels. CSI is complex, with axes [sample, time, antenna, subcarrier]."""
    if context.invoked_subcommand is None:
        typer.echo(version("cpmamba") if show_version else context.get_help())


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. Bad input is one line on standard error and a non-zero status."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _complain("warning", message)
            status = app(arguments, prog_name="cpmamba", standalone_mode=False) or 0
        if status == 128 + signal.SIGINT:  # Typer's answer to Ctrl-C
            print("interrupted; simulate, train and reproduce resume if run again", file=sys.stderr)
        return status
    except typer.TyperException as error:
        cause, status = error.format_message(), 2
    except (ValueError, OSError) as error:
        cause, status = str(error), 1
    _complain("error", cause)
    return status


def _complain(kind: str, message: object) -> None:
    print(f"{kind}:", *str(message).split(), file=sys.stderr)
