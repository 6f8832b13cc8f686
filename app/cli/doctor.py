"""`league doctor`."""

from typing import Annotated

import typer

from app.cli.options import DEFAULT_DATA_DIR, DataDir, escaped


def doctor(
    data_dir: DataDir = DEFAULT_DATA_DIR,
    rulebook: Annotated[
        str | None, typer.Option(help="The rulebook that you will serve. Else the store's own, or the open one.")
    ] = None,
) -> None:
    """Check the settings, data folder, database, Redis, venues and clock, and say what to mend. It changes nothing."""
    from app.cli.checkup import examine

    faults = 0
    for finding in examine(data_dir, rulebook):
        typer.echo(f"{finding.verdict:<6}{finding.subject}: {escaped(finding.text)}")
        faults += finding.verdict == "FAULT"
    typer.echo(f"Faults to mend: {faults}." if faults else "No fault found.")
    raise typer.Exit(1 if faults else 0)
