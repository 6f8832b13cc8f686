"""An agent's trades, decisions and notes, oldest first, a page at a time."""

from sqlmodel import Session, col, select

from app.engine.orders import Trade
from app.store.queries.trading import decode_trade
from app.store.tables.journal import DecisionRow, NoteRow, TranscriptRow
from app.store.tables.trading import TradeRow


def trades_after(session: Session, agent: int, after: int, limit: int) -> list[tuple[int, Trade]]:
    """In the order of finishing, each with the key that continues after it."""
    query = select(TradeRow.finished_seq, TradeRow.body).where(
        TradeRow.agent_id == agent, TradeRow.finished_seq > after
    )
    rows = session.exec(query.order_by(col(TradeRow.finished_seq)).limit(limit))
    return [(seq, decode_trade(body)) for seq, body in rows]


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
