"""Copying a whole store to a file and back, at whichever schema it has."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
from alembic import command
from sqlalchemy import Connection, MetaData, NullPool, Table, create_engine, delete, func, inspect, select
from sqlalchemy.exc import StatementError
from sqlmodel import col

from app.settings import SetupError
from app.store.backup_file import Header, Section, read_backup, writing_backup
from app.store.db.database import Database
from app.store.db.ownership import sole_engine
from app.store.db.schema import alembic_config, known_schemas, schema_of
from app.store.tables.league import Fact

_VERSION_TABLE = "alembic_version"
_ROWS_AT_A_TIME = 500
_BYTES_AT_A_TIME = 2**20


def holds_league(connection: Connection) -> bool:
    """Whether a server has ever opened this store, which leaves rows in `facts`."""
    has_table = inspect(connection).has_table(str(Fact.__tablename__))
    return has_table and connection.scalar(select(col(Fact.name)).limit(1)) is not None


def check_known(schema: str, what: str) -> None:
    if schema not in known_schemas():
        raise SetupError(f"{what} was written by a newer release (its schema is {schema!r}). Upgrade the server first.")


def back_up(database: Database, secret: bytes, now_ms: int, path: Path) -> int:
    """Writes a consistent copy and returns its row count. It never migrates: an older server may be running."""
    rows = 0
    with database.reading() as session:
        connection = session.connection()
        schema = schema_of(connection) or ""
        check_known(schema, "This store")
        with writing_backup(path, Header.of(schema, now_ms, secret)) as add:
            for table in _tables(connection, schema).sorted_tables:
                add(Section(str(table.name), [str(column.name) for column in table.columns]))
                with connection.execute(select(table).execution_options(yield_per=_ROWS_AT_A_TIME)) as found:
                    for row in found:
                        add(tuple(row))
                        rows += 1
    return rows


@contextmanager
def restoring(database: Database, header: Header, path: Path) -> Iterator[int]:
    """Restores a backup in one transaction, which commits on leaving. Yields the row count."""
    with sole_engine(database), database.writing() as session:
        connection = session.connection()
        if holds_league(connection):
            raise SetupError(
                f"{database.url.render_as_string()} already holds a league, and a restore never overwrites one. "
                "Give a new --data-dir, or the LEAGUE_DATABASE_URL of an empty database."
            )
        _start_afresh(connection, header.schema)
        tables = _tables(connection, header.schema)
        try:
            rows = _load(connection, tables, read_backup(path))
        except (msgspec.DecodeError, UnicodeError, StatementError) as error:
            cause = str(getattr(error, "orig", error)).partition("\n")[0]
            raise SetupError(f"The rows of {path} could not be stored, so nothing was restored: {cause}") from error
        if not database.is_sqlite:
            _continue_sequences(connection, tables)
        command.upgrade(alembic_config(connection), "head")
        # The copy gets a new id, so that on the original's Redis it never receives the original's commands.
        connection.execute(delete(Fact).where(col(Fact.name) == "store_id"))
        yield rows


def _tables(connection: Connection, schema: str) -> MetaData:
    """The league's tables at this schema version. A database may hold others, which are left alone."""
    tables = MetaData()
    tables.reflect(connection, only=_table_names(schema))
    return tables


@cache
def _table_names(schema: str) -> tuple[str, ...]:
    with create_engine("sqlite://", poolclass=NullPool).begin() as model:
        command.upgrade(alembic_config(model), schema)
        return tuple(name for name in inspect(model).get_table_names() if name != _VERSION_TABLE)


def _start_afresh(connection: Connection, schema: str) -> None:
    """Recreates the tables at the backup's schema: an unused store may have those of a later one."""
    if (current := schema_of(connection)) is not None:
        check_known(current, "This store")
        _tables(connection, current).drop_all(connection)
        connection.exec_driver_sql(f"DROP TABLE {_VERSION_TABLE}")
    command.upgrade(alembic_config(connection), schema)


def _load(connection: Connection, tables: MetaData, items: Iterable[Header | Section | bytes]) -> int:
    misfit = SetupError("The backup's tables are not those of its schema, so nothing was restored.")
    awaited = {name: set(table.columns.keys()) for name, table in tables.tables.items()}
    loader, rows = None, 0
    for item in items:
        if isinstance(item, Section):
            if awaited.pop(item.name, None) != set(item.columns):
                raise misfit
            if loader is not None:
                loader.flush()
            loader = _Loader(connection, tables.tables[item.name], item.columns)
        elif isinstance(item, bytes):
            if loader is None:
                raise misfit
            loader.add(item)
            rows += 1
    if awaited or loader is None:
        raise misfit
    loader.flush()
    return rows


class _Loader:
    """Fills one table, a batch at a time."""

    def __init__(self, connection: Connection, table: Table, columns: list[str]) -> None:
        kinds = tuple(table.columns[name].type.python_type | None for name in columns)
        self._decoder = msgspec.json.Decoder(tuple[kinds])  # type: ignore[valid-type]
        self._connection = connection
        self._table = table
        self._columns = columns
        self._batch: list[dict[str, Any]] = []
        self._batch_bytes = 0
        # A migration may have put rows in it.
        connection.execute(table.delete())

    def add(self, line: bytes) -> None:
        self._batch.append(dict(zip(self._columns, self._decoder.decode(line), strict=True)))
        self._batch_bytes += len(line)
        if len(self._batch) >= _ROWS_AT_A_TIME or self._batch_bytes >= _BYTES_AT_A_TIME:
            self.flush()

    def flush(self) -> None:
        if self._batch:
            self._connection.execute(self._table.insert(), self._batch)
        self._batch, self._batch_bytes = [], 0


def _continue_sequences(connection: Connection, tables: MetaData) -> None:
    """`setval` does nothing for a column that has no sequence, or a table that has no rows."""
    for table in tables.tables.values():
        for column in table.primary_key:
            if column.type.python_type is int:
                sequence = func.pg_get_serial_sequence(table.name, column.name)
                connection.execute(select(func.setval(sequence, func.max(column))))
