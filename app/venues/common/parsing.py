"""Reading what venues send: their numbers, their bodies and their candles."""

from decimal import Decimal, InvalidOperation
from functools import lru_cache
from typing import TypeVar

import msgspec

from app.engine.money import ZERO
from app.engine.prices import Bar
from app.engine.times import INTERVALS_MS
from app.venues.source import SourceError

# Venues send strings, but their documentation sometimes says numbers.
Number = str | int | float | None

NAN = Decimal("NaN")
# What a decoder raises for bytes that are not the JSON it expects.
UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)

_MAX_EXPONENT = 30

T = TypeVar("T")


@lru_cache(maxsize=8192)
def read_number(raw: Number) -> Decimal:
    """Zero where the venue gave nothing, NaN where it gave nonsense."""
    if not raw:
        return ZERO
    try:
        value = Decimal(str(raw))
    except InvalidOperation:
        return NAN
    return value if value.is_finite() and abs(value.adjusted()) <= _MAX_EXPONENT else NAN


def read_optional(raw: Number) -> Decimal | None:
    value = read_number(raw)
    return None if raw is None or raw == "" or value.is_nan() else value


@lru_cache(maxsize=8192)
def read_positive(raw: Number) -> Decimal | None:
    value = read_number(raw)
    return None if value.is_nan() or value <= 0 else value


def read_body(body: bytes, shape: type[T], what: str) -> T:
    try:
        return msgspec.json.decode(body, type=shape, strict=False)
    except UNREADABLE as error:
        raise SourceError(f"{what} could not be read: {error}") from error


def interval_ms(interval: str) -> int:
    if interval not in INTERVALS_MS:
        raise SourceError(f"There are no {interval!r} candles. The intervals are {', '.join(INTERVALS_MS)}.")
    return INTERVALS_MS[interval]


class Candle(msgspec.Struct):
    """Hyperliquid's names for the columns, in Bybit's order."""

    start_ms: int = msgspec.field(name="t")
    open: Number = msgspec.field(name="o")
    high: Number = msgspec.field(name="h")
    low: Number = msgspec.field(name="l")
    close: Number = msgspec.field(name="c")
    volume: Number = msgspec.field(name="v", default=None)

    def bar(self, market: str, span_ms: int, read_ms: int) -> Bar:
        """A bad candle is an error: leaving it out could hide a stop."""
        open_, high, low, close = map(read_positive, (self.open, self.high, self.low, self.close))
        if not (open_ and high and low and close):
            raise SourceError(f"The candle of {market} at {self.start_ms} has a missing or unreadable price.")
        last_ms = max(self.start_ms, min(self.start_ms + span_ms - 1, read_ms))
        return Bar(market, self.start_ms, last_ms, open_, high, low, close, read_positive(self.volume) or ZERO)


class CandleArray(Candle, array_like=True):
    """A candle as Bybit and Binance send it."""
