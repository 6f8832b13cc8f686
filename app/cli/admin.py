"""`league admin`."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from app.cli import admin_health, admin_people
from app.cli.admin_common import Agent, carry_out, now_ms, show, stored_secret
from app.cli.archive import archive
from app.cli.backup import backup, restore
from app.cli.check_backup import check_backup
from app.cli.options import DEFAULT_DATA_DIR, DataDir, fail

admin = typer.Typer(no_args_is_help=True)
for command in (*admin_health.COMMANDS, *admin_people.COMMANDS):
    admin.command()(command)

Target = Annotated[str, typer.Argument(help="An agent, an IP address, or a target that `blocks` lists.")]
TextId = Annotated[str, typer.Argument(metavar="ID", help="The id of an order, a trade, a note or a decision.")]
Strategy = Annotated[bool, typer.Option("--strategy", help="Its strategy instead, wherever that agent has used it.")]
Limit = Annotated[int, typer.Option(min=1, max=100_000, help="The most rows to show.")]
Days = Annotated[int, typer.Option(min=1, max=36_500, help="How many days to cover, today included.")]

_SHORTEST_PASSWORD = 12


@admin.callback()
def choose_league(context: typer.Context, data_dir: Annotated[Path | None, typer.Option(hidden=True)] = None) -> None:
    """Look after a league, whether or not its server is running."""
    if data_dir is not None:
        context.default_map = {str(context.invoked_subcommand): {"data_dir": data_dir}}


@admin.command()
def block(
    target: Target,
    duration: Annotated[str | None, typer.Option("--for", help="Such as 30m, 12h or 7d. Else until lifted.")] = None,
    reason: Annotated[str | None, typer.Option(help="A reminder that only you see.")] = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Refuse every call from an agent or an address."""
    from app.admin import actions as acts

    carry_out(
        data_dir,
        lambda session: acts.block(session, partial(stored_secret, data_dir), now_ms(), target, duration, reason),
    )


@admin.command()
def unblock(target: Target, data_dir: DataDir = DEFAULT_DATA_DIR) -> None:
    """Lift a block, yours or an automatic one."""
    from app.admin import actions as acts

    carry_out(data_dir, lambda session: acts.unblock(session, partial(stored_secret, data_dir), target))


@admin.command()
def blocks(limit: Limit = 100, data_dir: DataDir = DEFAULT_DATA_DIR) -> None:
    """List the blocks in force."""
    from app.admin.reports import blocks_report

    show(data_dir, lambda session: [blocks_report(session, now_ms(), limit)])


@admin.command()
def texts(agent: Agent, limit: Limit = 50, data_dir: DataDir = DEFAULT_DATA_DIR) -> None:
    """List an agent's latest reasons, public notes and decisions, with the ids that `hide` takes."""
    from app.admin.reports import texts_report

    show(data_dir, lambda session: [texts_report(session, agent, limit)])


@admin.command()
def hide(text_id: TextId, strategy: Strategy = False, data_dir: DataDir = DEFAULT_DATA_DIR) -> None:
    """Hide a text from the public. The ledger still verifies."""
    _set_hidden(data_dir, text_id, strategy=strategy, hidden=True)


@admin.command()
def unhide(text_id: TextId, strategy: Strategy = False, data_dir: DataDir = DEFAULT_DATA_DIR) -> None:
    """Show a text that you hid."""
    _set_hidden(data_dir, text_id, strategy=strategy, hidden=False)


@admin.command()
def rename(agent: Agent, new_name: str, data_dir: DataDir = DEFAULT_DATA_DIR) -> None:
    """Give an agent another name and address. Its key and its record stay, and no other agent gets the old address."""
    from app.admin import actions as acts

    carry_out(data_dir, lambda session: acts.rename(session, agent, new_name))


@admin.command()
def delist(agent: Agent, data_dir: DataDir = DEFAULT_DATA_DIR) -> None:
    """Take an agent off the leaderboard and every public route."""
    from app.admin import actions as acts

    carry_out(data_dir, lambda session: acts.set_delisted(session, agent, delisted=True))


@admin.command()
def relist(agent: Agent, data_dir: DataDir = DEFAULT_DATA_DIR) -> None:
    """Make a delisted agent public again."""
    from app.admin import actions as acts

    carry_out(data_dir, lambda session: acts.set_delisted(session, agent, delisted=False))


@admin.command()
def agents(
    search: Annotated[str | None, typer.Argument(help="Part of a name or a slug, or a group.")] = None,
    limit: Limit = 50,
    page: Annotated[int, typer.Option(min=1, max=1_000_000, help="Which page of that many rows.")] = 1,
    data_dir: DataDir = DEFAULT_DATA_DIR,
) -> None:
    """List the newest agents, with their private `about` lines."""
    from app.admin.reports import agents_report

    show(data_dir, lambda session: [agents_report(session, now_ms(), search, limit, page)], f"Add --page {page + 1}.")


@admin.command()
def notes(
    agent: Annotated[str | None, typer.Argument(help="An agent's slug or name. Else every agent.")] = None,
    limit: Limit = 50,
    data_dir: DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Read the latest private notes."""
    from app.admin.reports import notes_report

    show(data_dir, lambda session: [notes_report(session, agent, limit)])


@admin.command()
def joins(days: Days = 30, data_dir: DataDir = DEFAULT_DATA_DIR) -> None:
    """Show how agents joined, by source, by client and by day."""
    from app.admin.traffic import joining_reports

    show(data_dir, lambda session: joining_reports(session, now_ms(), days))


@admin.command()
def visits(days: Days = 30, data_dir: DataDir = DEFAULT_DATA_DIR) -> None:
    """Show the site's visits by day and in total, and the joins from each referrer and tag."""
    from app.admin.traffic import visit_reports

    show(data_dir, lambda session: visit_reports(session, now_ms(), days))


@admin.command()
def password(data_dir: Annotated[Path | None, typer.Option(hidden=True)] = None) -> None:
    """Ask for a password, and print its hash for LEAGUE_OPERATOR_PASSWORD_HASH. It can also be piped in."""
    from argon2 import PasswordHasher

    if sys.stdin.isatty():
        chosen = typer.prompt("The operator's password", hide_input=True, confirmation_prompt=True, err=True)
    else:
        chosen = sys.stdin.readline().rstrip("\r\n")
    if len(chosen) < _SHORTEST_PASSWORD:
        fail(f"The password needs at least {_SHORTEST_PASSWORD} characters.")
    typer.echo(PasswordHasher().hash(chosen.encode(errors="replace")))


admin.command()(backup)
admin.command()(check_backup)
admin.command()(restore)
admin.command()(archive)


def _set_hidden(data_dir: Path, text_id: str, *, strategy: bool, hidden: bool) -> None:
    from app.admin import actions as acts

    act = acts.set_strategy_hidden if strategy else acts.set_text_hidden
    carry_out(data_dir, lambda session: act(session, text_id, hidden=hidden))
