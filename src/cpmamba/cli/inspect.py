"""`cpmamba inspect`"""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Option, echo

from cpmamba.cli import options
from cpmamba.cli.reading import Reader, with_reading_options


@with_reading_options
def inspect(
    data: options.Data,
    out: Annotated[
        Path | None, Option(help="A .png or .pdf file for the pictures, or .html for everything.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON in place of text.")] = False,
    level_db: Annotated[float, Option(help="An NMSE below this counts as predicted.")] = -10.0,
    overwrite: options.Overwrite = False,
    *,
    read: Reader,
) -> None:
    """Show a file's contents, faults and predictability.

    It ends with how far ahead the channel can be predicted, and the command to run next.
    """
    from cpmamba import inspection
    from cpmamba.inspection import pictures, stored, text

    if out is not None:
        pictures.check_picture(out, overwrite)
    try:
        found = inspection.inspect(data, level_db=level_db, **read.given)
    except ValueError as error:
        variables = stored.variables_in(data)
        if as_json:
            listed = {"variables": list(map(asdict, variables))}
            echo(json.dumps({"path": str(data), "stored": listed, "error": str(error)}, indent=2))
        elif variables:
            echo(text.listing(data, variables))
        raise
    echo(found.to_json() if as_json else str(found))
    if out is not None:
        found.save(out, overwrite)
