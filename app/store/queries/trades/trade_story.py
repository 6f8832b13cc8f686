"""One trade's ledger entries, and the decisions behind commands. No query here costs more for a longer history."""

from collections.abc import Collection

from msgspec import Struct
from sqlalchemy import String, cast, literal
from sqlmodel import Session, col, exists, func, select

from app.engine.events import LedgerEntry
from app.engine.orders import Order, Trade
from app.store.ledger import read_entry
from app.store.queries.trading import decode_order, decode_trade, orders_before
from app.store.tables.journal import DecisionRow, TranscriptRow
from app.store.tables.trading import LedgerRow, OrderRow, RemarkRow, TradeRow

# A trade's entries are looked for this far after its opening and before its end, and this many are kept from each.
_ENTRIES_SEARCHED = 25_000
_ENTRIES_KEPT = 100
_DECISIONS_SEARCHED = 20_000
_ORDERS_SEARCHED = 200


class TradeEntries(Struct, frozen=True):
    """Oldest first, without funding. `finished` is None for an open position."""

    entries: list[LedgerEntry]
    finished: Trade | None
    is_whole: bool


class LoggedDecision(Struct, frozen=True):
    row: DecisionRow
    transcript: TranscriptRow | None
    traded: bool


def trade_entries(session: Session, agent: int, position_id: str, opened_seq: int, head_seq: int) -> TradeEntries:
    """The trade as it stood at `head_seq`."""
    row = session.get(TradeRow, (agent, opened_seq))
    if row is not None and row.finished_seq > head_seq:
        row = None
    last_seq, seq = head_seq if row is None else row.finished_seq, col(LedgerRow.seq)
    query = select(LedgerRow.text).where(
        LedgerRow.agent_id == agent,
        seq.between(opened_seq, last_seq),
        col(LedgerRow.text).contains(f'"{position_id}"', autoescape=True),
        ~col(LedgerRow.text).contains('"type":"funding.booked"'),
    )
    first = session.exec(query.where(seq < opened_seq + _ENTRIES_SEARCHED).order_by(seq).limit(_ENTRIES_KEPT)).all()
    texts, is_whole = set(first), len(first) < _ENTRIES_KEPT and last_seq - opened_seq < _ENTRIES_SEARCHED
    if not is_whole:
        last = query.where(seq > last_seq - _ENTRIES_SEARCHED).order_by(seq.desc()).limit(_ENTRIES_KEPT)
        later = session.exec(last).all()
        is_whole = not texts.isdisjoint(later)
        texts.update(later)
    entries = sorted(map(read_entry, texts), key=lambda entry: entry.seq)
    return TradeEntries(entries, None if row is None else decode_trade(row.body), is_whole)


# A command names its decision by the id that the API gave, which is this text.
_IS_NAMED = exists().where(
    col(RemarkRow.agent_id) == DecisionRow.agent_id,
    col(RemarkRow.decision_id) == literal("dec_") + cast(DecisionRow.id, String),
)
_LOGGED = select(DecisionRow, TranscriptRow, _IS_NAMED).outerjoin(
    TranscriptRow, col(TranscriptRow.decision_id) == DecisionRow.id
)


def decisions_by_id(session: Session, agent: int, ids: Collection[int]) -> list[LoggedDecision]:
    query = _LOGGED.where(DecisionRow.agent_id == agent, col(DecisionRow.id).in_(ids)).order_by(col(DecisionRow.id))
    return [LoggedDecision(*row) for row in session.exec(query)]


def decision_page(
    session: Session, agent: int, before: int | None, limit: int, *, traded: bool
) -> tuple[list[LoggedDecision], int | None]:
    """Newest first, with the `before` of the next page. With `traded`, a page can be short and still have a next."""
    ids = select(DecisionRow.id).where(DecisionRow.agent_id == agent).order_by(col(DecisionRow.id).desc())
    if before is not None:
        ids = ids.where(col(DecisionRow.id) < before)
    unsearched = None
    if traded:
        unsearched = session.exec(ids.offset(_DECISIONS_SEARCHED).limit(1)).first()
        ids = ids.where(col(DecisionRow.id) > (unsearched or 0), _IS_NAMED)
    found = [each for each in session.exec(ids.limit(limit + 1)) if each is not None]
    next_before = found[limit - 1] if len(found) > limit else unsearched and unsearched + 1
    return decisions_by_id(session, agent, found[:limit])[::-1], next_before


def orders_of_decision(session: Session, decision: DecisionRow) -> list[Order]:
    """Oldest first. They are looked for among the orders that were placed next after the decision."""
    agent, seq = decision.agent_id, col(OrderRow.seq)
    named = select(RemarkRow.digest).where(RemarkRow.agent_id == agent, RemarkRow.decision_id == f"dec_{decision.id}")
    digests = set(session.exec(named))
    # Orders have no index by time, but their `seq` rises with it.
    low, high = 0, session.exec(select(func.max(seq)).where(OrderRow.agent_id == agent)).one() or 0
    while digests and low < high:
        middle = (low + high + 1) // 2
        earlier = orders_before(session, agent, middle + 1, 1)
        low, high = (low, middle - 1) if earlier and earlier[0][1].placed_ms >= decision.at_ms else (middle, high)
    after = select(OrderRow.body).where(OrderRow.agent_id == agent, seq > low).order_by(seq).limit(_ORDERS_SEARCHED)
    return [order for order in map(decode_order, session.exec(after)) if order.remark in digests] if digests else []
