"""Finished trades as the site shows them. No query here costs more for a longer history."""

from collections.abc import Sequence
from statistics import fmean

from msgspec import Struct
from sqlmodel import Session, col, select

from app.engine.events import OrderFilled
from app.engine.orders import Order, Trade, seq_of
from app.engine.times import DAY_MS, floor_ms
from app.store.db.bulk import select_rows
from app.store.idempotency import Remark, find_remarks
from app.store.ledger import read_entry
from app.store.queries.trading import decode_trade, orders_before
from app.store.tables.agents import AgentRow
from app.store.tables.trading import LedgerRow, TradeRow

_TRADES_SEARCHED = 2000
_ORDERS_SEARCHED = 200


class RecentTrade(Struct, frozen=True):
    slug: str
    name: str
    trade: Trade
    remarks: dict[str | None, Remark]


def recent_trades(session: Session, limit: int) -> list[RecentTrade]:
    """The league's most recently finished trades, except those of delisted agents."""
    for searched in (limit, _TRADES_SEARCHED):
        keys = (TradeRow.agent_id, TradeRow.finished_seq, TradeRow.closed_ms, TradeRow.body)
        latest = select(*keys).order_by(col(TradeRow.closed_ms).desc()).limit(searched).subquery()
        query = select(latest.c.agent_id, AgentRow.slug, AgentRow.name, latest.c.body)
        query = query.where(AgentRow.id == latest.c.agent_id, ~col(AgentRow.delisted))
        order = (latest.c.closed_ms.desc(), latest.c.agent_id, latest.c.finished_seq.desc())
        rows = session.exec(query.order_by(*order).limit(limit)).all()
        if len(rows) == limit:
            break
    trades = [(agent, slug, name, decode_trade(body)) for agent, slug, name, body in rows]
    wanted = {(agent, digest) for agent, _, _, each in trades for digest in (each.remark, each.exit_remark) if digest}
    remarks = find_remarks(session, wanted)
    return [
        RecentTrade(slug, name, trade, {digest: remark for (of, digest), remark in remarks.items() if of == agent})
        for agent, slug, name, trade in trades
    ]


def latest_rs(session: Session, agent: int, limit: int) -> list[float]:
    """The R of the agent's latest trades, oldest first."""
    query = select(TradeRow.pnl, TradeRow.risk).where(TradeRow.agent_id == agent)
    rows = session.exec(query.order_by(col(TradeRow.finished_seq).desc()).limit(limit)).all()
    return [float(pnl) / float(risk) for pnl, risk in reversed(rows)]


def fills_of(session: Session, agent: int, trade_ids: Sequence[str]) -> dict[str, list[Order]]:
    """The filled orders of some neighbouring trades, oldest first.

    A trade's first and last fill are always found. Those between are looked for only among nearby orders.
    """
    keys = [(agent, seq_of("pos", agent, trade_id)) for trade_id in trade_ids]
    spans = select_rows(session, TradeRow, ("agent_id", "seq"), keys, ("seq", "finished_seq"))
    ends = [(agent, seq) for opened, finished in spans for seq in (opened, finished - 1)]
    events = [
        read_entry(text).event for (text,) in select_rows(session, LedgerRow, ("agent_id", "seq"), ends, ("text",))
    ]
    first, last = min((opened for opened, _ in spans), default=0), max((finished for _, finished in spans), default=0)
    # Each order has a ledger entry of its own, so the trades' span holds no more orders than entries.
    nearby = orders_before(session, agent, last, min(last - first, _ORDERS_SEARCHED))
    orders = {seq: order for seq, order in nearby if order.fill is not None}
    orders |= {seq_of("ord", agent, each.order.id) or 0: each.order for each in events if isinstance(each, OrderFilled)}
    fills: dict[str, list[Order]] = {trade_id: [] for trade_id in trade_ids}
    for _, order in sorted(orders.items()):
        if order.position_id in fills:
            fills[order.position_id].append(order)
    return fills


def daily_average_r(session: Session, agent: int, limit: int) -> dict[int, float]:
    """The average R of each day, by its midnight, over the whole days among the agent's latest `limit` trades."""
    query = select(TradeRow.closed_ms, TradeRow.pnl, TradeRow.risk).where(TradeRow.agent_id == agent)
    rows = session.exec(query.order_by(col(TradeRow.finished_seq).desc()).limit(limit)).all()
    days: dict[int, list[float]] = {}
    for closed_ms, pnl, risk in rows:
        days.setdefault(floor_ms(closed_ms, DAY_MS), []).append(float(pnl) / float(risk))
    if len(rows) == limit:
        del days[min(days)]
    return {day_ms: fmean(rs) for day_ms, rs in days.items()}
