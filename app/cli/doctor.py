"""`league doctor`."""

from pathlib import Path
from typing import Annotated

import typer

from app.cli.options import DEFAULT_DATA_DIR, DataDir, escaped, fail

_LONGEST_SOAK = 24 * 60


def doctor(
    data_dir: DataDir = DEFAULT_DATA_DIR,
    rulebook: Annotated[
        str | None, typer.Option(help="The rulebook that you will serve. Else the store's own, or the open one.")
    ] = None,
    soak: Annotated[
        float,
        typer.Option(metavar="MINUTES", help="Watch this long, and report lag, gaps, bad frames and rate-limit use."),
    ] = 0,
    capture: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save all that the venues send in this new file.")
    ] = None,
) -> None:
    """Check the settings, store, venues, prices and clock, and say what to mend. It changes nothing."""
    from app.cli.checkup import examine
    from app.cli.checkup.capture import Capture
    from app.cli.checkup.finding import Finding

    def say(finding: Finding) -> bool:
        typer.echo(f"{finding.verdict:<6}{finding.subject}: {escaped(finding.text)}")
        return finding.verdict == "FAULT"

    if not 0 <= soak <= _LONGEST_SOAK:
        fail(f"--soak takes up to {_LONGEST_SOAK} minutes.", 2)
    try:
        captured = None if capture is None else Capture(capture)
    except OSError as error:
        fail(f"Cannot make {capture}: {error.strerror}. Give --capture the name of a new file.", 2)
    if soak:
        typer.echo(f"The venues' findings come after {soak:g} min.", err=True)
    faults = 0
    try:
        faults += sum(map(say, examine(data_dir, rulebook, soak * 60, captured)))
    finally:
        if captured is not None:
            faults += say(captured.finish())
    typer.echo(f"Faults to mend: {faults}." if faults else "No fault found.")
    raise typer.Exit(1 if faults else 0)
