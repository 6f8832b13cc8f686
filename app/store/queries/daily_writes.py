"""How many writes each agent has made in a day, and how much text it has stored."""

from collections.abc import Collection, Mapping

from sqlmodel import Session, col, delete

from app.store.db.bulk import add_counts, select_rows
from app.store.db.raw_connection import Reader
from app.store.tables.moderation import DailyTextRow, DailyWritesRow

# An agent's id, and a midnight.
AgentDay = tuple[int, int]
_KEY = ("agent_id", "day_ms")


def find_daily_writes(reader: Reader, keys: Collection[AgentDay]) -> dict[AgentDay, int]:
    rows = select_rows(reader, DailyWritesRow, _KEY, list(keys), (*_KEY, "count"))
    return {(agent, day_ms): count for agent, day_ms, count in rows}


def add_daily_writes(session: Session, counts: Mapping[AgentDay, int]) -> None:
    add_counts(session, DailyWritesRow, counts)


def delete_daily_writes_before(session: Session, day_ms: int) -> None:
    session.exec(delete(DailyWritesRow).where(col(DailyWritesRow.day_ms) < day_ms))


def add_daily_text(session: Session, agent: int, day_ms: int, kind: str, size: int) -> int:
    """Returns the day's total in bytes. A rollback undoes it."""
    add_counts(session, DailyTextRow, {(agent, day_ms, kind): size})
    return session.get_one(DailyTextRow, (agent, day_ms, kind)).size


def delete_daily_text_before(session: Session, day_ms: int) -> None:
    session.exec(delete(DailyTextRow).where(col(DailyTextRow.day_ms) < day_ms))
