"""Markets and their candles."""

from decimal import Decimal
from typing import Annotated

from msgspec import UNSET, Struct, UnsetType
from pydantic import Field

from app.contract.fields import Choice, OptionalWord, Whole
from app.contract.inputs import LARGEST_PAGE, Input, Paged
from app.contract.replies import Time
from app.contract.trading import Symbol, Venue
from app.engine.times import INTERVALS_MS

_INTERVALS = tuple(INTERVALS_MS)
# Bybit's own spellings, and the obvious others.
_INTERVAL_SYNONYMS = {
    **dict(zip(("1", "3", "5", "15", "30", "60", "120", "240", "720", "d"), _INTERVALS, strict=True)),
    "60m": "1h",
    "24h": "1d",
}
MOST_CANDLES = 500


class ListMarkets(Paged):
    limit: Annotated[
        int, Whole(1, LARGEST_PAGE, clamp=True), Field(description="How many to return. Left out, all of them.")
    ] = LARGEST_PAGE
    venue: Annotated[OptionalWord, Field(description="Only the markets of this venue.")] = None
    symbol: Annotated[OptionalWord, Field(description="Only this symbol, such as BTC.")] = None


class GetCandles(Input):
    symbol: Symbol
    interval: Annotated[
        str, Choice(*_INTERVALS, synonyms=_INTERVAL_SYNONYMS), Field(description=f"One of {', '.join(_INTERVALS)}.")
    ]
    venue: Venue = None
    limit: Annotated[
        int, Whole(1, MOST_CANDLES, clamp=True), Field(description=f"How many to return, at most {MOST_CANDLES}.")
    ] = 100


class MarketView(Struct, frozen=True):
    """A stale market refuses commands. `funding_rate` is the venue's estimate for the running interval.

    `closed_until` is set while its exchange is closed. `cycle_price` is what commands fill at in a contest.
    """

    venue: str
    symbol: str
    bid: Decimal | None
    ask: Decimal | None
    stale: bool
    age_ms: int | None
    tick: Decimal
    step: Decimal
    min_qty: Decimal
    min_notional: Decimal
    funding_rate: Decimal | None
    next_funding_at: Time | None
    closed_until: Time | UnsetType = UNSET
    cycle_price: Decimal | UnsetType = UNSET


class VenueView(Struct, frozen=True):
    """`closed` counts the markets whose exchange is closed, and all of them once a contest has ended.

    `owed` counts those whose bars from an outage have yet to come.
    """

    venue: str
    connected: bool
    trouble: str | None
    markets: int
    tradable: int
    closed: int = 0
    owed: int = 0


class MarketList(Struct, frozen=True):
    """Each venue's markets come busiest first. `prices` says whether they are live, simulated or recorded."""

    markets: list[MarketView]
    venues: list[VenueView]
    prices: str
    next: str | None


class CandleView(Struct, frozen=True):
    """`time` is when the candle opened, and `volume` is in coins."""

    time: Time
    open: Decimal
    high: Decimal
    low: Decimal
    close: Decimal
    volume: Decimal


class CandleList(Struct, frozen=True):
    venue: str
    symbol: str
    interval: str
    candles: list[CandleView]
    prices: str
    next: None = None
