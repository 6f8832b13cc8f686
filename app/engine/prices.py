"""Normalised market data. Every source is adapted to these types, and the engine knows no others."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Literal

from msgspec import Struct

from app.engine.money import ONE


def market_key(venue: str, symbol: str) -> str:
    """A market's name inside the league and in its ledger, such as `bybit:BTCUSDT`."""
    return f"{venue}:{symbol}"


def split_market(market: str) -> tuple[str, str]:
    venue, _, symbol = market.partition(":")
    return venue, symbol


def tick_at(price: Decimal, tick: Decimal, significant_figures: int | None) -> Decimal:
    if significant_figures is None:
        return tick
    last_digit = ONE.scaleb(price.adjusted() + 1 - significant_figures)
    return max(tick, min(ONE, last_digit))


class Instrument(Struct, frozen=True):
    venue: str
    symbol: str
    tick: Decimal
    step: Decimal
    min_qty: Decimal
    min_notional: Decimal
    # Where set, a price that is not a whole number has at most this many digits, so the tick grows with the price.
    significant_figures: int | None = None

    @property
    def market(self) -> str:
        return market_key(self.venue, self.symbol)

    def tick_at(self, price: Decimal) -> Decimal:
        return tick_at(price, self.tick, self.significant_figures)


class Quote(Struct, frozen=True, gc=False):
    """The top of a market's book, as the venue stamped it.

    A source passes on bad quotes too, for the engine to judge: a missing side is zero, an unreadable one NaN.
    """

    market: str
    at_ms: int
    bid: Decimal
    ask: Decimal
    channel: str = ""


# A price, and the size on offer at it.
Level = tuple[Decimal, Decimal]


class BookSide(Struct, frozen=True):
    """What a taker would trade against, best first, to be read at once. `at_ms` is the stamp of its oldest part."""

    at_ms: int
    levels: Iterator[Level]


class Print(Struct, frozen=True, gc=False):
    """A public trade that could have filled a waiting order: never a block trade or an RPI trade."""

    market: str
    at_ms: int
    price: Decimal


class Bar(Struct, frozen=True, gc=False):
    """Prices from `start_ms` to `last_ms` inclusive. An unfinished bar's `last_ms` is when it was read."""

    market: str
    start_ms: int
    last_ms: int
    open: Decimal
    high: Decimal
    low: Decimal
    close: Decimal
    volume: Decimal


class Settlement(Struct, frozen=True):
    """A funding rate that the venue has settled, with the price that it applies to."""

    market: str
    at_ms: int
    rate: Decimal
    price: Decimal
    price_basis: Literal["mark", "oracle", "open"]


class Split(Struct, frozen=True):
    """From `at_ms` on, `denominator` old shares are `numerator` new ones. The ratio is in its lowest terms."""

    market: str
    at_ms: int
    numerator: int
    denominator: int
