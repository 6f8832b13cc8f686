"""League-wide tables: named facts, the engine's epoch, markets, feed gaps and funding settlements."""

from sqlmodel import Field, SQLModel

from app.store.tables import Int64


class Fact(SQLModel, table=True):
    """A named value that belongs to the whole store, such as its rulebook."""

    __tablename__ = "facts"
    name: str = Field(primary_key=True)
    value: str


class Owner(SQLModel, table=True):
    """One row. An engine raises the epoch as it starts, and may commit only while the epoch is still its own."""

    __tablename__ = "owner"
    id: int = Field(primary_key=True, sa_column_kwargs={"autoincrement": False})
    epoch: int = Field(sa_type=Int64)


class MarketRow(SQLModel, table=True):
    __tablename__ = "markets"
    market: str = Field(primary_key=True)
    state: str
    # No funding is looked for at or before this time.
    funded_ms: int = Field(sa_type=Int64)


class OwedBarsRow(SQLModel, table=True):
    """A market's gaps whose bars are still to be fetched, with the accounts that they affect."""

    __tablename__ = "owed_bars"
    market: str = Field(primary_key=True)
    debts: str


class GapRow(SQLModel, table=True):
    """A time span for which the venue gave neither quotes nor bars."""

    __tablename__ = "gaps"
    market: str = Field(primary_key=True)
    from_ms: int = Field(primary_key=True, sa_type=Int64)
    to_ms: int = Field(sa_type=Int64)
    reason: str


class SettlementRow(SQLModel, table=True):
    """A funding settlement that has been charged to every account."""

    __tablename__ = "settlements"
    market: str = Field(primary_key=True)
    at_ms: int = Field(primary_key=True, sa_type=Int64)
    rate: str
    price: str
    price_basis: str
