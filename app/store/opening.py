"""Opening a data folder and its database."""

import os
import secrets
from contextlib import closing, suppress
from pathlib import Path

from sqlalchemy import URL, inspect
from sqlalchemy.exc import DatabaseError

from app.settings import Settings, SetupError
from app.store.db.database import Database, StoreError, database_url
from app.store.db.schema import migrate, schema_of
from app.store.identity import Identity, read_identity
from app.store.tables.league import Fact


class NoLeague(SetupError):
    def __init__(self, url: URL) -> None:
        super().__init__(
            f"No league there: {url.render_as_string()}. Check --data-dir and LEAGUE_DATABASE_URL. "
            "There is no league until `league serve` or `league demo` has started one."
        )


def open_store(settings: Settings, data_dir: Path) -> Database:
    """Creates the folder and the tables if need be."""
    try:
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise SetupError(f"Cannot make the data folder {data_dir}: {error.strerror}.") from error
    return _open(database_url(settings, data_dir), may_create=True)


def open_made_store(settings: Settings, data_dir: Path) -> Database:
    """Opens a store that has its tables, even if no server has run on it. Nothing is created."""
    url = database_url(settings, data_dir)
    if is_missing_file(url):
        raise NoLeague(url)
    return _open(url, may_create=False)


def open_existing_store(settings: Settings, data_dir: Path) -> tuple[Database, Identity]:
    """For commands that read a league: a mistyped folder is an error, not a new and empty league."""
    database = open_made_store(settings, data_dir)
    with database.reading() as session:
        identity = read_identity(session)
    if identity is None:
        database.close()
        raise NoLeague(database.url)
    return database, identity


def peek_identity(settings: Settings, data_dir: Path) -> Identity | None:
    """Only reads. Opening the store in the usual way would first bring its tables up to this version."""
    url = database_url(settings, data_dir)
    if is_missing_file(url):
        return None
    # A store that cannot be read gets its proper message when it is opened.
    with suppress(StoreError, DatabaseError), closing(Database(url)) as database, database.reading() as session:
        if inspect(session.connection()).has_table(str(Fact.__tablename__)):
            return read_identity(session)
    return None


def _open(url: URL, *, may_create: bool) -> Database:
    database = Database(url)
    try:
        with database.reading() as session:
            if not may_create and schema_of(session.connection()) is None:
                raise NoLeague(url)
        migrate(database)
    except BaseException as error:
        database.close()
        if isinstance(error, StoreError | DatabaseError):
            cause = getattr(error, "orig", error)
            raise SetupError(f"Cannot open the database {database.url.render_as_string()}: {cause}") from error
        raise
    return database


def is_missing_file(url: URL) -> bool:
    """Whether this is a SQLite file that does not exist, which connecting would make."""
    return url.get_backend_name() == "sqlite" and not Path(url.database or "").exists()


def secret_path(data_dir: Path) -> Path:
    return data_dir / "secret"


def read_secret(settings: Settings, data_dir: Path) -> bytes:
    """The league's secret: the setting, or else one that is made once and kept in the data folder."""
    if settings.secret is not None:
        return settings.secret.get_secret_value().encode()
    path = secret_path(data_dir)
    if not path.exists():
        draft = path.with_name(f"secret.{os.getpid()}")
        draft.touch(mode=0o600)
        with draft.open("w") as file:
            file.write(secrets.token_urlsafe(32))
            file.flush()
            os.fsync(file.fileno())
        try:
            # A hard link never overwrites, so two processes that start together get the same secret.
            os.link(draft, path)
        except FileExistsError:
            pass
        finally:
            draft.unlink()
    return path.read_bytes().strip()
