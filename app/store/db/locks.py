"""The league's advisory locks on PostgreSQL."""

from enum import IntEnum

from sqlalchemy import text
from sqlmodel import Session

# "LEAGUE" in ASCII, which keeps these apart from another program's locks.
_PREFIX = 0x4C4541475545 << 16


class AdvisoryLock(IntEnum):
    ENGINE = _PREFIX + 1
    SCORING = _PREFIX + 2
    JOBS = _PREFIX + 3
    MIGRATION = _PREFIX + 4
    PRICE_HISTORY = _PREFIX + 5


def hold_until_commit(session: Session, lock: AdvisoryLock) -> None:
    """Blocks until the lock is free."""
    session.connection().execute(text("SELECT pg_advisory_xact_lock(:lock)"), {"lock": lock.value})
