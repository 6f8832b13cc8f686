"""`league-house practice`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from app.cli.house.run import DEFAULT_STATE_DIR, Invite, StateDir
from app.cli.options import escaped, fail, plain_errors

if TYPE_CHECKING:
    from agents_house.practice.comparison import Findings

_INTERRUPTED = 130
_GO_ON = "What was played is saved: run the same command again to go on."


def practice(
    roster: Annotated[Path, typer.Option(help="A TOML file of the agents. `league-house roster` prints one.")],
    episodes: Annotated[int, typer.Option(min=1, max=1000, help="How many spans of history each agent plays.")] = 20,
    days: Annotated[int, typer.Option(min=1, max=90, help="The length of an episode.")] = 7,
    seed: Annotated[int, typer.Option(min=0, max=10**9, help="It chooses the episodes and their masks.")] = 1,
    url: Annotated[str | None, typer.Option(help="Play on this league's price history.")] = None,
    recording: Annotated[Path | None, typer.Option(help="Play on this folder of bars, with no server.")] = None,
    rulebook: Annotated[str | None, typer.Option(help="With --recording: a rulebook's name or file.")] = None,
    symbols: Annotated[str, typer.Option(help="Such as BTC,ETH, for agents that name no markets.")] = "",
    unmasked: Annotated[bool, typer.Option("--unmasked", help="Show the real symbols, dates and prices.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the findings as JSON.")] = False,
    report: Annotated[Path | None, typer.Option(help="Also write them to this HTML file.")] = None,
    afresh: Annotated[bool, typer.Option("--afresh", help="Play everything again, and pay for it again.")] = False,
    state_dir: StateDir = DEFAULT_STATE_DIR,
    invite: Invite = None,
) -> None:
    """Play every agent of a roster on the same past episodes, and say which of them can be told apart."""
    import asyncio
    import os
    from contextlib import AsyncExitStack

    from agents_house.practice.comparison import compare_roster
    from agents_house.practice.plan import Terms
    from agents_house.runner.roster_file import RosterError, read_roster
    from agents_house.runner.run import RunError
    from agents_house.state import StateError
    from app.cli.house.hosts import remote_league, work_in
    from app.cli.progress import progress_bar
    from app.rulebooks import load_rulebook
    from skill_league.errors import LeagueError

    if (url is None) == (recording is None):
        fail("Give either --url, a league's address, or --recording, a folder of one-minute bars.", 2)
    if report is not None and (report.is_dir() or not report.parent.is_dir()):
        fail(f"Cannot write the report to {report}. Give a file in a folder that exists.", 2)
    terms = Terms(episodes, days, seed, tuple(symbols.replace(",", " ").split()), not unmasked)
    folder = state_dir / "practice"

    async def compare() -> "Findings":
        agents, rules = read_roster(roster, os.environ), load_rulebook(rulebook or "open")
        if recording is None:
            hosting = remote_league(url or "", folder, invite, rules.name if rulebook else None)
        else:
            from app.cli.house.local_league import local_league
            from app.cli.recordings import open_recording

            hosting = local_league(open_recording(recording, rules), rules, folder)
        async with AsyncExitStack() as stack:
            work_in(folder, stack)
            host = await stack.enter_async_context(hosting)
            show = stack.enter_context(progress_bar("Playing"))
            return await compare_roster(
                host, agents, terms, folder, os.environ, is_afresh=afresh, say=_say, on_progress=show
            )

    with plain_errors():
        try:
            findings = asyncio.run(compare())
        except KeyboardInterrupt:
            fail(f"Stopped. {_GO_ON}", _INTERRUPTED)
        except LeagueError as error:
            fail(f"{escaped(str(error))}\n{_GO_ON}")
        except (RosterError, RunError, StateError) as error:
            fail(str(error))
    _show(findings, as_json, report)
    if findings.failed:
        fail(f"Some agents could not play. The log is {folder / 'practice.log'}.")


def _say(line: str) -> None:
    import sys

    # A progress bar replaces `sys.stderr`, to keep itself below such lines.
    print(escaped(line), file=sys.stderr)


def _show(findings: "Findings", as_json: bool, report: Path | None) -> None:
    from agents_house.practice.report import agents_table, headline, html_report, pairs_table
    from app.admin.reports import Report
    from app.cli.terminal import print_report
    from app.engine.codec import encode
    from app.files import whole_file

    if as_json:
        typer.echo(encode(findings).decode())
        for cause in dict.fromkeys(findings.stopped.values()):
            _say(cause)
    else:
        typer.echo(escaped(headline(findings)))
        for table in (agents_table(findings), pairs_table(findings)):
            if table.rows:
                typer.echo()
                print_report(Report(*table))
        typer.echo("\n" + "\n".join(map(escaped, findings.notes)))
    if report is not None:
        try:
            with whole_file(report) as file:
                file.write(html_report(findings).encode())
        except OSError as error:
            fail(f"Cannot write the report to {report}: {error.strerror}. {_GO_ON}")
        _say(f"The report is in {report}.")
