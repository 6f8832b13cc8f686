"""One engine writes a store. A lock keeps a second one out, and the epoch fences one that has lost the lock."""

from collections.abc import Iterator
from contextlib import contextmanager

import filelock
from sqlalchemy import text
from sqlmodel import Session

from app.settings import SetupError
from app.store.database import Database

# An arbitrary number that names the league's advisory lock on PostgreSQL.
_ENGINE_LOCK = 0x4C45414755450001


class Deposed(Exception):
    """Another engine has taken the store over."""


@contextmanager
def sole_engine(database: Database) -> Iterator[None]:
    taken = SetupError("Another league server is already running on this store. Stop it, or use another store.")
    if database.is_sqlite:
        lock = filelock.FileLock(f"{database.url.database}.lock", timeout=0)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise taken from None
        try:
            yield
        finally:
            lock.release()
    else:
        with database.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            try:
                if not connection.scalar(text("SELECT pg_try_advisory_lock(:lock)"), {"lock": _ENGINE_LOCK}):
                    raise taken
                yield
            finally:
                # Dropping the connection frees the lock, and works even if the server has gone meanwhile.
                connection.invalidate()


def raise_epoch(session: Session) -> int:
    connection = session.connection()
    connection.exec_driver_sql("UPDATE owner SET epoch = epoch + 1")
    return int(connection.exec_driver_sql("SELECT epoch FROM owner").scalar_one())


def check_epoch(session: Session, epoch: int) -> None:
    """Holds the owner's row until the transaction ends, so a takeover comes wholly before it or wholly after."""
    connection = session.connection()
    lock = "" if connection.dialect.name == "sqlite" else " FOR UPDATE"
    if connection.exec_driver_sql(f"SELECT epoch FROM owner{lock}").scalar_one() != epoch:
        raise Deposed("Another engine has taken this store over.")
