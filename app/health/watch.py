"""Takes the readings every few seconds, and tells the operator once as a trouble starts and once as it ends.

Every process that serves requests watches, so that the loss of the jobs worker or of the database is noticed too. They
share what has been announced through the store. While that is away, each announces alone.
"""

import asyncio
import logging
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from msgspec.structs import replace
from sqlmodel import Session

from app.concurrency import together
from app.engine.times import MINUTE_MS, SECOND_MS
from app.health.alerts import Alerts
from app.health.checks import DATABASE, DATABASE_PATIENCE_S, take_readings
from app.runtime.league import League
from app.runtime.tasks import repeat
from app.store.db.database import StoreError
from app.store.queries.operator.health import (
    JOBS_REPORT_MS,
    Reading,
    Status,
    Trouble,
    read_status,
    write_jobs_report,
    write_status,
)

log = logging.getLogger(__name__)

_LOOK_S = 10
# Longer than the time between two looks, so that a trouble lasts while any one process has it.
_OVER_AFTER_MS = 15 * SECOND_MS
STORED_EVERY_MS = MINUTE_MS

_Troubles = dict[str, Trouble]
_Step = Callable[[_Troubles], tuple[_Troubles, list[str]]]


def advance(
    known: Mapping[str, Trouble], readings: Sequence[Reading], bad_since_ms: Mapping[str, int], now_ms: int
) -> tuple[_Troubles, list[str]]:
    """The troubles after these readings, and the lines to announce. `bad_since_ms` has each bad one's subject."""
    troubles, lines = {}, []
    for reading in readings:
        subject = reading.subject
        if reading.is_bad and subject in known:
            troubles[subject] = Trouble(known[subject].since_ms, now_ms)
        elif reading.is_bad and now_ms - bad_since_ms[subject] >= reading.patience_ms:
            troubles[subject] = Trouble(bad_since_ms[subject], now_ms)
            lines.append(f"Trouble. {subject}: {reading.whole_text}")
    for subject, old in known.items():
        if subject in troubles:
            continue
        # Without the database, a reading that is missing is not known to be good.
        is_unknown = DATABASE in bad_since_ms and all(each.subject != subject for each in readings)
        if is_unknown or now_ms - old.seen_ms <= _OVER_AFTER_MS:
            troubles[subject] = old
        else:
            minutes = max(1, round((old.seen_ms - old.since_ms) / MINUTE_MS))
            lines.append(f"Resolved. {subject} is well again, after {minutes:,} min.")
    return troubles, lines


def lasting(status: Status) -> list[Reading]:
    """The bad readings that have lasted long enough to need a person."""
    return [each for each in status.readings if each.is_bad and each.subject in status.troubles]


class Watch:
    def __init__(self, league: League) -> None:
        self.status = Status()
        self._league = league
        self._bad_since_ms: dict[str, int] = {}
        self._is_stored = True

    async def look(self) -> None:
        readings, now_ms = await take_readings(self._league), self._league.clock.now_ms()
        bad = (each.subject for each in readings if each.is_bad)
        self._bad_since_ms = {subject: self._bad_since_ms.get(subject, now_ms) for subject in bad}
        step = partial(advance, readings=readings, bad_since_ms=self._bad_since_ms, now_ms=now_ms)
        try:
            async with asyncio.timeout(DATABASE_PATIENCE_S):
                troubles, lines = await self._share(Status(now_ms, readings), step)
            self._is_stored = True
        except (StoreError, TimeoutError):
            troubles, lines = step(self.status.troubles)
            self._is_stored = False
        self.status = Status(now_ms, readings, troubles)
        for line in lines:
            log.warning("%s", line)
        if lines:
            self._league.singleton(Alerts).post("\n".join(lines))

    async def _share(self, status: Status, step: _Step) -> tuple[_Troubles, list[str]]:
        stored = await self._league.database.read(read_status)
        is_current = stored.readings == status.readings and 0 <= status.at_ms - stored.at_ms < STORED_EVERY_MS
        if is_current and self._is_stored and not stored.troubles and not step({})[0]:
            return {}, []
        unstored = None if self._is_stored else self.status.troubles
        return await self._league.database.write(_advance_stored, status, step, unstored)


def _advance_stored(
    session: Session, status: Status, step: _Step, unstored: _Troubles | None
) -> tuple[_Troubles, list[str]]:
    """Under the row's lock, so that only one process announces each change."""
    stored = read_status(session, lock=True)
    troubles, lines = step(stored.troubles if unstored is None else unstored)
    write_status(session, replace(status, troubles=troubles))
    return troubles, lines


async def watch_health(league: League) -> None:
    looking = repeat("Checking the league's health", _LOOK_S, league.singleton(Watch).look)
    await together(looking, league.singleton(Alerts).deliver())


async def report_for_jobs(league: League) -> None:
    """Runs in the jobs worker, so that the watchers can tell when there is none."""

    async def report() -> None:
        await league.database.write(write_jobs_report, league.clock.now_ms())

    await repeat("Reporting for the jobs worker", JOBS_REPORT_MS / SECOND_MS, report)
