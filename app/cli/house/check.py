"""`league-house check`."""

from pathlib import Path
from typing import Annotated

import typer

from app.cli.options import escaped, fail


def check(roster: Annotated[Path, typer.Option(help="A TOML file of agents, as for `league-house run`.")]) -> None:
    """Make one small call to each of a roster's models, to find a wrong key, id or option. Nothing joins a league."""
    import asyncio
    import os

    from agents_house.models.checkup import Checkup, check_model
    from agents_house.roster import ModelEntry
    from agents_house.runner.roster_file import RosterError, read_roster

    try:
        agents = read_roster(roster, os.environ)
    except RosterError as error:
        fail(str(error))
    models = [entry for entry in agents.agents if isinstance(entry, ModelEntry)]

    async def check_all() -> list[Checkup]:
        return await asyncio.gather(*(check_model(entry, agents.models, os.environ) for entry in models))

    checkups = asyncio.run(check_all())
    for entry, checkup in zip(models, checkups, strict=True):
        finding = " ".join(checkup.finding.split())
        typer.echo(escaped(f"{'ok' if checkup.is_ready else 'FAILED':<8}{entry.name} ({entry.model}): {finding}"))
    if failed := sum(not each.is_ready for each in checkups):
        fail(f"{failed} of {len(models)} models cannot play. Mend each one's entry, or give it enabled = false.")
    typer.echo("Every model is ready." if models else "The roster is sound, and has no model to call.")
