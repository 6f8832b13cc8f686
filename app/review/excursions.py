"""How far a trade went for and against its agent, and whether the price reached its target after its stop.

Only bars that lie wholly within a span count, with the fills at its ends: the rest of a fill's own minute may have come
before the entry or after the exit. So an excursion is never overstated.
"""

from collections.abc import Callable

from msgspec.structs import replace

from app.engine.times import DAY_MS, MINUTE_MS, floor_ms
from app.market.series import HIGH, LOW, Series
from app.review.facts import TradeFacts, legs
from app.venues.registry import spec_of

# How long after a stop the price is watched for the target.
AFTER_STOP_MS = DAY_MS

# A market's bars that cover at least a span, if there are any.
FindBars = Callable[[str, int, int], Series | None]


def awaits_bars(facts: TradeFacts) -> bool:
    """Prices on the two sides of a stock split cannot be compared, so such a trade is never measured."""
    return not facts.was_split and (facts.mfe_r is None or _awaits_target(facts))


def measured(facts: TradeFacts, find_bars: FindBars) -> TradeFacts:
    """With whatever it lacked and the bars can show. A span with a missing minute shows nothing."""
    if not awaits_bars(facts):
        return facts
    trade = facts.trade
    if facts.mfe_r is None:
        if (bars := unbroken_bars(find_bars, trade.market, trade.opened_ms, trade.closed_ms)) is None:
            return facts
        results = _results_r(facts, bars)
        facts = replace(facts, mfe_r=round(max(0.0, *results), 6), mae_r=round(abs(min(0.0, *results)), 6))
    if _awaits_target(facts) and facts.target is not None:
        span = trade.closed_ms, trade.closed_ms + AFTER_STOP_MS
        # Over a weekend a stock has no bars to miss, and none to reach its target with.
        if (bars := unbroken_bars(find_bars, trade.market, *span)) is not None:
            target = facts.target
            has_reached = any((price - target) * facts.sign > 0 for price in _extremes(bars, *span))
            facts = replace(facts, then_reached_target=has_reached)
    return facts


def unbroken_bars(find_bars: FindBars, market: str, start_ms: int, end_ms: int) -> Series | None:
    """The bars of each minute that the span touches, unless one is missing while the market was open."""
    start_ms, end_ms = floor_ms(start_ms, MINUTE_MS), end_ms + -end_ms % MINUTE_MS
    if (series := find_bars(market, start_ms, end_ms)) is None:
        return None
    bars, hours = series.between(start_ms, end_ms), spec_of(series.instrument.venue).hours
    sessions = hours.sessions_between(start_ms, end_ms) if hours else [(start_ms, end_ms)]
    open_ms = sum(max(0, min(close_ms, end_ms) - max(begin_ms, start_ms)) for begin_ms, close_ms in sessions)
    return bars if len(bars) * MINUTE_MS >= open_ms else None


def _awaits_target(facts: TradeFacts) -> bool:
    return facts.trade.exit_reason == "stop" and facts.target is not None and facts.then_reached_target is None


def _results_r(facts: TradeFacts, bars: Series) -> list[float]:
    """The trade's result before fees, in R, at each fill and at the highest and lowest price between fills."""
    per_dollar = facts.sign / float(facts.trade.risk)
    return [
        (leg.realised + leg.size * price - leg.cost) * per_dollar
        for leg in legs(facts.fills)
        for price in (leg.last.price, *_extremes(bars, leg.first.at_ms, leg.last.at_ms))
    ]


def _extremes(bars: Series, start_ms: int, end_ms: int) -> tuple[float, ...]:
    first, last = bars.start_ms.searchsorted([start_ms, end_ms - MINUTE_MS + 1])
    if first >= last:
        return ()
    ticks, tick = bars.ticks[first:last], bars.instrument.tick
    return float(int(ticks[:, LOW].min()) * tick), float(int(ticks[:, HIGH].max()) * tick)
