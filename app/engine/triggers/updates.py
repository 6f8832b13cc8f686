"""A quote, a public trade or a bar, behind the few questions that the trigger rules ask of any price.

`sign` is always that of the order in question: 1 buys, and so looks at the ask.
"""

from collections.abc import Mapping
from decimal import Decimal
from types import MappingProxyType

from msgspec.structs import replace

from app.engine.fills import BAR_CHANNEL, RECOVERED_CHANNEL, maker_fill
from app.engine.orders import Fill
from app.engine.prices import Bar, Print, Quote
from app.engine.rulebook import Costs

_NO_BARS: Mapping[str, Bar] = MappingProxyType({})


class PriceUpdate:
    """Its prices are from `start_ms` on, and what it does is stamped `at_ms`. By default it shows no book."""

    __slots__ = ("at_ms", "market", "start_ms")

    is_bar = False
    # From the bars of an outage.
    recovered = False

    def __init__(self, market: str, start_ms: int, at_ms: int) -> None:
        self.market, self.start_ms, self.at_ms = market, start_ms, at_ms

    def seen_from(self, set_ms: int) -> "PriceUpdate | None":
        """The part that counts for a level which was set at that time."""
        return self

    def in_market(self, market: str) -> "PriceUpdate | None":
        """What happened there in the same span of time, if that is known."""
        return self if market == self.market else None

    def opening(self) -> "PriceUpdate | None":
        """Its first price alone, if it has several."""
        return None

    def first_quote(self) -> Quote | None:
        return None

    def stop_quote(self, sign: int, level: Decimal) -> Quote | None:
        """The quote at which a stop or a breakout at `level` fills, if it was reached."""
        return None

    def limit_fill(self, sign: int, level: Decimal, qty: Decimal, costs: Costs) -> Fill | None:
        """The fill of a resting order, if a price was strictly beyond it."""
        raise NotImplementedError

    def best(self, sign: int) -> Decimal | None:
        """The best price on offer to a taker."""
        return None

    def last(self, sign: int) -> Decimal:
        raise NotImplementedError

    def furthest_mid(self, direction: int) -> Decimal | None:
        return None


class QuoteUpdate(PriceUpdate):
    __slots__ = ("_quote",)

    def __init__(self, quote: Quote, at_ms: int) -> None:
        super().__init__(quote.market, quote.at_ms, at_ms)
        self._quote = quote

    def first_quote(self) -> Quote:
        return self._quote

    def stop_quote(self, sign: int, level: Decimal) -> Quote | None:
        return self._quote if (self.last(sign) - level) * sign >= 0 else None

    def limit_fill(self, sign: int, level: Decimal, qty: Decimal, costs: Costs) -> Fill | None:
        price = self.last(sign)
        return maker_fill(level, qty, self._quote, costs, self.at_ms, price) if (level - price) * sign > 0 else None

    def best(self, sign: int) -> Decimal:
        return self.last(sign)

    def last(self, sign: int) -> Decimal:
        return self._quote.ask if sign > 0 else self._quote.bid

    def furthest_mid(self, direction: int) -> Decimal:
        return (self._quote.bid + self._quote.ask) / 2


class PrintUpdate(PriceUpdate):
    """A public trade fills only resting orders. `quote` is the latest one, for the record."""

    __slots__ = ("_price", "_quote")

    def __init__(self, trade: Print, quote: Quote, at_ms: int) -> None:
        super().__init__(trade.market, trade.at_ms, at_ms)
        self._price, self._quote = trade.price, quote

    def seen_from(self, set_ms: int) -> PriceUpdate | None:
        return self if self.start_ms > set_ms else None

    def limit_fill(self, sign: int, level: Decimal, qty: Decimal, costs: Costs) -> Fill | None:
        if (level - self._price) * sign <= 0:
            return None
        return maker_fill(level, qty, self._quote, costs, self.at_ms, self._price, by_trade=True)

    def last(self, sign: int) -> Decimal:
        return self._price


class BarUpdate(PriceUpdate):
    """A bar is one update. `others` are the bars of the same minute, by market."""

    __slots__ = ("_bar", "_others", "recovered")

    is_bar = True

    def __init__(self, bar: Bar, *, recovered: bool = False, others: Mapping[str, Bar] = _NO_BARS) -> None:
        super().__init__(bar.market, bar.start_ms, bar.last_ms)
        self._bar, self._others, self.recovered = bar, others, recovered

    def seen_from(self, set_ms: int) -> PriceUpdate | None:
        """If the bar began before the level was set, only its close counts."""
        if set_ms <= self.start_ms:
            return self
        return None if set_ms > self.at_ms else self._only(self._bar.close, self.at_ms)

    def in_market(self, market: str) -> PriceUpdate | None:
        return BarUpdate(self._others[market]) if market in self._others else super().in_market(market)

    def opening(self) -> PriceUpdate:
        return self._only(self._bar.open, self.start_ms)

    def first_quote(self) -> Quote:
        return self._quote_at(self._bar.open)

    def stop_quote(self, sign: int, level: Decimal) -> Quote | None:
        if (self.furthest_mid(sign) - level) * sign < 0:
            return None
        return self._quote_at((max if sign > 0 else min)(level, self._bar.open))

    def limit_fill(self, sign: int, level: Decimal, qty: Decimal, costs: Costs) -> Fill | None:
        through = self.furthest_mid(-sign)
        if (level - through) * sign <= 0:
            return None
        return maker_fill(level, qty, self._quote_at(level), costs, self.at_ms, through)

    def best(self, sign: int) -> Decimal | None:
        # An open alone moves no stop, because the rest of its bar is tested against the stop that stood before.
        return self.furthest_mid(-sign) if self.at_ms > self.start_ms else None

    def last(self, sign: int) -> Decimal:
        return self._bar.close

    def furthest_mid(self, direction: int) -> Decimal:
        return self._bar.high if direction > 0 else self._bar.low

    def _only(self, price: Decimal, last_ms: int) -> "BarUpdate":
        bar = replace(self._bar, last_ms=last_ms, open=price, high=price, low=price, close=price)
        return BarUpdate(bar, recovered=self.recovered)

    def _quote_at(self, price: Decimal) -> Quote:
        return Quote(self.market, self.at_ms, price, price, RECOVERED_CHANNEL if self.recovered else BAR_CHANNEL)
