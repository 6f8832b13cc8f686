"""A cheap cache key that changes whenever the stored part of an agent's public record does."""

import secrets

from sqlalchemy import bindparam, func, select
from sqlmodel import Session, col

from app.store.db.bulk import insert_rows
from app.store.queries.nights import IS_PUBLISHED
from app.store.tables.agents import AgentRow
from app.store.tables.journal import DecisionRow, NoteRow
from app.store.tables.league import Fact
from app.store.tables.scores import MarkTimeRow, NightRow
from app.store.tables.trading import AccountRow

_MODERATION = "moderation"

_PARTS = (
    select(col(AccountRow.seq)).where(col(AccountRow.agent_id) == bindparam("agent")),
    select(col(AgentRow.model)).where(col(AgentRow.id) == bindparam("agent")),
    select(col(AgentRow.homepage)).where(col(AgentRow.id) == bindparam("agent")),
    select(func.max(NoteRow.id)).where(col(NoteRow.agent_id) == bindparam("agent")),
    select(func.max(DecisionRow.id)).where(col(DecisionRow.agent_id) == bindparam("agent")),
    select(func.max(MarkTimeRow.at_ms)),
    select(func.max(NightRow.id)).where(IS_PUBLISHED),
    select(col(Fact.value)).where(col(Fact.name) == _MODERATION),
)
_VERSION = select(*(part.scalar_subquery() for part in _PARTS))


def record_version(session: Session, agent: int) -> tuple[object, ...]:
    return tuple(session.connection().execute(_VERSION, {"agent": agent}).one())


def note_moderation(session: Session) -> None:
    """Changes every agent's version, because `league admin` runs in another process and cannot clear caches."""
    insert_rows(session, Fact, [(_MODERATION, secrets.token_hex(8))], replacing=("value",))
