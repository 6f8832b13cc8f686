"""Builds a snapshot from bars. It is pure: the same closed bars always give the same bytes."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import asdict, replace

from app.contract.snapshot import (
    HOURLY_BARS,
    MINUTE_BARS,
    CrossMarket,
    Detail,
    Incomplete,
    MarketState,
    Scorecard,
    Snapshot,
    SnapshotBar,
    Strength,
)
from app.engine.codec import encode
from app.engine.money import plain
from app.engine.prices import Bar, split_market
from app.engine.times import DAY_MS, INTERVALS_MS, rfc3339
from app.market.coins import coin_of
from app.market.packed_bars import pack_bars, unpack_bars
from app.signals.columns import Columns
from app.signals.cross import PairSeries, PairSignals, strongest_first
from app.signals.periods import STANDARD, Periods
from app.signals.rolling import known
from app.signals.single import SignalSeries
from app.signals.state import TREND_BARS, StateSeries
from app.venues.common.trading_hours import EARLY_CLOSE_HOUR, hour_on_day_ms
from app.venues.registry import spec_of

# Exponential averages depend on where they start, so signals always read the same number of bars.
SIGNAL_BARS = 500

_NO_SPY = "There is no source of SPY prices."
# Longer than a weekend with a holiday at each end.
_SPY_STALE_MS = 5 * DAY_MS
_Figures = TypeVar("_Figures", bound=Struct)


class SnapshotBuilder:
    """Takes one market at a time, so that other work can run in between. Ignores bars not closed by `at_ms`."""

    def __init__(self, at_ms: int, interval: str = "1h", periods: Periods = STANDARD) -> None:
        if interval not in INTERVALS_MS:
            raise ValueError(f"There are no {interval!r} bars. Choose one of {', '.join(INTERVALS_MS)}.")
        self._at_ms, self._interval, self._periods = at_ms, interval, periods
        self._columns: dict[str, Columns] = {}
        self._scorecards: dict[str, Scorecard] = {}
        self._digests: dict[str, str] = {}
        self._gaps: dict[str, list[str]] = {}

    def add(self, market: str, bars: Mapping[str, Sequence[Bar]], trouble: str | None = None) -> bytes:
        """`bars` is by interval: `1m`, `1h`, and the signals' if it is another. Returns them packed, for keeping.

        `trouble` says why the latest bars could not be had.
        """
        closed = {name: _closed(bars.get(name, ()), name, self._at_ms) for name in {"1m", "1h", self._interval}}
        signal_bars = closed[self._interval][-SIGNAL_BARS:]
        packed = pack_bars({"1m": closed["1m"][-MINUTE_BARS:], "1h": closed["1h"][-SIGNAL_BARS:]})
        digest = hashlib.sha256(packed).hexdigest()
        self.add_columns(market, Columns.of(signal_bars), signal_bars[-1:], closed["1m"][-1:], digest)
        if trouble is not None:
            self._gaps.setdefault(trouble, []).append(market)
        return packed

    def add_columns(
        self, market: str, signal_bars: Columns, last: Sequence[Bar], last_minute: Sequence[Bar], digest: str
    ) -> None:
        """`add` for closed bars that are arrays already. `last` has the last of them, and `digest` stands for all."""
        latest = max([*last_minute, *last], key=lambda bar: bar.last_ms, default=None)
        self._columns[market], self._digests[market] = signal_bars, digest
        self._scorecards[market] = Scorecard(
            *split_market(market),
            price=_exact(latest.close) if latest else None,
            price_at=_end(latest) if latest else None,
            signals_at=_end(last[0]) if last else None,
            signals=_rounded(SignalSeries(signal_bars, self._periods).at(-1)),
        )

    def show_cycle_prices(self, prices: Mapping[str, Decimal], fixed_ms: int) -> None:
        """Puts the prices that commands fill at in place of the closes, and marks every other market untradable."""
        for market, card in self._scorecards.items():
            if market in prices:
                card = replace(card, price=_exact(prices[market]), price_at=rfc3339(fixed_ms))
            self._scorecards[market] = replace(card, tradable=market in prices)

    def finish(self, prices: str, spy: Sequence[Bar] = (), no_spy_reason: str = _NO_SPY) -> Snapshot:
        """The snapshot without its per-market bars, which its id still covers. `spy` holds finished hourly bars."""
        scorecards = dict(sorted(self._scorecards.items()))
        content = Snapshot(
            id="",
            at=rfc3339(self._at_ms),
            prices=prices,
            interval=self._interval,
            periods=self._periods,
            market_state=_rounded(_market_state(_ended(spy, self._at_ms)[-SIGNAL_BARS:], self._at_ms, no_spy_reason)),
            cross_market=_cross_market(self._columns, scorecards, self._periods),
            scorecards=tuple(scorecards.values()),
            details=(),
            incomplete=tuple(Incomplete(why, tuple(sorted(markets))) for why, markets in sorted(self._gaps.items())),
        )
        return replace(content, id=hashlib.sha256(encode((content, sorted(self._digests.items())))).hexdigest()[:24])


def detail_of(market: str, packed: bytes) -> Detail:
    bars = unpack_bars(market, packed)
    return detail_from(market, bars["1m"], bars["1h"])


def detail_from(market: str, minutes: Sequence[Bar], hours: Sequence[Bar]) -> Detail:
    return Detail(*split_market(market), _shown(minutes[-MINUTE_BARS:]), _shown(hours[-HOURLY_BARS:]))


def _ended(bars: Iterable[Bar], at_ms: int) -> list[Bar]:
    by_start = {bar.start_ms: bar for bar in bars if bar.last_ms < at_ms}
    return [by_start[start_ms] for start_ms in sorted(by_start)]


def _closed(bars: Iterable[Bar], interval: str, at_ms: int) -> list[Bar]:
    """A bar that was read while unfinished stays unfinished, however long ago that was."""
    span_ms = INTERVALS_MS[interval]
    return _ended((bar for bar in bars if bar.last_ms + 1 - bar.start_ms == span_ms or _ends_session(bar)), at_ms)


def _ends_session(bar: Bar) -> bool:
    """Such a bar is finished, though it may be short."""
    hours = spec_of(split_market(bar.market)[0]).hours
    return hours is not None and bar.last_ms + 1 == hours.session_from(bar.start_ms).close_ms


def _cross_market(columns: Mapping[str, Columns], scorecards: Mapping[str, Scorecard], periods: Periods) -> CrossMarket:
    changes = {market: card.signals.change_pct for market, card in scorecards.items()}
    ranking = tuple(
        Strength(rank, *split_market(market), changes[market])
        for rank, market in enumerate(strongest_first(changes), 1)
    )
    coins: dict[str, dict[str, Columns]] = {}
    for market, card in scorecards.items():
        if (coin := coin_of(card.symbol)) in ("BTC", "ETH") and len(columns[market]):
            coins.setdefault(card.venue, {}).setdefault(coin, columns[market])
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
    """Normalises a decimal, so that the bytes do not depend on how the source wrote it."""
    return Decimal(plain(value))


def _shown(bars: Iterable[Bar]) -> tuple[SnapshotBar, ...]:
    return tuple(SnapshotBar(rfc3339(bar.start_ms), bar.open, bar.high, bar.low, bar.close, bar.volume) for bar in bars)


def _rounded(figures: _Figures) -> _Figures:
    """Eight digits keep prompts short, and hide differences between machines. Adding 0.0 turns -0.0 into 0.0."""
    changes: dict[str, object] = {}
    for name, value in asdict(figures).items():
        if isinstance(value, float):
            changes[name] = float(f"{value:.8g}") + 0.0
        elif isinstance(value, Struct):
            changes[name] = _rounded(value)
    return replace(figures, **changes)
