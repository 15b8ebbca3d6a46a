"""`cpmamba models`"""


def models() -> None:
    """List the predictors, and the networks that can be trained."""
    from rich.console import Console
    from rich.table import Column, Table

    from cpmamba.zoo.registry import catalogue

    table = Table("name", "state", Column("parameters", justify="right"), "what it is")
    for name, state, parameters, summary in catalogue():
        table.add_row(name, state, f"{parameters:,}" if parameters else "", summary)
    Console().print(table)
