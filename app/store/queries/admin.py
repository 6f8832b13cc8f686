"""Queries that only the operator may run: they read what is private."""

from sqlalchemy import func
from sqlalchemy.orm import Mapped
from sqlmodel import Session, col, or_, select

from app.store.tables.agents import AgentRow
from app.store.tables.journal import NoteRow


def newest_agents(session: Session, search: str | None, limit: int) -> list[AgentRow]:
    query = select(AgentRow)
    if search:
        columns = (col(AgentRow.slug), col(AgentRow.name))
        query = query.where(or_(*(column.icontains(search, autoescape=True) for column in columns)))
    return list(session.exec(query.order_by(col(AgentRow.id).desc()).limit(limit)))


def newest_private_notes(session: Session, agent: int | None, limit: int) -> list[tuple[NoteRow, str]]:
    """Each note with its agent's slug."""
    query = select(NoteRow, AgentRow.slug).join(AgentRow, col(AgentRow.id) == NoteRow.agent_id).where(NoteRow.private)
    if agent is not None:
        query = query.where(NoteRow.agent_id == agent)
    return list(session.exec(query.order_by(col(NoteRow.id).desc()).limit(limit)))


def joining_totals(session: Session, by: Mapped[str | None], since_ms: int, limit: int) -> list[tuple[str | None, int]]:
    """How many agents have each value of a column, most first."""
    query = select(by, func.count()).where(AgentRow.joined_ms >= since_ms).group_by(by)
    return list(session.exec(query.order_by(func.count().desc(), by).limit(limit)))
