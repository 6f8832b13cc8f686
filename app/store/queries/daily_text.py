"""How much text each agent has stored in a day."""

from sqlmodel import Session, col, delete

from app.store.db.bulk import add_counts
from app.store.tables.moderation import DailyTextRow


def add_daily_text(session: Session, agent: int, day_ms: int, kind: str, size: int) -> int:
    """Returns the day's total in bytes. A rollback undoes it."""
    add_counts(session, DailyTextRow, {(agent, day_ms, kind): size})
    return session.get_one(DailyTextRow, (agent, day_ms, kind)).size


def delete_daily_text_before(session: Session, day_ms: int) -> None:
    session.exec(delete(DailyTextRow).where(col(DailyTextRow.day_ms) < day_ms))
