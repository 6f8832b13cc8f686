"""Runs one statement on the driver's own connection: a session and transaction cost seven times a look-up."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import Engine
from sqlmodel import Session


class RawConnection:
    def __init__(self, connection: Any, dialect: str) -> None:
        self._connection = connection
        self.dialect = dialect

    def value(self, statement: str, parameter: str) -> Any:
        """The one value that the statement selects."""
        return self._connection.execute(statement, (parameter,)).fetchall()[0][0]

    def run(self, statement: str, *parameters: str) -> None:
        self._connection.cursor().execute(statement, parameters).close()


# What a query of one statement can run on.
Reader = Session | RawConnection


def raw_connection_of(reader: Reader) -> RawConnection | None:
    """A session has one in its `info` if that is in the same transaction, as in a store in memory."""
    return reader if isinstance(reader, RawConnection) else reader.info.get(RawConnection)


@contextmanager
def open_raw_connection(engine: Engine) -> Iterator[RawConnection]:
    """Borrows a pooled connection in autocommit mode. Errors are the driver's own, not `StoreError`."""
    pooled = engine.raw_connection()
    driver: Any = pooled.driver_connection
    # On SQLite a transaction begins only where a session begins one.
    begins_by_itself = engine.dialect.name != "sqlite"
    try:
        if begins_by_itself:
            driver.autocommit = True
        yield RawConnection(driver, engine.dialect.name)
        if begins_by_itself:
            driver.autocommit = False
    except BaseException:
        pooled.invalidate()
        raise
    finally:
        pooled.close()
