"""Writing and reading notes and decisions."""

from collections.abc import Collection
from decimal import Decimal
from functools import cache
from typing import TypeVar

import sqlalchemy as sa
from msgspec import Struct
from sqlalchemy.orm import aliased
from sqlmodel import Session, col, select

from app.engine.money import ZERO, plain
from app.scoring.model_calls import NO_CALLS, ModelCalls
from app.store.tables.agents import AgentRow
from app.store.tables.journal import DecisionRow, NoteRow, TranscriptRow

_Row = TypeVar("_Row", NoteRow, DecisionRow)

RUNNING_TOTALS = ("total_cost", "total_calls", "total_failed", "total_unreadable")


class ModelUsage(Struct, frozen=True):
    cost: Decimal = ZERO
    calls: ModelCalls = NO_CALLS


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
    last = next(iter(decisions_before(session, decision.agent_id, None, 1)), DecisionRow(agent_id=0, at_ms=0))
    # Totals are looked up by time, so an agent's decision times must never decrease.
    decision.at_ms = max(decision.at_ms, last.at_ms)
    decision.total_cost = plain(Decimal(last.total_cost) + Decimal(decision.cost or 0))
    decision.total_calls = last.total_calls + (decision.call is not None)
    decision.total_failed = last.total_failed + (decision.call == "failed")
    decision.total_unreadable = last.total_unreadable + (decision.call == "unreadable")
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


def model_usage(session: Session, agents: Collection[int], until_ms: int) -> dict[int, ModelUsage]:
    """Each agent's totals before `until_ms`, at two index look-ups an agent."""
    rows = session.connection().execute(_usage_query(), {"agents": list(agents), "until_ms": until_ms})
    found = {agent: ModelUsage(Decimal(cost), ModelCalls(*counts)) for agent, cost, *counts in rows}
    return dict.fromkeys(agents, ModelUsage()) | found


@cache
def _usage_query() -> sa.Executable:
    """Building it costs more than running it."""
    earlier = aliased(DecisionRow)
    latest = (
        select(earlier.id)
        .where(earlier.agent_id == AgentRow.id, col(earlier.at_ms) < sa.bindparam("until_ms"))
        .order_by(col(earlier.at_ms).desc(), col(earlier.id).desc())
        .limit(1)
        .scalar_subquery()
    )
    wanted = select(latest).select_from(AgentRow).where(col(AgentRow.id).in_(sa.bindparam("agents", expanding=True)))
    totals = (col(getattr(DecisionRow, name)) for name in ("agent_id", *RUNNING_TOTALS))
    return sa.select(*totals).where(col(DecisionRow.id).in_(wanted))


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
