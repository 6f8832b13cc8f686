"""Amends of waiting orders and of positions. Only the ledger ties an amend's text to what it changed."""

from collections.abc import Collection, Iterator

from sqlmodel import Session, col, or_, select
from sqlmodel.sql.expression import SelectOfScalar

from app.engine import events
from app.engine.orders import make_id
from app.store.ledger import read_entry
from app.store.tables.trading import LedgerRow

_SEQ, _TEXT = col(LedgerRow.seq), col(LedgerRow.text)

# A page looks this far back for an order's amends, and reads this many of them.
_ENTRIES_SEARCHED = 25_000
_AMENDS_READ = 1000


def latest_amends(session: Session, agent: int, limit: int) -> Iterator[tuple[int, str, str | None]]:
    """Each one's time, the id of the order or position that it changed, and its remark."""
    for entry in map(read_entry, session.exec(_newest(agent).where(_TEXT.contains('.amended"')).limit(limit))):
        if isinstance(event := entry.event, events.OrderAmended):
            yield entry.at_ms, event.order.id, event.remark
        elif isinstance(event, events.PositionAmended):
            yield entry.at_ms, event.position_id, event.remark


def order_amends(
    session: Session, agent: int, order_seqs: Collection[int], until_seq: int | None = None
) -> list[events.OrderAmended]:
    """Oldest first. With `until_seq`, only the latest before it, at a cost that a longer history does not raise."""
    if not order_seqs:
        return []
    # The stored text keeps only the numbers of an order's id.
    may_name = or_(*(_TEXT.contains(f"{agent}_{seq}", autoescape=True) for seq in order_seqs))
    query = _newest(agent).where(min(order_seqs) < _SEQ, _TEXT.contains('"order.amended"'), may_name)
    if until_seq is not None:
        query = query.where(_SEQ.between(until_seq - _ENTRIES_SEARCHED, until_seq)).limit(_AMENDS_READ)
    ids = {make_id("ord", agent, seq) for seq in order_seqs}
    found = (read_entry(text).event for text in reversed(session.exec(query).all()))
    return [event for event in found if isinstance(event, events.OrderAmended) and event.order.id in ids]


def position_events(session: Session, agent: int, opened_seq: int) -> list[events.Event]:
    """All that name the position, however long it lasted."""
    names_it = _TEXT.contains(f'"{make_id("pos", agent, opened_seq)}"', autoescape=True)
    return [read_entry(text).event for text in session.exec(_newest(agent).where(opened_seq <= _SEQ, names_it))]


def _newest(agent: int) -> SelectOfScalar[str]:
    return select(LedgerRow.text).where(LedgerRow.agent_id == agent).order_by(_SEQ.desc())
