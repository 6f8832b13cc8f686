"""Builds a snapshot from bars. It is pure: the same closed bars always give the same bytes."""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from app.contract.snapshot import CrossMarket, Detail, MarketState, Scorecard, Snapshot, SnapshotBar, Strength
from app.engine.money import plain
from app.engine.prices import Bar, split_market
from app.engine.times import DAY_MS, rfc3339
from app.market.new_york import EARLY_CLOSE_HOUR, hour_on_day_ms
from app.market.source import INTERVALS_MS
from app.signals.columns import Columns
from app.signals.cross import PairSeries, PairSignals, strongest_first
from app.signals.periods import STANDARD, Periods
from app.signals.rolling import known
from app.signals.single import SignalSeries
from app.signals.state import TREND_BARS, StateSeries

# Averages remember their start, so signals read a fixed number of bars, however many the caller holds.
SIGNAL_BARS = 500
MINUTE_BARS = 500
HOURLY_BARS = 100

# Longer than a weekend with a holiday at each end.
_SPY_STALE_MS = 5 * DAY_MS
_PAIR_SYMBOL = re.compile(r"(BTC|ETH)(/?USD[TC]?)?")
_Figures = TypeVar("_Figures", bound=Struct)


def build_snapshot(
    at_ms: int,
    markets: Mapping[str, Mapping[str, Sequence[Bar]]],
    *,
    prices: str,
    spy: Sequence[Bar] = (),
    no_spy_reason: str = "There is no source of SPY prices.",
    interval: str = "1h",
    periods: Periods = STANDARD,
) -> Snapshot:
    """`markets` holds each market's bars by interval: `1m`, `1h`, and `interval` if it is another.

    Bars that had not closed by `at_ms` are ignored. `spy` holds finished hourly bars.
    """
    if interval not in INTERVALS_MS:
        raise ValueError(f"There are no {interval!r} bars. Choose one of {', '.join(INTERVALS_MS)}.")
    columns, scorecards, details = {}, {}, []
    for market in sorted(markets):
        closed = {name: _closed(markets[market].get(name, ()), name, at_ms) for name in {"1m", "1h", interval}}
        bars = closed[interval][-SIGNAL_BARS:]
        columns[market] = Columns.of(bars)
        latest = max(closed["1m"][-1:] + bars[-1:], key=lambda bar: bar.last_ms, default=None)
        venue, symbol = split_market(market)
        scorecards[market] = Scorecard(
            venue,
            symbol,
            price=_exact(latest.close) if latest else None,
            price_at=_end(latest) if latest else None,
            signals_at=_end(bars[-1]) if bars else None,
            signals=_rounded(SignalSeries(columns[market], periods).at(-1)),
        )
        details.append(Detail(venue, symbol, _shown(closed["1m"][-MINUTE_BARS:]), _shown(closed["1h"][-HOURLY_BARS:])))
    content = Snapshot(
        id="",
        at=rfc3339(at_ms),
        prices=prices,
        interval=interval,
        periods=periods,
        market_state=_rounded(_market_state(_ended(spy, at_ms)[-SIGNAL_BARS:], at_ms, no_spy_reason)),
        cross_market=_cross_market(columns, scorecards, periods),
        scorecards=tuple(scorecards.values()),
        details=tuple(details),
    )
    return replace(content, id=hashlib.sha256(msgspec.json.encode(content)).hexdigest()[:24])


def _ended(bars: Iterable[Bar], at_ms: int) -> list[Bar]:
    by_start = {bar.start_ms: bar for bar in bars if bar.last_ms < at_ms}
    return [by_start[start_ms] for start_ms in sorted(by_start)]


def _closed(bars: Iterable[Bar], interval: str, at_ms: int) -> list[Bar]:
    """A bar that was read while unfinished stays unfinished, however long ago that was."""
    return _ended((bar for bar in bars if bar.last_ms + 1 - bar.start_ms == INTERVALS_MS[interval]), at_ms)


def _cross_market(columns: Mapping[str, Columns], scorecards: Mapping[str, Scorecard], periods: Periods) -> CrossMarket:
    changes = {market: card.signals.change_pct for market, card in scorecards.items()}
    ranking = tuple(
        Strength(rank, *split_market(market), changes[market])
        for rank, market in enumerate(strongest_first(changes), 1)
    )
    coins: dict[str, dict[str, Columns]] = {}
    for market, card in scorecards.items():
        if (match := _PAIR_SYMBOL.fullmatch(card.symbol)) and len(columns[market]):
            coins.setdefault(card.venue, {}).setdefault(match[1], columns[market])
    pairs = {venue: PairSeries(both["BTC"], both["ETH"], periods) for venue, both in coins.items() if len(both) == 2}
    venue = max(pairs, key=lambda venue: pairs[venue].start_ms[-1:].tolist(), default=None)
    return CrossMarket(venue, _rounded(pairs[venue].at(-1)) if venue else PairSignals(), ranking)


def _market_state(spy: Sequence[Bar], at_ms: int, no_spy_reason: str) -> MarketState:
    if not spy:
        return MarketState(reason=no_spy_reason)
    if at_ms - spy[-1].last_ms > _SPY_STALE_MS:
        return MarketState(reason=f"SPY's latest bar is too old: it ended at {_end(spy[-1])}.")
    series = StateSeries(Columns.of(spy))
    state, closing = series.at(-1), _closing_bar(spy, at_ms)
    reason = None
    if len(spy) < TREND_BARS:
        reason = f"The market state needs {TREND_BARS} hourly bars of SPY, and there are {len(spy)}."
    elif state is None:
        reason = "SPY's bars show no movement."
    return MarketState(
        state=state,
        atr_ratio=known(series.atr_ratio[-1]),
        as_of=_end(spy[-1]),
        spy_close=_exact(closing.close) if closing else None,
        spy_close_at=_end(closing) if closing else None,
        reason=reason,
    )


def _closing_bar(spy: Sequence[Bar], at_ms: int) -> Bar | None:
    """The latest bar that ended a trading day. An early close is known to be one only at the usual closing time."""
    seen_day_ms = None
    for bar in reversed(spy):
        close_ms = hour_on_day_ms(bar.start_ms)
        ends_day = bar.last_ms + 1 in (close_ms, hour_on_day_ms(bar.start_ms, EARLY_CLOSE_HOUR))
        if close_ms != seen_day_ms and ends_day and close_ms <= at_ms:
            return bar
        seen_day_ms = close_ms
    return None


def _end(bar: Bar) -> str:
    return rfc3339(bar.last_ms + 1)


def _exact(value: Decimal) -> Decimal:
    """One spelling for each value, whichever the source used."""
    return Decimal(plain(value))


def _shown(bars: Iterable[Bar]) -> tuple[SnapshotBar, ...]:
    return tuple(
        SnapshotBar(rfc3339(bar.start_ms), *map(_exact, (bar.open, bar.high, bar.low, bar.close, bar.volume)))
        for bar in bars
    )


def _rounded(figures: _Figures) -> _Figures:
    """Eight digits keep prompts short, and hide the last bits, in which machines differ. Adding 0.0 mends -0.0."""
    changes: dict[str, object] = {}
    for name, value in asdict(figures).items():
        if isinstance(value, float):
            changes[name] = float(f"{value:.8g}") + 0.0
        elif isinstance(value, Struct):
            changes[name] = _rounded(value)
    return replace(figures, **changes)
