"""Turns Yahoo's charts into split-adjusted bars. Yahoo adjusts its own history, but not reliably."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from decimal import Decimal
from fractions import Fraction
from math import log, prod
from typing import NamedTuple

from app.engine.prices import Bar, market_key
from app.engine.times import SECOND_MS, rfc3339
from app.venues.common.trading_hours import US_STOCK_HOURS
from app.venues.source import SourceError, Split
from app.venues.yahoo.charts import VENUE, Result, exact, rows_of


class Point(NamedTuple):
    at_ms: int
    open: float
    high: float
    low: float
    close: float
    volume: float


def points_of(result: Result, symbol: str, span_ms: int) -> list[Point]:
    """Without the rows in which nothing traded, and the extra last one that is off the grid or at the close."""
    points = []
    for at_s, *values, volume in rows_of(result, symbol):
        prices = [price for price in values if price and price > 0]
        at_ms = at_s * SECOND_MS
        since_open_ms = at_ms - US_STOCK_HOURS.session_from(at_ms).open_ms
        if prices and since_open_ms >= 0 and since_open_ms % span_ms == 0:
            points.append(Point(at_ms, prices[0], max(prices), min(prices), prices[-1], max(0, volume or 0)))
    return points


def last_price(result: Result, symbol: str, now_ms: int) -> tuple[int, float] | None:
    """The time in seconds and the price of the latest trade, from the summary or the rows, whichever is newer."""
    closes = [(at_s, close) for at_s, *_, close, _ in rows_of(result, symbol) if close and at_s * SECOND_MS <= now_ms]
    row, meta = max(closes, default=None), result.meta
    at_s = meta.regular_market_time or (row and row[0])
    if meta.regular_market_price and at_s and (row is None or row[0] <= at_s):
        return at_s, meta.regular_market_price
    return row


def splits_of(result: Result, symbol: str) -> list[Split]:
    splits = []
    for event in sorted(result.events.splits.values(), key=lambda event: event.date):
        ratio = Fraction(str(event.numerator)) / Fraction(str(event.denominator))
        if ratio != 1:
            splits.append(Split(market_key(VENUE, symbol), event.date * SECOND_MS, *ratio.as_integer_ratio()))
    return splits


def restated(
    market: str, points: Sequence[Point], splits: Sequence[Split], after_ms: int, end_ms: int, span_ms: int
) -> Iterator[Bar]:
    """The points after `after_ms` and up to a span past `end_ms`, in the shares of `end_ms`. Each lasts an instant."""
    points = sorted({point.at_ms: point for point in points if point.at_ms > after_ms}.values())
    factors = {
        split.at_ms: (split.numerator / split.denominator) ** (_is_adjusted(points, split) - (split.at_ms <= end_ms))
        for split in splits
        if points and points[0].at_ms < split.at_ms
    }
    for at_ms, *prices, volume in points:
        if at_ms < end_ms + span_ms:
            factor = prod(each for split_ms, each in factors.items() if at_ms < split_ms)
            open_, high, low, close = (exact(price * factor) for price in prices)
            yield Bar(market, at_ms, at_ms, open_, high, low, close, Decimal(round(volume / factor)))


def _is_adjusted(points: Sequence[Point], split: Split) -> bool:
    """Whether the step across the split is nearer to none at all than to the split's ratio."""
    after = bisect_left(points, (split.at_ms,))
    if after == len(points):
        raise SourceError(f"Yahoo has no price of {split.market} since its split at {rfc3339(split.at_ms)} yet.")
    step = log(points[after - 1].close) - log(points[after].open)
    return abs(step) <= abs(step - log(split.numerator / split.denominator))
