"""What the commands of `league admin` share: opening the store, and printing what was done or read."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from app.cli.options import escaped, fail, plain_errors

if TYPE_CHECKING:
    from sqlmodel import Session

    from app.admin.reports import Report
    from app.store.db.database import Database

Agent = Annotated[str, typer.Argument(help="The agent's slug, or its exact name.")]


def carry_out(data_dir: Path, act: "Callable[[Session], str]") -> None:
    with store_session(data_dir, writing=True) as session:
        done = act(session)
    typer.echo(escaped(done))


def show(data_dir: Path, read: "Callable[[Session], list[Report]]", more: str = "Raise --limit.") -> None:
    from app.cli.terminal import print_report

    with store_session(data_dir, writing=False) as session:
        reports = read(session)
    for report in reports:
        print_report(report)
        if report.has_more:
            typer.echo(f"There are more. {more}", err=True)


@contextmanager
def store_session(data_dir: Path, *, writing: bool) -> "Iterator[Session]":
    with existing_store(data_dir) as database, database.writing() if writing else database.reading() as session:
        yield session


@contextmanager
def existing_store(data_dir: Path) -> "Iterator[Database]":
    from app.settings import read_settings
    from app.store.opening import open_existing_store

    with plain_refusals(), closing(open_existing_store(read_settings(), data_dir)[0]) as database:
        yield database


@contextmanager
def plain_refusals() -> Iterator[None]:
    from app.engine.refusal import Refusal

    try:
        with plain_errors():
            yield
    except Refusal as refusal:
        fail(escaped(f"{refusal.message} {refusal.hint or ''}".strip()))


def stored_secret(data_dir: Path) -> bytes:
    """Reads the secret and never creates one: an address hashed with another secret would block nobody."""
    from app.settings import SetupError, read_settings
    from app.store.opening import read_secret, secret_path

    settings = read_settings()
    if settings.secret is None and not secret_path(data_dir).exists():
        raise SetupError(f"There is no secret in {data_dir}. Give the server's --data-dir or its LEAGUE_SECRET.")
    return read_secret(settings, data_dir)


def now_ms() -> int:
    from app.clock import Clock

    return Clock().now_ms()
