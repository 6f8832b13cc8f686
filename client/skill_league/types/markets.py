"""Markets and their candles."""

from decimal import Decimal

from msgspec import UNSET, Struct, UnsetType

from skill_league.types.common import Time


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
    """If more candles follow those from a `start`, pass `next_start` as `start`."""

    venue: str
    symbol: str
    interval: str
    candles: list[CandleView]
    prices: str
    next: None = None
    next_start: Time | UnsetType = UNSET


class HistorySpan(Struct, frozen=True):
    """Consecutive days on which a market has one-minute bars, from `start` up to `end`."""

    venue: str
    symbol: str
    start: Time
    end: Time
    bars: int
    missing_minutes: int
    prices: str


class HistoryList(Struct, frozen=True):
    spans: list[HistorySpan]
    next: None = None
