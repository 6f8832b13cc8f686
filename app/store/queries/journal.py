"""Writing and reading notes and decisions."""

from collections.abc import Collection
from decimal import Decimal
from typing import TypeVar

from sqlmodel import Session, col, select

from app.engine.money import plain
from app.store.tables.agents import AgentRow
from app.store.tables.journal import DecisionRow, NoteRow, TranscriptRow

_Row = TypeVar("_Row", NoteRow, DecisionRow)


def add_note(session: Session, note: NoteRow) -> NoteRow:
    """Returns the note, or the one that was stored earlier under its `id_digest`."""
    if (earlier := _begin(session, note)) is not None:
        return earlier
    session.add(note)
    session.flush()
    return note


def add_decision(session: Session, decision: DecisionRow, transcript: TranscriptRow | None) -> DecisionRow:
    """Returns the decision, or the one that was stored earlier under its `id_digest`."""
    if (earlier := _begin(session, decision)) is not None:
        return earlier
    total = Decimal(decision.cost or 0)
    for last in decisions_before(session, decision.agent_id, None, 1):
        total += Decimal(last.total_cost)
        # Total costs are looked up by time, so an agent's decision times must never decrease.
        decision.at_ms = max(decision.at_ms, last.at_ms)
    decision.total_cost = plain(total)
    session.add(decision)
    session.flush()
    if transcript is not None:
        assert decision.id is not None
        transcript.decision_id = decision.id
        session.add(transcript)
    return decision


def _begin(session: Session, row: _Row) -> _Row | None:
    """Locks the agent to serialise its writes, and returns any earlier row with the same idempotency key."""
    session.exec(select(AgentRow.id).where(AgentRow.id == row.agent_id).with_for_update(key_share=True)).one()
    if row.id_digest is None:
        return None
    table = type(row)
    return session.exec(select(table).where(table.agent_id == row.agent_id, table.id_digest == row.id_digest)).first()


def notes_before(session: Session, agent: int, before: int | None, limit: int, *, public: bool) -> list[NoteRow]:
    """Newest first."""
    query = select(NoteRow).where(NoteRow.agent_id == agent)
    if before is not None:
        query = query.where(col(NoteRow.id) < before)
    if public:
        query = query.where(~col(NoteRow.private))
    return list(session.exec(query.order_by(col(NoteRow.id).desc()).limit(limit)))


def decisions_before(session: Session, agent: int, before: int | None, limit: int) -> list[DecisionRow]:
    """Newest first."""
    query = select(DecisionRow).where(DecisionRow.agent_id == agent)
    if before is not None:
        query = query.where(col(DecisionRow.id) < before)
    return list(session.exec(query.order_by(col(DecisionRow.id).desc()).limit(limit)))


def model_costs(session: Session, agents: Collection[int], until_ms: int) -> dict[int, Decimal]:
    """Each agent's total model cost before `until_ms`, at one index look-up an agent."""
    latest = (
        select(DecisionRow.total_cost)
        .where(DecisionRow.agent_id == AgentRow.id, DecisionRow.at_ms < until_ms)
        .order_by(col(DecisionRow.at_ms).desc(), col(DecisionRow.id).desc())
        .limit(1)
        .scalar_subquery()
    )
    totals = dict(session.exec(select(AgentRow.id, latest).where(col(AgentRow.id).in_(agents))).all())
    return {agent: Decimal(totals.get(agent) or 0) for agent in agents}


def decisions_after(
    session: Session, agent: int, after: int, limit: int
) -> list[tuple[DecisionRow, TranscriptRow | None]]:
    query = select(DecisionRow, TranscriptRow).outerjoin(
        TranscriptRow, col(TranscriptRow.decision_id) == DecisionRow.id
    )
    query = query.where(DecisionRow.agent_id == agent, col(DecisionRow.id) > after)
    return list(session.exec(query.order_by(col(DecisionRow.id)).limit(limit)))


def public_notes_after(session: Session, agent: int, after: int, before_ms: int, limit: int) -> list[NoteRow]:
    query = select(NoteRow).where(NoteRow.agent_id == agent, col(NoteRow.id) > after, NoteRow.at_ms < before_ms)
    return list(session.exec(query.where(~col(NoteRow.private)).order_by(col(NoteRow.id)).limit(limit)))
