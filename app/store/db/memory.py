"""A store with the league's tables in memory, which records its changes so that they can be kept and replayed."""

import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any, Self, cast

import msgspec
from sqlalchemy import Connection, Engine, StaticPool, create_engine
from sqlalchemy.util import LRUCache
from sqlmodel import Session, SQLModel

from app.store.db.database import Database
from app.store.db.raw_connection import RawConnection
from app.store.db.schema import migrate

# Most tables stay empty, and each takes a page or more.
_PAGE_BYTES = 1024
_COMPILED: LRUCache[Any, Any] = LRUCache(1000)

# A statement, and its parameters for each time that it ran.
_Change = tuple[str, list[Any]]
_decode_changes = msgspec.msgpack.Decoder(list[_Change]).decode


class _Cursor(sqlite3.Cursor):
    connection: "_Connection"

    def execute(self, statement: str, parameters: Any = (), /) -> Self:
        super().execute(statement, parameters)
        self._note(statement, [parameters])
        return self

    def executemany(self, statement: str, parameters: Iterable[Any], /) -> Self:
        super().executemany(statement, rows := list(parameters))
        self._note(statement, rows)
        return self

    def _note(self, statement: str, rows: list[Any]) -> None:
        if self.connection.changes is not None and not statement.startswith("SELECT"):
            self.connection.changes.append((statement, rows))


class _Connection(sqlite3.Connection):
    # A list only within a write transaction.
    changes: list[_Change] | None = None

    def cursor(self, factory: Any = _Cursor) -> Any:
        return super().cursor(factory)


class MemoryDatabase(Database):
    """It has one connection and no threads: its caller runs one transaction at a time, on any thread."""

    is_sqlite = True

    def __init__(self) -> None:
        self._driver: _Connection | None = None
        self._connection: Connection | None = None
        self._changes: list[_Change] = []

    def load(self, image: bytes | None) -> None:
        """Replaces the contents with an `image`, or with nothing, not even tables."""
        self.close()
        self._driver = driver = sqlite3.connect(
            ":memory:", isolation_level=None, check_same_thread=False, factory=_Connection, cached_statements=32
        )
        if image is None:
            driver.execute(f"PRAGMA page_size = {_PAGE_BYTES}")
        else:
            driver.deserialize(zlib.decompress(image))
        # The image is in memory already, so a page cache would only hold it twice.
        driver.execute("PRAGMA cache_size = 32")
        # With one dialect for all, they share their compiled statements.
        model = _model_engine()
        pool = StaticPool(lambda: cast(Any, driver), dialect=model.dialect)
        engine = Engine(pool, model.dialect, model.url, hide_parameters=True)
        self._connection = engine.connect().execution_options(compiled_cache=_COMPILED)

    def image(self) -> bytes:
        """The whole store, compressed. It includes the changes that have not been taken."""
        self._changes = []
        return zlib.compress(self._loaded().serialize(), 3)

    def take_changes(self) -> bytes | None:
        """What has been written since they were last taken, in the form that `replay` reads."""
        changes, self._changes = self._changes, []
        return zlib.compress(msgspec.msgpack.encode(changes), 1) if changes else None

    def replay(self, changes: bytes) -> None:
        for statement, rows in _decode_changes(zlib.decompress(changes)):
            for row in rows:
                self._loaded().execute(statement, row).fetchall()

    def upgrade(self) -> bool:
        """Migrates the tables to this release's. If that changed them, the next thing to keep is an image."""
        migrate(self)
        return self.take_changes() is not None

    def size_bytes(self) -> int:
        return 0 if self._driver is None else _PAGE_BYTES * self._driver.execute("PRAGMA page_count").fetchone()[0]

    def rows_in(self, model: type[SQLModel]) -> int:
        return int(self._loaded().execute(f"SELECT count(*) FROM {model.__tablename__}").fetchone()[0])

    def raw(self) -> RawConnection:
        return RawConnection(self._loaded(), "sqlite")

    def reading(self) -> AbstractContextManager[Session]:
        return Session(self._connection, expire_on_commit=False, info={RawConnection: self.raw()})

    @contextmanager
    def writing(self) -> Iterator[Session]:
        driver = self._loaded()
        driver.execute("BEGIN")
        changes: list[_Change] = []
        driver.changes = changes
        try:
            with self.reading() as session, session.begin():
                yield session
            # A session that ran nothing has not ended the transaction.
            driver.commit()
            self._changes += changes
        finally:
            driver.changes = None
            driver.rollback()

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._loaded().close()
        self._driver, self._connection, self._changes = None, None, []

    def _loaded(self) -> _Connection:
        assert self._driver is not None, "the store has not been loaded"
        return self._driver


@cache
def empty_image() -> bytes:
    """A store with today's tables. The first call takes a moment."""
    database = MemoryDatabase()
    database.load(None)
    database.upgrade()
    return database.image()


@cache
def _model_engine() -> Engine:
    engine = create_engine("sqlite://", poolclass=StaticPool, connect_args={"check_same_thread": False})
    # The first connection sets the dialect up.
    engine.connect().close()
    return engine
