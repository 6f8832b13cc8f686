"""Scoring runs, called nights. They run one at a time, and a run's rows are invisible until it is published."""

from collections.abc import Iterator
from contextlib import contextmanager

import filelock
from msgspec import Struct
from sqlmodel import Session, col, func, select, update

from app.engine.rulebook import Rulebook
from app.engine.times import DAY_MS, floor_ms
from app.store.db.database import Database, StoreError
from app.store.db.locks import AdvisoryLock, hold_until_commit
from app.store.identity import read_fact, write_fact
from app.store.queries.contest import ended_at
from app.store.queries.marks import Basket, last_mark_ms
from app.store.tables.agents import AgentRow
from app.store.tables.scores import NightRow
from app.store.tables.snapshots import SnapshotRow
from app.store.tables.trading import TradeRow

_CLOCK_OFFSET = "clock_offset_ms"

IS_PUBLISHED = col(NightRow.state) == "published"


class Night(Struct, frozen=True):
    id: int
    cutoff_ms: int
    scheduled: bool
    rulebook: str
    basket: Basket

    def is_final(self, rules: Rulebook) -> bool:
        """Whether this is a contest's result, which no other run follows."""
        return self.cutoff_ms == rules.dates.end_ms


def night_of(row: NightRow) -> Night:
    assert row.id is not None
    return Night(row.id, row.cutoff_ms, row.scheduled, row.rulebook, Basket.of(row.btc, row.eth))


@contextmanager
def sole_scorer(database: Database) -> Iterator[None]:
    """Holds the scoring lock, after waiting for any other run to end."""
    if database.is_sqlite:
        with filelock.FileLock(f"{database.url.database}.nightly.lock"):
            yield
    else:
        with database.writing() as session:
            hold_until_commit(session, AdvisoryLock.SCORING)
            yield


def latest_night(session: Session) -> Night | None:
    row = session.exec(select(NightRow).where(IS_PUBLISHED).order_by(col(NightRow.id).desc()).limit(1)).first()
    return None if row is None else night_of(row)


def final_night(session: Session, rules: Rulebook) -> Night | None:
    night = None if rules.dates.end is None else latest_night(session)
    return night if night is not None and night.is_final(rules) else None


def is_result_due(session: Session, rules: Rulebook) -> bool:
    return ended_at(session) is not None and final_night(session, rules) is None


def next_midnight_to_score(session: Session) -> int | None:
    """Runs go in order of time, so every midnight up to the last cut-off has been scored."""
    night = latest_night(session)
    since_ms = session.exec(select(func.min(AgentRow.joined_ms))).one() if night is None else night.cutoff_ms
    return None if since_ms is None else floor_ms(since_ms, DAY_MS) + DAY_MS


def last_recorded_ms(session: Session) -> int:
    """The time of the latest join, close or cut-off. A full run's cut-off must be later, whatever the clock says."""
    latest = (func.max(AgentRow.joined_ms), func.max(TradeRow.closed_ms), func.max(NightRow.cutoff_ms))
    return max(session.exec(select(column)).one() or 0 for column in latest)


def begin_night(session: Session, row: NightRow) -> Night:
    """Starts a run and abandons any unfinished one, whose row stays so that its id is never reused."""
    session.exec(update(NightRow).where(col(NightRow.state) == "running").values(state="abandoned"))
    session.add(row)
    session.flush()
    return night_of(row)


def publish_night(session: Session, night: Night) -> None:
    still_running = (col(NightRow.id) == night.id, col(NightRow.state) == "running")
    if session.exec(update(NightRow).where(*still_running).values(state="published")).rowcount != 1:
        raise StoreError("another run of the scoring has taken over from this one")


def read_clock_offset_ms(session: Session) -> int:
    """How far the server's clock is ahead of the machine's, for a process that has no venue to ask."""
    return int(read_fact(session, _CLOCK_OFFSET) or 0)


def write_clock_offset_ms(session: Session, offset_ms: int) -> None:
    write_fact(session, _CLOCK_OFFSET, str(offset_ms))


def job_times_ms(session: Session) -> dict[str, int]:
    """When each scheduled job last ran, if it has. Scoring counts from the midnight before the first join."""
    due_ms = next_midnight_to_score(session)
    times_ms = {
        "night": None if due_ms is None else due_ms - DAY_MS,
        "marks": last_mark_ms(session),
        "snapshot": session.exec(select(func.max(SnapshotRow.cycle_ms))).one(),
    }
    return {job: at_ms for job, at_ms in times_ms.items() if at_ms}
