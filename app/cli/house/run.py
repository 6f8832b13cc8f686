"""`league-house run`, and the options that `play` shares with it."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from app.cli.options import fail

if TYPE_CHECKING:
    from agents_house.roster import Roster

DEFAULT_STATE_DIR = Path("house-data")

Url = Annotated[str, typer.Option(help="The league's address, such as http://127.0.0.1:8000.")]
StateDir = Annotated[Path, typer.Option(help="The folder of the agents' keys, spending and records.")]
Invite = Annotated[
    str | None,
    typer.Option(envvar="LEAGUE_INVITE", help="For agents that have yet to join: a code from `league admin invite`."),
]
Cycles = Annotated[int | None, typer.Option(min=1, help="Stop after so many cycles.")]


def run(
    url: Url,
    roster: Annotated[Path, typer.Option(help="A TOML file of the agents to run. `league-house roster` prints one.")],
    state_dir: StateDir = DEFAULT_STATE_DIR,
    invite: Invite = None,
    cycles: Cycles = None,
) -> None:
    """Run rule-based, model and reverse agents in a league, once in each of its cycles, until a contest's end."""
    from agents_house.runner.roster_file import RosterError, read_roster

    try:
        agents = read_roster(roster, os.environ)
    except RosterError as error:
        fail(str(error))
    run_until_stopped(url, agents, state_dir, invite, cycles)


def run_until_stopped(url: str, agents: "Roster", state_dir: Path, invite: str | None, cycles: int | None) -> None:
    import asyncio
    import logging
    import signal

    from agents_house.runner.run import RunError, run_roster
    from agents_house.state import StateError
    from app.cli.logs import start_logging
    from app.version import release_version
    from skill_league.errors import LeagueError

    async def until_a_signal() -> None:
        stop, loop = asyncio.Event(), asyncio.get_running_loop()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
        await run_roster(url, agents, state_dir, os.environ, invite=invite, cycles=cycles, stop=stop)

    start_logging()
    logging.getLogger(__name__).info("This is Skill League %s", release_version())
    try:
        asyncio.run(until_a_signal())
    except (RunError, StateError, LeagueError) as error:
        fail(str(error))


def roster(
    models: Annotated[bool, typer.Option("--models", help="Six hosted models instead of rule-based agents.")] = False,
) -> None:
    """Print an example roster, to be saved and edited."""
    from importlib.resources import files

    name = "roster.models.toml" if models else "roster.example.toml"
    typer.echo((files("agents_house") / name).read_text(encoding="utf-8"), nl=False)
