"""Options, errors and output that the commands share."""

import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, NoReturn

import typer

DEFAULT_DATA_DIR = Path("league-data")
_INVISIBLE = ("Cc", "Cf", "Cs", "Zl", "Zp")

DataDir = Annotated[Path, typer.Option(help="The folder of the league's secret and, by default, its SQLite database.")]
Host = Annotated[str, typer.Option(help="The address to listen on.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on.")]
RulebookName = Annotated[
    str, typer.Option("--rulebook", help="The name of a rulebook, one edition such as open/2, or a rulebook file.")
]


def _print_version(context: typer.Context, wanted: bool) -> None:
    if wanted:
        from app.version import release_version

        typer.echo(f"{context.command.name} {release_version()}")
        raise typer.Exit


def version_option(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the release, and exit.")
    ] = False,
) -> None:
    """The callback that gives a command its `--version`."""


def fail(message: str, status: int = 1) -> NoReturn:
    typer.echo(message, err=True)
    raise typer.Exit(status) from None


def labelled(label: str, value: str) -> str:
    """One line of a result, with its value in a column."""
    return f"{label:<14}{value}"


def escaped(text: str) -> str:
    """Control, direction and other invisible characters are spelt out, as in `\\x1b`."""
    return "".join(ascii(char)[1:-1] if unicodedata.category(char) in _INVISIBLE else char for char in text)


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turns an error that the operator can fix into one message instead of a traceback."""
    from app.rulebooks import RulebookError
    from app.settings import SetupError
    from app.store.db.database import StoreError
    from app.store.db.ownership import Deposed

    try:
        yield
    except (SetupError, RulebookError, StoreError, Deposed) as error:
        fail(f"The database failed: {error}" if isinstance(error, StoreError) else str(error))
