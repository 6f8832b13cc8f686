"""The ledger, and the tables that commit with it. Only the engine's writer inserts into these."""

from sqlalchemy import Index, text
from sqlmodel import Field, SQLModel

from app.store.tables import Int64
from app.store.tables.abbreviated import Abbreviated

_NAMES_ONE = text("decision_id IS NOT NULL")


class LedgerRow(SQLModel, table=True):
    """`text` reads back exactly as it was hashed."""

    __tablename__ = "ledger"
    agent_id: int = Field(primary_key=True, sa_type=Int64)
    seq: int = Field(primary_key=True, sa_type=Int64)
    hash: str
    text: str = Field(sa_type=Abbreviated)


class AccountRow(SQLModel, table=True):
    """An account's state as of its last ledger entry, so that start-up need not replay the ledger."""

    __tablename__ = "accounts"
    agent_id: int = Field(primary_key=True, sa_type=Int64, sa_column_kwargs={"autoincrement": False})
    seq: int = Field(sa_type=Int64)
    hash: str
    state: str
    day_ms: int = Field(sa_type=Int64)
    day_equity: str


class OrderRow(SQLModel, table=True):
    __tablename__ = "orders"
    __table_args__ = (Index("ix_orders_agent_status", "agent_id", "status", "seq"),)
    agent_id: int = Field(primary_key=True, sa_type=Int64)
    seq: int = Field(primary_key=True, sa_type=Int64)
    status: str
    body: str = Field(sa_type=Abbreviated)


class TradeRow(SQLModel, table=True):
    """A finished trade, late funding included. `seq` is that of the ledger entry that opened it."""

    __tablename__ = "trades"
    __table_args__ = (Index("ix_trades_agent_finished", "agent_id", "finished_seq"),)
    agent_id: int = Field(primary_key=True, sa_type=Int64)
    seq: int = Field(primary_key=True, sa_type=Int64)
    finished_seq: int = Field(sa_type=Int64)
    opened_ms: int = Field(sa_type=Int64)
    closed_ms: int = Field(sa_type=Int64, index=True)
    pnl: str
    risk: str
    body: str = Field(sa_type=Abbreviated)


class RemarkRow(SQLModel, table=True):
    """A command's free text. The ledger holds only its salted digest, so hiding it breaks no chain."""

    __tablename__ = "remarks"
    __table_args__ = (
        Index("ix_remarks_decision", "agent_id", "decision_id", sqlite_where=_NAMES_ONE, postgresql_where=_NAMES_ONE),
    )
    agent_id: int = Field(primary_key=True, sa_type=Int64)
    digest: str = Field(primary_key=True)
    salt: str
    why: str | None = None
    # Why the public does not see `why`: what the filter found, or "operator".
    withheld: str | None = None
    strategy: str | None = None
    client_order_id: str | None = None
    decision_id: str | None = None


class ReceiptRow(SQLModel, table=True):
    """The result of an accepted command, keyed by the digest of its `client_order_id`."""

    __tablename__ = "receipts"
    agent_id: int = Field(primary_key=True, sa_type=Int64)
    id_digest: str = Field(primary_key=True)
    body: str = Field(sa_type=Abbreviated)


class HoldingRow(SQLModel, table=True):
    """A past position size, kept for as long as a late funding rate could arrive for it."""

    __tablename__ = "holdings"
    market: str = Field(primary_key=True)
    to_ms: int = Field(primary_key=True, sa_type=Int64)
    position_id: str = Field(primary_key=True)
    agent_id: int = Field(sa_type=Int64)
    from_ms: int = Field(sa_type=Int64)
    qty: str


class FundingRow(SQLModel, table=True):
    """Records that an agent was charged for a settlement. The key prevents a second charge."""

    __tablename__ = "fundings"
    market: str = Field(primary_key=True)
    settled_ms: int = Field(primary_key=True, sa_type=Int64)
    agent_id: int = Field(primary_key=True, sa_type=Int64)
