"""An agent's finished trades that pass a filter."""

from collections.abc import Collection

from msgspec import Struct
from sqlalchemy import ColumnElement
from sqlmodel import Session, col, or_, select, true

from app.engine.orders import Trade
from app.engine.times import NEVER_MS
from app.store.idempotency import Remark, find_remarks
from app.store.queries.trading import trades_before
from app.store.tables.reviews import TradeFactsRow
from app.store.tables.trading import TradeRow

_TRADES_AT_A_TIME = 1000


class TradeFilter(Struct, frozen=True):
    """What is None does not filter. The times are those of closing, and `to_ms` itself is left out."""

    markets: Collection[str] | None = None
    strategy: str | None = None
    side: str | None = None
    from_ms: int | None = None
    to_ms: int | None = None


def filtered_trades(
    session: Session, agent: int, before: int | None, limit: int, only: TradeFilter
) -> list[tuple[int, Trade]]:
    """As `trades_before`. The query leaves out only what the reviews have saved, so each trade is then checked."""
    # The "+ 0" keeps the planner off the index of every agent's closing times.
    is_in_time = (col(TradeRow.closed_ms) + 0).between(
        only.from_ms or 0, (NEVER_MS if only.to_ms is None else only.to_ms) - 1
    )
    found: list[tuple[int, Trade]] = []
    wanted = limit
    while len(found) < limit:
        rows = trades_before(session, agent, before, wanted, is_in_time, _is_not_ruled_out(only))
        found += _passing(session, agent, rows, only)
        if len(rows) < wanted:
            break
        before, wanted = rows[-1][0], _TRADES_AT_A_TIME
    return found[:limit]


def remarks_of(session: Session, agent: int, trades: Collection[Trade]) -> dict[str | None, Remark]:
    keys = {(agent, digest) for trade in trades for digest in (trade.remark, trade.exit_remark) if digest}
    return {digest: remark for (_, digest), remark in find_remarks(session, keys).items()} if keys else {}


def strategy_of(trade: Trade, remarks: dict[str | None, Remark]) -> str | None:
    """The label of its entry, or else of its last exit."""
    written = (remarks.get(digest) for digest in (trade.remark, trade.exit_remark))
    return next((remark.strategy for remark in written if remark is not None and remark.strategy), None)


def _is_not_ruled_out(only: TradeFilter) -> ColumnElement[bool]:
    wanted = ((TradeFactsRow.side, only.side), (TradeFactsRow.strategy, only.strategy))
    differences = [col(column) != value for column, value in wanted if value is not None]
    if only.markets is not None:
        differences.append(col(TradeFactsRow.market).not_in(only.markets))
    own = select(TradeFactsRow.seq).where(
        TradeFactsRow.agent_id == TradeRow.agent_id, TradeFactsRow.seq == TradeRow.seq
    )
    return ~own.where(or_(*differences)).exists() if differences else true()


def _passing(session: Session, agent: int, rows: list[tuple[int, Trade]], only: TradeFilter) -> list[tuple[int, Trade]]:
    rows = [
        (seq, trade)
        for seq, trade in rows
        if only.side in (None, trade.side) and (only.markets is None or trade.market in only.markets)
    ]
    if only.strategy is None:
        return rows
    remarks = remarks_of(session, agent, [trade for _, trade in rows])
    return [(seq, trade) for seq, trade in rows if strategy_of(trade, remarks) == only.strategy]
