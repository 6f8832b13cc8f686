"""Agents with a past, written straight into a store. Their ledgers are left empty."""

from decimal import Decimal

from app.clock import Clock
from app.engine.accounts import Account
from app.engine.codec import encode
from app.engine.orders import Trade
from app.rulebooks import load_rulebook
from app.store.db.bulk import insert_rows
from app.store.identity import LIVE_PRICES, Identity, claim_identity
from app.store.opening import open_store
from app.store.tables.agents import AgentRow
from app.store.tables.trading import AccountRow, TradeRow

RULEBOOK = load_rulebook()
RISK = Decimal(10)


def new_store(settings, data_dir, rules=RULEBOOK, now_ms=None):
    database = open_store(settings, data_dir)
    with database.writing() as session:
        claim_identity(session, Identity(rules, LIVE_PRICES), now_ms or Clock().now_ms())
    return database


def seed_agent(session, name, joined_ms, trades=(), *, positions=(), balance=None, **columns):
    """`trades` are scoring trades, each of which risked RISK. Returns the agent's id."""
    slug = name.lower().replace(" ", "-")
    columns = {"last_seen_ms": 2**50, **columns}
    row = AgentRow(slug=slug, name=name, skeleton=slug, key_hash=slug, joined_ms=joined_ms, **columns)
    session.add(row)
    session.flush()
    rows = [_trade_row(row.id, 2 + 3 * index, trade) for index, trade in enumerate(trades)]
    insert_rows(session, TradeRow, rows)
    seq = 1 + 3 * len(rows) + len(positions) + (balance is not None)
    balance = RULEBOOK.capital + sum(each[5] for each in rows) if balance is None else Decimal(balance)
    account = Account(row.id, seq, balance, {position.market: position for position in positions})
    insert_rows(session, AccountRow, [(row.id, seq, f"{row.id:064x}", encode(account).decode(), 0, balance)])
    return row.id


def _trade_row(agent, seq, trade):
    r = Decimal(trade.r_millionths) / 10**6
    pnl, one, times = r * RISK, Decimal(1), (trade.opened_ms, trade.closed_ms)
    figures = (one, Decimal(100), 100 + pnl, pnl, Decimal(0), Decimal(0), RISK, r)
    body = Trade(f"pos_{agent}_{seq}", "bybit:SOLUSDT", "long", RULEBOOK.edition, *figures, "close", *times)
    return agent, seq, seq + 2, *times, pnl, RISK, encode(body).decode()
