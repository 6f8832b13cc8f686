"""Reading every agent, and all of one agent's trades, for the scoring and the leaderboard."""

from collections.abc import Collection

import sqlalchemy
from sqlmodel import Session, col, func, select

from app.engine.accounts import Account
from app.engine.orders import Trade
from app.store.db.bulk import select_rows
from app.store.db.raw_connection import Reader
from app.store.ledger import Head
from app.store.queries.agents import Agent
from app.store.queries.trading import decode_account, decode_trade
from app.store.tables.agents import AgentRow
from app.store.tables.trading import AccountRow, RemarkRow, TradeRow

_ALL_TRADES = sqlalchemy.select(col(TradeRow.seq), col(TradeRow.finished_seq), col(TradeRow.body)).where(
    col(TradeRow.agent_id) == sqlalchemy.bindparam("agent")
)


def agents_with_seq(session: Session) -> list[tuple[Agent, int]]:
    """Every agent that has an account, in order of id, with the last `seq` of its ledger."""
    columns = [getattr(AgentRow, name) for name in Agent.__struct_fields__]
    query = sqlalchemy.select(*columns, col(AccountRow.seq)).join(AccountRow, col(AccountRow.agent_id) == AgentRow.id)
    return [(Agent(*row[:-1]), row[-1]) for row in session.connection().execute(query.order_by(col(AgentRow.id)))]


def accounts_of(session: Session, agents: Collection[int]) -> dict[int, tuple[Account, Head]]:
    keys = [(agent,) for agent in agents]
    rows = select_rows(session, AccountRow, ("agent_id",), keys, ("agent_id", "state", "seq", "hash"))
    return {agent: (decode_account(state), Head(seq, digest)) for agent, state, seq, digest in rows}


def trade_counts(session: Session, agents: Collection[int]) -> dict[int, int]:
    """Each agent's number of finished trades. Agents with none are left out."""
    query = select(TradeRow.agent_id, func.count()).where(col(TradeRow.agent_id).in_(agents))
    return dict(session.exec(query.group_by(col(TradeRow.agent_id))).all())


def all_trades(session: Session, agent: int) -> list[tuple[int, int, Trade]]:
    """Each with the `seq` of its first and of its last ledger entry, in no order."""
    rows = session.connection().execute(_ALL_TRADES, {"agent": agent}).all()
    return [(seq, finished_seq, decode_trade(body)) for seq, finished_seq, body in rows]


def strategy_labels(session: Session, agent: int) -> dict[str | None, str | None]:
    """The labels that the agent's commands carried, by the digest of their remark."""
    query = select(RemarkRow.digest, RemarkRow.strategy).where(RemarkRow.agent_id == agent)
    return dict(session.exec(query.where(col(RemarkRow.strategy).is_not(None))).all())


def head_seqs(reader: Reader, agents: Collection[int]) -> dict[int, int]:
    rows = select_rows(reader, AccountRow, ("agent_id",), [(agent,) for agent in agents], ("agent_id", "seq"))
    return dict(rows)
