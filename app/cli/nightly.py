"""`league nightly`."""

import typer


def nightly() -> None:
    raise typer.Exit(2)
