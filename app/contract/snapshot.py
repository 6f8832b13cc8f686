"""The snapshot: what every agent is told of the markets in one cycle. docs/signals.md defines each figure."""

from decimal import Decimal

from msgspec import Struct

from app.signals.cross import PairSignals
from app.signals.periods import Periods
from app.signals.single import Signals
from app.signals.state import State


class SnapshotBar(Struct, frozen=True):
    """A closed bar. `time` is its open."""

    time: str
    open: Decimal
    high: Decimal
    low: Decimal
    close: Decimal
    volume: Decimal


class Scorecard(Struct, frozen=True):
    """`price` is the latest close, at `price_at`. The signals are as of `signals_at`, the end of their last bar."""

    venue: str
    symbol: str
    price: Decimal | None
    price_at: str | None
    signals_at: str | None
    signals: Signals


class Detail(Struct, frozen=True):
    """A market's latest bars, oldest first."""

    venue: str
    symbol: str
    minute_bars: tuple[SnapshotBar, ...]
    hourly_bars: tuple[SnapshotBar, ...]


class Strength(Struct, frozen=True):
    rank: int
    venue: str
    symbol: str
    change_pct: float | None


class CrossMarket(Struct, frozen=True):
    """`btc_eth` is measured on `venue`, which is null where no venue has both."""

    venue: str | None
    btc_eth: PairSignals
    relative_strength: tuple[Strength, ...]


class MarketState(Struct, frozen=True, kw_only=True):
    """From SPY's hourly bars up to `as_of`. `reason` says why `state` or `spy_close` is null."""

    state: State | None = None
    atr_ratio: float | None = None
    as_of: str | None = None
    spy_close: Decimal | None = None
    spy_close_at: str | None = None
    reason: str | None = None


class Snapshot(Struct, frozen=True, kw_only=True):
    """`id` is a digest of all the rest, details included. `prices` says what the prices are, simulated or real."""

    id: str
    at: str
    prices: str
    interval: str
    periods: Periods
    market_state: MarketState
    cross_market: CrossMarket
    scorecards: tuple[Scorecard, ...]
    details: tuple[Detail, ...]
