"""`league verify`."""

import typer


def verify() -> None:
    raise typer.Exit(2)
