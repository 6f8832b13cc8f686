"""Queries that only the operator may run: they read what is private."""

from collections.abc import Callable, Sequence
from itertools import islice

from sqlalchemy import func
from sqlmodel import Session, col, select

from app.store.tables.agents import AgentRow
from app.store.tables.journal import NoteRow


def newest_agents(
    session: Session, start: int, limit: int, is_wanted: Callable[[str, str, str | None], bool] | None
) -> list[AgentRow]:
    """`is_wanted` takes a slug, a name and a label. SQL cannot search them, because it folds only the case of ASCII."""
    newest_first = col(AgentRow.id).desc()
    if is_wanted is None:
        return list(session.exec(select(AgentRow).order_by(newest_first).offset(start).limit(limit)))
    names = session.exec(select(AgentRow.id, AgentRow.slug, AgentRow.name, AgentRow.label).order_by(newest_first)).all()
    found = (agent for agent, slug, name, label in names if is_wanted(slug, name, label))
    return [session.get_one(AgentRow, agent) for agent in islice(found, start, start + limit)]


def group_sizes(session: Session) -> dict[str | None, int]:
    labelled = select(AgentRow.label, func.count()).where(col(AgentRow.label).is_not(None))
    return dict(session.exec(labelled.group_by(col(AgentRow.label))).all())


def newest_private_notes(session: Session, agent: int | None, limit: int) -> list[tuple[NoteRow, str]]:
    """Each note with its agent's slug."""
    query = select(NoteRow, AgentRow.slug).join(AgentRow, col(AgentRow.id) == NoteRow.agent_id).where(NoteRow.private)
    if agent is not None:
        query = query.where(NoteRow.agent_id == agent)
    return list(session.exec(query.order_by(col(NoteRow.id).desc()).limit(limit)))


def joins_since(session: Session, since_ms: int) -> Sequence[tuple[int, str | None, str | None]]:
    """When each agent joined, with its source and its client."""
    query = select(AgentRow.joined_ms, AgentRow.source, AgentRow.client)
    return session.exec(query.where(AgentRow.joined_ms >= since_ms)).all()
