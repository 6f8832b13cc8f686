"""The league's own price history."""

from sqlmodel import Field, SQLModel

from app.store.tables import Int64


class PriceDayRow(SQLModel, table=True):
    """One market's one-minute bars and funding on one UTC day. `body` is in the form of `app.market.packed_days`."""

    __tablename__ = "price_days"
    market: str = Field(primary_key=True)
    day_ms: int = Field(primary_key=True, sa_type=Int64)
    # The starts of its first and last bars.
    first_ms: int = Field(sa_type=Int64)
    last_ms: int = Field(sa_type=Int64)
    bars: int
    # An imported day is never deleted, and the venue's bars never replace its own.
    imported: bool
    label: str
    instrument: str
    body: bytes


class PriceFetchRow(SQLModel, table=True):
    """The span of a market that its venue has been asked for. A bar that is missing within it is a gap."""

    __tablename__ = "price_fetches"
    market: str = Field(primary_key=True)
    from_ms: int = Field(sa_type=Int64)
    until_ms: int = Field(sa_type=Int64)
    # Funding rates have been asked for only up to this time.
    rates_ms: int = Field(sa_type=Int64)
