"""Connections and transactions, the same on SQLite and PostgreSQL."""

import sqlite3
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from sqlalchemy import URL, Connection, Engine, create_engine, event, exc, make_url
from sqlmodel import Session

from app.settings import Settings, SetupError
from app.store.db.db_executor import DbExecutor, ExecutorBusy, MakeExecutor
from app.store.db.raw_connection import Reader, open_raw_connection

_P = ParamSpec("_P")
_T = TypeVar("_T")

_READERS = 4
_ORDER_PATH_READERS = 3
_POSTGRES_WRITERS = 3
_SQLITE_BUSY_S = 15
# A peer that has vanished is noticed in seconds, not after the kernel's quarter of an hour.
_POSTGRES_TIMEOUTS = {"connect_timeout": 5, "tcp_user_timeout": 15_000, "keepalives_idle": 10, "keepalives_interval": 2}


class StoreError(Exception):
    """The database did not answer. If that was during a commit, the commit may or may not have happened."""


def database_url(settings: Settings, data_dir: Path) -> URL:
    if settings.database_url is None:
        return URL.create("sqlite", database=str(data_dir.resolve() / "league.db"))
    try:
        url = make_url(settings.database_url.get_secret_value())
    except (exc.ArgumentError, ValueError):
        url = None
    if url is not None and url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url is not None and url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return url.set(drivername="sqlite")
    raise SetupError("LEAGUE_DATABASE_URL must look like postgresql://user:password@host/name or sqlite:///file.db.")


class Readers:
    """Threads that run queries off the event loop. Each holds at most one connection, and the pool has one for each."""

    def __init__(self, engine: Engine, db_executor: DbExecutor) -> None:
        self._engine = engine
        self._db_executor = db_executor

    async def read(self, query: Callable[Concatenate[Session, _P], _T], *args: _P.args, **kwargs: _P.kwargs) -> _T:
        return await _queue(self._db_executor, partial(_run, self._engine, query, *args, **kwargs))

    async def read_raw(self, query: Callable[Concatenate[Reader, _P], _T], *args: _P.args, **kwargs: _P.kwargs) -> _T:
        """A cheaper `read`, for a query of one statement, which needs no transaction."""
        engine = self._engine

        def run() -> _T:
            with (
                suppress(engine.dialect.loaded_dbapi.Error, exc.TimeoutError),
                open_raw_connection(engine) as connection,
            ):
                return query(connection, *args, **kwargs)
            # On an error, retry in a session: it translates the error, and renews the pool if the server has gone.
            return _run(engine, query, *args, **kwargs)

        return await _queue(self._db_executor, run)

    def close(self) -> None:
        self._db_executor.close()


