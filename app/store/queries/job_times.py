"""When each scheduled job last ran, read from its results, whichever process ran it."""

from sqlmodel import Session, func, select

from app.engine.times import DAY_MS
from app.store.queries.marks import last_mark_ms
from app.store.queries.nights import next_midnight_to_score
from app.store.tables.snapshots import SnapshotRow


def job_times_ms(session: Session) -> dict[str, int]:
    """A job that has never run is left out, but scoring counts from the midnight before the first join."""
    due_ms = next_midnight_to_score(session)
    times_ms = {
        "night": None if due_ms is None else due_ms - DAY_MS,
        "marks": last_mark_ms(session),
        "snapshot": session.exec(select(func.max(SnapshotRow.cycle_ms))).one(),
    }
    return {job: at_ms for job, at_ms in times_ms.items() if at_ms}
