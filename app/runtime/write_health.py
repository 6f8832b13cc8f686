"""Tracks whether commits are failing. On a full disk reads and small writes still succeed, and prove nothing."""

import secrets

from sqlmodel import Session

from app.concurrency import loop_time
from app.store.db.database import Database
from app.store.identity import write_fact

_PROBE = "write_probe"
_PROBE_BYTES = 256 * 1024
# How long after the probe writes count as healthy again: with a successful commit, and with none attempted.
_STEADY_S = 3
_IDLE_S = 15


class WriteHealth:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._has_failed = False
        self._probed_s: float | None = None
        self._has_committed = False

    def note_failure(self) -> None:
        self._has_failed, self._probed_s, self._has_committed = True, None, False

    def note_commit(self) -> None:
        self._has_committed = True
        # An engine that stood by meanwhile loads again without a probe.
        self._probed_s = self._probed_s or loop_time()

    async def probe(self) -> None:
        """Writes more than a usual batch, and erases it. Raises `StoreError` if there is no room."""
        for size in (_PROBE_BYTES, 0):
            await self._database.commit(_write_probe, size)
        self._probed_s = loop_time()

    def is_failing(self) -> bool:
        if not self._has_failed or self._probed_s is None:
            return self._has_failed
        return loop_time() - self._probed_s < (_STEADY_S if self._has_committed else _IDLE_S)


def _write_probe(session: Session, size: int) -> None:
    # Random, so that neither the database nor the file system can compress it away.
    write_fact(session, _PROBE, secrets.token_urlsafe(size))