class Database(Readers):
    """`reading` and `writing` block; `read` and `write` run a function in one of them, off the event loop.

    Reads that a command or the engine waits for go through `order_path`, which has threads of its own.
    """

    def __init__(self, url: URL, executor: MakeExecutor = ThreadPoolExecutor) -> None:
        self.url = url
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self._for_reading: Engine
        self._for_writing: Engine
        self._for_one_write: Engine
        if self.is_sqlite:
            self.engine = _sqlite_engine(url)
            self._for_reading = self.engine
            self._for_writing = self._for_one_write = self.engine.execution_options(begin="BEGIN IMMEDIATE")
        else:
            timeouts = {name: value for name, value in _POSTGRES_TIMEOUTS.items() if name not in url.query}
            # One more for the engine's commits, and one for the lock that picks the engine.
            connections = _READERS + _ORDER_PATH_READERS + _POSTGRES_WRITERS + 2
            self.engine = create_engine(url, pool_size=connections, hide_parameters=True, connect_args=timeouts)
            self._for_reading = self.engine.execution_options(isolation_level="REPEATABLE READ")
            self._for_writing = self.engine
            self._for_one_write = self.engine.execution_options(isolation_level="AUTOCOMMIT")
        db_executor = partial(DbExecutor, executor=executor)
        super().__init__(self._for_reading, db_executor(_READERS, "store-read"))
        self.order_path = Readers(self._for_reading, db_executor(_ORDER_PATH_READERS, "store-order-path"))
        # SQLite's lock is not fair, so within a process its writers queue here instead.
        self._writers = db_executor(1 if self.is_sqlite else _POSTGRES_WRITERS, "store-write")
        self._commits = self._writers if self.is_sqlite else db_executor(1, "store-commit")

    def reading(self) -> AbstractContextManager[Session]:
        """A read transaction, with one consistent view of the store."""
        return _transaction(self._for_reading)

    def writing(self) -> AbstractContextManager[Session]:
        """A write transaction, committed on leaving. Keep it short: on SQLite every order waits for it."""
        return _transaction(self._for_writing)

    async def write(self, change: Callable[Concatenate[Session, _P], _T], *args: _P.args, **kwargs: _P.kwargs) -> _T:
        return await _queue(self._writers, partial(_run, self._for_writing, change, *args, **kwargs))

    async def write_once(
        self, change: Callable[Concatenate[Session, _P], _T], *args: _P.args, **kwargs: _P.kwargs
    ) -> _T:
        """A quicker `write`, for a change that is one statement on PostgreSQL: it sends no BEGIN and no COMMIT."""
        return await _queue(self._writers, partial(_run, self._for_one_write, change, *args, **kwargs))

    async def commit(self, change: Callable[Concatenate[Session, _P], _T], *args: _P.args, **kwargs: _P.kwargs) -> _T:
        """`write` for the engine. It skips the queue and is never refused as busy, which would force a reload."""
        return await self._commits.run_first(partial(_run, self._for_writing, change, *args, **kwargs))

    def empty_log(self) -> None:
        """Empties SQLite's write-ahead log, which keeps old copies of rows, unless a long read is using it."""
        if self.is_sqlite:
            with open_raw_connection(self.engine) as connection:
                connection.run("PRAGMA busy_timeout = 200")
                connection.run("PRAGMA wal_checkpoint(TRUNCATE)")
                connection.run(f"PRAGMA busy_timeout = {_SQLITE_BUSY_S * 1000}")

    def close(self) -> None:
        self._commits.close()
        self._writers.close()
        self.order_path.close()
        super().close()
        self.engine.dispose()


async def _queue(db_executor: DbExecutor, work: Callable[[], _T]) -> _T:
    try:
        return await db_executor.run(work)
    except ExecutorBusy as error:
        raise StoreError(str(error)) from None


def _run(engine: Engine, work: Callable[Concatenate[Session, _P], _T], /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
    with _transaction(engine) as session:
        return work(session, *args, **kwargs)


@contextmanager
def _transaction(engine: Engine) -> Iterator[Session]:
    try:
        with Session(engine, expire_on_commit=False) as session, session.begin():
            yield session
    except (exc.OperationalError, exc.InterfaceError, exc.InternalError, exc.TimeoutError) as error:
        raise StoreError(str(getattr(error, "orig", error)).strip()) from error


def _sqlite_engine(url: URL) -> Engine:
    engine = create_engine(
        url,
        pool_size=_READERS + _ORDER_PATH_READERS + 2,
        hide_parameters=True,
        connect_args={"timeout": _SQLITE_BUSY_S, "isolation_level": None},
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.execute("PRAGMA journal_mode = WAL")
        # An acknowledged order must outlive a power cut, not only a crash.
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA cache_size = -16000")
        # At the default of 1,000 pages every large batch would be followed by a checkpoint, and written twice.
        connection.execute("PRAGMA wal_autocheckpoint = 8000")
        # What is deleted is overwritten, so that erased text does not linger in the file.
        connection.execute("PRAGMA secure_delete = ON")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        connection.exec_driver_sql(connection.get_execution_options().get("begin", "BEGIN"))

    return engine
