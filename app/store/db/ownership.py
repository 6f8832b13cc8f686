"""One engine writes a store. A lock keeps a second one out, and the epoch fences one that has lost the lock."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Literal, Self

import filelock
from sqlalchemy import Connection, text
from sqlmodel import Session

from app.settings import SetupError
from app.store.db.database import Database, StoreError
from app.store.db.locks import AdvisoryLock

log = logging.getLogger(__name__)

Duty = Literal["engine", "jobs"]

_RENEW_S = 0.5
# PostgreSQL ends the session of a holder that is paused or cut off for this long, which frees its lock.
_SILENCE_MS = 4000
# How long the event loop may be stuck. Far above the worst burst of stops, which a standby would only repeat.
_WEDGED_S = 60.0

_END_FORMER_WRITER = """
    SELECT pg_terminate_backend(pid) FROM pg_locks
    WHERE relation = 'owner'::regclass AND mode IN ('RowShareLock', 'RowExclusiveLock') AND pid <> pg_backend_pid()
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""


class Deposed(Exception):
    """Another engine has taken the store over."""


class Lease:
    """A PostgreSQL advisory lock, which a thread takes as soon as it is free and then keeps alive.

    `is_held` is None while the database is unreachable. A holder carries on: nobody else can get the lock either.
    """

    def __init__(self, database: Database, duty: Duty, wedged_s: float = _WEDGED_S) -> None:
        self.is_held: bool | None = None
        self._duty = duty
        self._wedged_s = wedged_s
        self._pulse_s: float | None = None
        self._database = database
        self._lock = AdvisoryLock[duty.upper()].value
        self._connection: Connection | None = None
        self._ending = threading.Event()
        self._thread = threading.Thread(target=self._keep, name=f"{duty}-lease", daemon=True)

    def __enter__(self) -> Self:
        self._renew()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ending.set()
        self._thread.join()
        self._disconnect()

    def pulse(self) -> None:
        """The event loop's heartbeat. If it stops after its first call, the lease is released."""
        self._pulse_s = time.monotonic()

    def _keep(self) -> None:
        while not self._ending.wait(_RENEW_S):
            if self._pulse_s is None or time.monotonic() - self._pulse_s < self._wedged_s:
                self._renew()
            elif self._connection is not None:
                log.error("This process has been stuck for %g s, and leaves the %s duty", self._wedged_s, self._duty)
                self._disconnect()
                self.is_held = False

    def _renew(self) -> None:
        try:
            if self._connection is None:
                self._connection = self._database.engine.connect().execution_options(isolation_level="AUTOCOMMIT")
                self._connection.exec_driver_sql(f"SET idle_session_timeout = {_SILENCE_MS}")
            if self.is_held:
                self._connection.exec_driver_sql("SELECT 1")
            else:
                self.is_held = self._connection.scalar(text("SELECT pg_try_advisory_lock(:n)"), {"n": self._lock})
        except Exception:
            # Any error: if this thread died, its process would silently never lead again.
            self._disconnect()

    def _disconnect(self) -> None:
        self.is_held = None
        if self._connection is not None:
            # Dropped, not returned to the pool: that frees the lock, and works even if the server has gone.
            with suppress(Exception):
                self._connection.invalidate()
                self._connection.close()
            self._connection = None


@contextmanager
def sole_engine(database: Database) -> Iterator[None]:
    """Holds the engine's lock for a single-process server, which exits instead of standing by if it is taken."""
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
        with Lease(database, "engine") as lease:
            if lease.is_held is None:
                raise StoreError("it did not grant the engine's lock. The league needs PostgreSQL 14 or newer.")
            if not lease.is_held:
                raise taken
            yield


def raise_epoch(session: Session) -> int:
    """Starts a new epoch, which fences any earlier engine. Only for the holder of the engine's lock."""
    connection = session.connection()
    if connection.dialect.name != "sqlite":
        # An engine that was paused in the middle of a commit would hold the owner's row until it woke.
        connection.exec_driver_sql(_END_FORMER_WRITER)
    connection.exec_driver_sql("UPDATE owner SET epoch = epoch + 1")
    return int(connection.exec_driver_sql("SELECT epoch FROM owner").scalar_one())


def reclaim_epoch(session: Session, epoch: int) -> None:
    """`check_epoch` after a broken commit, whose session PostgreSQL might otherwise keep open for hours."""
    connection = session.connection()
    if connection.dialect.name != "sqlite":
        connection.exec_driver_sql(f"{_END_FORMER_WRITER} AND (SELECT epoch FROM owner) = %s", (epoch,))
    check_epoch(session, epoch)


def check_epoch(session: Session, epoch: int) -> None:
    """Raises `Deposed`, or locks the owner's row so that no takeover can happen during this transaction.

    A deposed engine gets no lock, so it cannot hold up its successor by being paused here.
    """
    connection = session.connection()
    condition = "epoch = ?" if connection.dialect.name == "sqlite" else "epoch = %s FOR UPDATE"
    if connection.exec_driver_sql(f"SELECT epoch FROM owner WHERE {condition}", (epoch,)).first() is None:
        raise Deposed("Another engine has taken this store over.")
