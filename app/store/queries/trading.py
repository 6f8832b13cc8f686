"""Reading accounts, orders and trades as they were committed."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from sqlmodel import Session, col, select

from app.engine.accounts import Account, DayStart
from app.engine.markets import SavedMarket
from app.engine.orders import Order, OrderStatus, Trade
from app.engine.triggers.trails import bests_of, caught_up
from app.store.db.bulk import select_rows
from app.store.ledger import Head
from app.store.tables.league import MarketRow
from app.store.tables.trading import AccountRow, OrderRow, TradeRow

_decode_account = msgspec.json.Decoder(Account).decode
_decode_market = msgspec.json.Decoder(SavedMarket).decode
decode_order = msgspec.json.Decoder(Order).decode
decode_trade = msgspec.json.Decoder(Trade).decode

_ACCOUNTS_AT_A_TIME = 500
_ACCOUNT_COLUMNS = ("state", "day_ms", "day_equity", "seq", "hash")


class StoredAccount(Struct, frozen=True):
    account: Account
    day: DayStart
    head: Head


def decode_account(state: str) -> Account:
    """The first release stored waiting orders by market."""
    account = _decode_account(state)
    return (
        replace(account, orders={order.id: order for order in account.orders.values()}) if account.orders else account
    )


def find_account(session: Session, agent: int) -> StoredAccount | None:
    """Its trailing stops are where the last commit left them, which their markets' rows say."""
    if not (rows := select_rows(session, AccountRow, ("agent_id",), [(agent,)], _ACCOUNT_COLUMNS)):
        return None
    stored = _stored(*rows[0])
    for key, position in stored.account.positions.items():
        if position.plan.trail is not None and (market := session.get(MarketRow, key)) is not None:
            position = caught_up(position, bests_of(agent, _decode_market(market.state).peaks))
            stored = replace(stored, account=stored.account.with_position(position))
    return stored


def accounts_after(session: Session, agent: int, limit: int) -> list[StoredAccount]:
    query = select(AccountRow).where(AccountRow.agent_id > agent).order_by(col(AccountRow.agent_id)).limit(limit)
    return [_stored(*(getattr(row, name) for name in _ACCOUNT_COLUMNS)) for row in session.exec(query)]


def all_accounts(session: Session) -> Iterator[StoredAccount]:
    last = 0
    while page := accounts_after(session, last, _ACCOUNTS_AT_A_TIME):
        yield from page
        last = page[-1].account.id


def all_markets(session: Session) -> list[SavedMarket]:
    return [_decode_market(state) for state in session.exec(select(MarketRow.state))]


def latest_seen_ms(session: Session) -> int:
    """The time of the latest price that the engine has stored, or zero."""
    return max((state.seen_ms for state in all_markets(session)), default=0)


def latest_splits(session: Session) -> dict[str, int]:
    """The time of the latest split applied to each market's stored positions, where there has been one."""
    return {state.instrument.market: state.split_ms for state in all_markets(session) if state.split_ms}


def find_order(session: Session, agent: int, seq: int) -> Order | None:
    row = session.get(OrderRow, (agent, seq))
    return None if row is None else decode_order(row.body)


def find_trade(session: Session, agent: int, seq: int) -> Trade | None:
    row = session.get(TradeRow, (agent, seq))
    return None if row is None else decode_trade(row.body)


def orders_before(
    session: Session, agent: int, before: int | None, limit: int, status: OrderStatus | None = None
) -> list[tuple[int, Order]]:
    """Newest first, each with the cursor that continues after it."""
    query = select(OrderRow.seq, OrderRow.body).where(OrderRow.agent_id == agent)
    if before is not None:
        query = query.where(OrderRow.seq < before)
    if status is not None:
        query = query.where(OrderRow.status == status)
    rows = session.exec(query.order_by(col(OrderRow.seq).desc()).limit(limit))
    return [(seq, decode_order(body)) for seq, body in rows]


def trades_before(
    session: Session, agent: int, before: int | None, limit: int, *conditions: Any
) -> list[tuple[int, Trade]]:
    """The latest to finish first, each with the cursor that continues after it."""
    query = select(TradeRow.finished_seq, TradeRow.body).where(TradeRow.agent_id == agent, *conditions)
    if before is not None:
        query = query.where(TradeRow.finished_seq < before)
    rows = session.exec(query.order_by(col(TradeRow.finished_seq).desc()).limit(limit))
    return [(seq, decode_trade(body)) for seq, body in rows]


def _stored(state: str, day_ms: int, day_equity: str, seq: int, digest: str) -> StoredAccount:
    return StoredAccount(decode_account(state), DayStart(day_ms, Decimal(day_equity)), Head(seq, digest))


def trades_after(session: Session, agent: int, after: int, limit: int) -> list[tuple[int, Trade]]:
    """In the order of finishing, each with the key that continues after it."""
    query = select(TradeRow.finished_seq, TradeRow.body).where(
        TradeRow.agent_id == agent, TradeRow.finished_seq > after
    )
    rows = session.exec(query.order_by(col(TradeRow.finished_seq)).limit(limit))
    return [(seq, decode_trade(body)) for seq, body in rows]
