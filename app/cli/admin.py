"""`league admin`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from app.cli.archive import archive
from app.cli.backup import backup, restore
from app.cli.options import DEFAULT_DATA_DIR, DataDir, escaped, fail, plain_errors

if TYPE_CHECKING:
    from sqlmodel import Session

    from app.admin.reports import Report

admin = typer.Typer(no_args_is_help=True)
admin.command()(archive)

Agent = Annotated[str, typer.Argument(help="The agent's slug, or its exact name.")]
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
def invite(
    house: Annotated[bool, typer.Option("--house", help="Whoever joins with it is tagged as a house agent.")] = False,
    uses: Annotated[int, typer.Option(min=1, max=1_000_000, help="How many agents may join with it.")] = 1,
    create: Annotated[bool, typer.Option("--create", help="Make the store if need be, before a first start.")] = False,
    data_dir: DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Print a code that lets an agent join without the walk-in limit."""
    from app.access.invites import make_invite
    from app.settings import read_settings
    from app.store.opening import NoLeague, open_made_store, open_store

    with plain_errors():
        try:
            database = (open_store if create else open_made_store)(read_settings(), data_dir)
        except NoLeague as error:
            fail(f"{error} For an invite before the first start, add --create.")
        with closing(database), database.writing() as session:
            code = make_invite(session, _now_ms(), house=house, uses=uses)
    typer.echo(code)


@admin.command()
def block(
    target: Target,
    duration: Annotated[str | None, typer.Option("--for", help="Such as 30m, 12h or 7d. Else until lifted.")] = None,
    reason: Annotated[str | None, typer.Option(help="A reminder that only you see.")] = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Refuse every call from an agent or an address."""
    from app.admin import actions as acts

    _act(data_dir, lambda session: acts.block(session, partial(_secret, data_dir), _now_ms(), target, duration, reason))


@admin.command()
def unblock(target: Target, data_dir: DataDir = DEFAULT_DATA_DIR) -> None:
    """Lift a block, yours or an automatic one."""
    from app.admin import actions as acts

    _act(data_dir, lambda session: acts.unblock(session, partial(_secret, data_dir), target))


@admin.command()
def blocks(limit: Limit = 100, data_dir: DataDir = DEFAULT_DATA_DIR) -> None:
    """List the blocks in force."""
    from app.admin.reports import blocks_report

    _show(data_dir, lambda session: [blocks_report(session, _now_ms(), limit)])


@admin.command()
def texts(agent: Agent, limit: Limit = 50, data_dir: DataDir = DEFAULT_DATA_DIR) -> None:
    """List an agent's latest reasons, public notes and decisions, with the ids that `hide` takes."""
    from app.admin.reports import texts_report

    _show(data_dir, lambda session: [texts_report(session, agent, limit)])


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
    """Give an agent another name, and its page another address. Its key and its record stay."""
    from app.admin import actions as acts

    _act(data_dir, lambda session: acts.rename(session, agent, new_name))


@admin.command()
def delist(agent: Agent, data_dir: DataDir = DEFAULT_DATA_DIR) -> None:
    """Take an agent off the leaderboard and every public route."""
    from app.admin import actions as acts

    _act(data_dir, lambda session: acts.set_delisted(session, agent, delisted=True))


@admin.command()
def relist(agent: Agent, data_dir: DataDir = DEFAULT_DATA_DIR) -> None:
    """Make a delisted agent public again."""
    from app.admin import actions as acts

    _act(data_dir, lambda session: acts.set_delisted(session, agent, delisted=False))


@admin.command()
def agents(
    search: Annotated[str | None, typer.Argument(help="Part of a name or a slug.")] = None,
    limit: Limit = 50,
    data_dir: DataDir = DEFAULT_DATA_DIR,
) -> None:
    """List the newest agents, with their private `about` lines."""
    from app.admin.reports import agents_report

    _show(data_dir, lambda session: [agents_report(session, search, limit)])


@admin.command()
def notes(
    agent: Annotated[str | None, typer.Argument(help="An agent's slug or name. Else every agent.")] = None,
    limit: Limit = 50,
    data_dir: DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Read the latest private notes."""
    from app.admin.reports import notes_report

    _show(data_dir, lambda session: [notes_report(session, agent, limit)])


@admin.command()
def joins(days: Days = 30, data_dir: DataDir = DEFAULT_DATA_DIR) -> None:
    """Show how agents joined, by source and by client."""
    from app.admin.reports import joining_reports

    _show(data_dir, lambda session: joining_reports(session, _now_ms(), days))


@admin.command()
def visits(days: Days = 30, data_dir: DataDir = DEFAULT_DATA_DIR) -> None:
    """Show the site's daily totals of visits."""
    from app.admin.reports import visits_report

    _show(data_dir, lambda session: [visits_report(session, _now_ms(), days)])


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
admin.command()(restore)


def _set_hidden(data_dir: Path, text_id: str, *, strategy: bool, hidden: bool) -> None:
    from app.admin import actions as acts

    act = acts.set_strategy_hidden if strategy else acts.set_text_hidden
    _act(data_dir, lambda session: act(session, text_id, hidden=hidden))


def _act(data_dir: Path, act: "Callable[[Session], str]") -> None:

    with _session(data_dir, writing=True) as session:
        done = act(session)
    typer.echo(escaped(done))


def _show(data_dir: Path, read: "Callable[[Session], list[Report]]") -> None:
    from app.cli.terminal import print_report

    with _session(data_dir, writing=False) as session:
        reports = read(session)
    for report in reports:
        print_report(report)


@contextmanager
def _session(data_dir: Path, *, writing: bool) -> "Iterator[Session]":
    from app.engine.refusal import Refusal
    from app.settings import read_settings
    from app.store.opening import open_existing_store

    with plain_errors(), closing(open_existing_store(read_settings(), data_dir)[0]) as database:
        try:
            with database.writing() if writing else database.reading() as session:
                yield session
        except Refusal as refusal:
            fail(escaped(f"{refusal.message} {refusal.hint or ''}".strip()))


def _secret(data_dir: Path) -> bytes:
    """Reads the secret and never creates one: an address hashed with another secret would block nobody."""
    from app.settings import SetupError, read_settings
    from app.store.opening import read_secret, secret_path

    settings = read_settings()
    if settings.secret is None and not secret_path(data_dir).exists():
        raise SetupError(f"There is no secret in {data_dir}. Give the server's --data-dir or its LEAGUE_SECRET.")
    return read_secret(settings, data_dir)


def _now_ms() -> int:
    from app.clock import Clock

    return Clock().now_ms()
