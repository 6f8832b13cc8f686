"""What reviews are made from. All of it follows from the ledger, the decisions and the price history."""

from sqlmodel import Field, SQLModel

from app.store.tables import Int64


class ReviewRow(SQLModel, table=True):
    """An agent's totals and open trades as of the ledger entry `seq`."""

    __tablename__ = "reviews"
    agent_id: int = Field(primary_key=True, sa_type=Int64, sa_column_kwargs={"autoincrement": False})
    # Raised by each write, so that of two processes which began from the same row only one saves.
    version: int = Field(sa_type=Int64)
    seq: int = Field(sa_type=Int64)
    open_trades: str
    # Null when they must be counted again from the trades' facts.
    totals: str | None = None


class TradeFactsRow(SQLModel, table=True):
    """A trade that the totals hold. `seq` is that of the ledger entry that opened it."""

    __tablename__ = "trade_facts"
    agent_id: int = Field(primary_key=True, sa_type=Int64)
    seq: int = Field(primary_key=True, sa_type=Int64)
    market: str
    side: str
    # Empty for no label, and null once the operator has hidden or shown one of the agent's labels.
    strategy: str | None = None
    # For the scoring, and only where adds or partial exits keep it from following from the trade's summary.
    exposure: float | None = None
    # When to look for its minute bars next, and how often that has been in vain.
    due_ms: int | None = Field(default=None, sa_type=Int64, index=True)
    tries: int = 0
    body: str
