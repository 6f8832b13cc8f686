"""`league admin backup` and `league admin restore`."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from app.cli.options import DEFAULT_DATA_DIR, DataDir, plain_errors

if TYPE_CHECKING:
    from app.store.db.database import Database

_FIND_THE_SECRET = "Run this with the server's own --data-dir or LEAGUE_SECRET."


def backup(
    file: Annotated[Path, typer.Argument(help="The file to write. An earlier backup of that name is replaced.")],
    data_dir: DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Save the whole league and its secret in one file. The server can keep running."""
    from app.clock import Clock
    from app.settings import SetupError, read_settings
    from app.store.backup import back_up
    from app.store.db.database import Database, database_url
    from app.store.identity import is_usual_secret
    from app.store.opening import read_secret, secret_path

    with plain_errors():
        settings = read_settings()
        with closing(Database(database_url(settings, data_dir))) as database:
            _check_has_league(database)
            if settings.secret is None and not secret_path(data_dir).exists():
                raise SetupError(f"A backup holds the secret, and {data_dir} has none. {_FIND_THE_SECRET}")
            secret = read_secret(settings, data_dir)
            with database.writing() as session:
                is_usual = is_usual_secret(session, secret)
                # The check also records the secret, which only the server should do.
                session.rollback()
            rows = back_up(database, secret, Clock().now_ms(), file)
    typer.echo(f"Saved {rows:,} rows and the league's secret in {file}. Keep it private.")
    if not is_usual:
        typer.echo(f"The secret in it is not the one that the server last ran with. {_FIND_THE_SECRET}", err=True)


def restore(
    file: Annotated[Path, typer.Argument(help="A file from `league admin backup`, of either database.")],
    data_dir: DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Put a backup into a new data folder or an empty database."""
    from sqlalchemy.exc import DatabaseError

    from app.engine.times import rfc3339
    from app.settings import SetupError, read_settings
    from app.store.backup import check_known, restoring
    from app.store.backup_file import checked_header
    from app.store.db.database import Database, database_url
    from app.store.opening import secret_path

    with plain_errors():
        settings, header = read_settings(), checked_header(file)
        check_known(header.schema, str(file))
        url = database_url(settings, data_dir)
        try:
            data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            with closing(Database(url)) as database, restoring(database, header, file) as rows:
                # Before the commit, so that no league is ever there without its secret.
                _put_secret(secret_path(data_dir), header.secret)
        except (OSError, DatabaseError) as error:
            cause = getattr(error, "orig", error)
            raise SetupError(f"Cannot restore into {url.render_as_string()} and {data_dir}: {cause}") from error
    typer.echo(f"Restored {rows:,} rows as of {rfc3339(header.made_ms)} into {url.render_as_string()}.")
    typer.echo(f"The league's secret is in {secret_path(data_dir)}.")
    if settings.secret is not None and settings.secret.get_secret_value().encode() != header.secret:
        typer.echo(
            "LEAGUE_SECRET is set to another secret, and overrides the restored one. Unset it or set it to that "
            "file's content, or webhook signatures will change and blocks of addresses will stop working.",
            err=True,
        )


def _check_has_league(database: "Database") -> None:
    from sqlalchemy.exc import DatabaseError

    from app.settings import SetupError
    from app.store.backup import holds_league
    from app.store.opening import NoLeague, is_missing_file

    where = database.url.render_as_string()
    try:
        if not is_missing_file(database.url):
            with database.reading() as session:
                if holds_league(session.connection()):
                    return
    except DatabaseError as error:
        raise SetupError(f"Cannot read {where}: {error.orig}") from error
    raise NoLeague(database.url)


def _put_secret(path: Path, secret: bytes) -> None:
    """Writes the secret. A different one that is there is renamed and kept, since another league may need it."""
    import secrets

    from app.files import whole_file

    if path.exists() and path.read_bytes().strip() != secret:
        kept = path.rename(path.with_name(f"{path.name}.replaced-{secrets.token_hex(4)}"))
        typer.echo(f"The folder had another secret, which is now {kept}.", err=True)
    with whole_file(path, private=True) as file:
        file.write(secret)
