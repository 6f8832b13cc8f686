"""The snapshot: what every agent is told of the markets in one cycle. docs/signals.md defines each figure."""

from decimal import Decimal
from typing import Annotated, ClassVar

from msgspec import Struct
from pydantic import Field

from app.contract.fields import Choice, OptionalWord, Reader, Text, Whole
from app.contract.inputs import Input
from app.contract.replies import Time
from app.signals.cross import PairSignals
from app.signals.periods import Periods
from app.signals.single import Activity, Conviction, Signals, Volatility
from app.signals.state import State

MINUTE_BARS = 500
HOURLY_BARS = 100
MOST_SYMBOLS = 10
# Those of which a snapshot's own bars make enough for every signal.
SIGNAL_INTERVALS = ("1m", "3m", "5m", "1h", "2h", "4h")


class _SymbolList(Reader):
    def __init__(self) -> None:
        super().__init__(type="string")

    def read(self, value: object) -> tuple[str, ...]:
        text = ",".join(Text(400).read(each) for each in (value if isinstance(value, list) else [value]))
        symbols = tuple(dict.fromkeys(word for part in text.split(",") if (word := part.strip(" []\"'"))))
        if len(symbols) > MOST_SYMBOLS:
            raise ValueError(f"names {len(symbols)} markets, and may name {MOST_SYMBOLS}")
        return symbols


class GetSnapshot(Input):
    aliases: ClassVar = {"symbol": "symbols", "snapshot_id": "id"}

    symbols: Annotated[
        tuple[str, ...],
        _SymbolList(),
        Field(
            description=f"For detail: up to {MOST_SYMBOLS} symbols with commas between, each SYMBOL or VENUE:SYMBOL."
        ),
    ] = ()
    venue: Annotated[OptionalWord, Field(description="Only this venue; also the venue of symbols that name none.")] = (
        None
    )
    interval: Annotated[
        str,
        Choice(*SIGNAL_INTERVALS, synonyms={"60m": "1h"}),
        Field(description=f"The bars that the signals use: one of {', '.join(SIGNAL_INTERVALS)}. By default 1h."),
    ] = "1h"
    minute_bars: Annotated[
        int | None,
        Whole(0, MINUTE_BARS, clamp=True),
        Field(description=f"One-minute bars for each symbol, at most {MINUTE_BARS}. Over MCP the default is a few."),
    ] = None
    hourly_bars: Annotated[
        int | None,
        Whole(0, HOURLY_BARS, clamp=True),
        Field(description=f"Hourly bars for each symbol, at most {HOURLY_BARS}. Over MCP the default is a few."),
    ] = None
    form: Annotated[
        str | None,
        Choice("brief", "full"),
        Field(
            description="brief: each market's main figures, the default over MCP without symbols. full: every signal."
        ),
    ] = None
    id: Annotated[OptionalWord, Field(description="An earlier snapshot's id. By default, this cycle's.")] = None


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

    state: State | None = None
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
    conviction: Conviction | None
    volatility: Volatility | None
    volume: Activity | None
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
