"""The snapshot: what every agent is told of the markets in one cycle."""

from decimal import Decimal

from msgspec import Struct

from skill_league.types.common import Time
from skill_league.types.signals import Activity, Conviction, PairSignals, Periods, Signals, State, Volatility


class SnapshotBar(Struct, frozen=True):
    """A closed bar. `time` is its open."""

    time: str
    open: Decimal
    high: Decimal
    low: Decimal
    close: Decimal
    volume: Decimal


class Scorecard(Struct, frozen=True, omit_defaults=True):
    """`price` is the latest close, at `price_at`. The signals are as of `signals_at`, the end of their last bar.

    Only a contest that fills at the cycle's price has `tradable`. Where it is true, `price` is that price.
    """

    venue: str
    symbol: str
    price: Decimal | None
    price_at: str | None
    signals_at: str | None
    signals: Signals
    tradable: bool | None = None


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

    state: State | str | None = None
    atr_ratio: float | None = None
    as_of: str | None = None
    spy_close: Decimal | None = None
    spy_close_at: str | None = None
    reason: str | None = None


class Incomplete(Struct, frozen=True):
    """Markets whose latest bars could not be had, written as venue:symbol, and why."""

    reason: str
    markets: tuple[str, ...]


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
    incomplete: tuple[Incomplete, ...] = ()


class ScorecardView(Struct, frozen=True, omit_defaults=True):
    """`price` is the latest close. `ensemble` is from -1 to 1. The brief form leaves out the last three fields.

    In a contest that fills at the cycle's price, `tradable` says whether `price` is that price.
    """

    venue: str
    symbol: str
    price: Decimal | None
    change_pct: float | None
    rsi: float | None
    ensemble: float | None
    conviction: Conviction | str | None
    volatility: Volatility | str | None
    volume: Activity | str | None
    tradable: bool | None = None
    price_at: Time | None = None
    signals_at: Time | None = None
    signals: Signals | None = None


class SnapshotView(Struct, frozen=True, kw_only=True):
    """A part of the snapshot `id`, made from bars that had closed by `at`. The next one is due at `next_at`."""

    id: str
    at: Time
    next_at: Time
    prices: str
    interval: str
    periods: Periods
    market_state: MarketState
    cross_market: CrossMarket
    scorecards: tuple[ScorecardView, ...]
    details: tuple[Detail, ...]
    incomplete: tuple[Incomplete, ...]
