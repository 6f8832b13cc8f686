"""What an order pays for its size: the flat slippage, or the average price of walking the venue's book."""

from bisect import bisect_left
from collections.abc import Iterator
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from itertools import chain, takewhile

from msgspec.structs import replace

from app.engine.markets import Market
from app.engine.money import ONE, ZERO, cash, plain
from app.engine.orders import Fill
from app.engine.prices import Level
from app.engine.refusal import Code, Refusal
from app.engine.rulebook import Depth

# By the order's sign. An average is rounded against the taker, to few enough digits that its fee stays exact.
_AVERAGING = {1: Context(prec=16, rounding=ROUND_CEILING), -1: Context(prec=16, rounding=ROUND_FLOOR)}


class Pricing:
    """The terms of an order whose size is still open. Here every size pays the price of `flat`."""

    def __init__(self, flat: Fill) -> None:
        self.flat = flat

    def price(self, qty: Decimal) -> Decimal:
        return self.flat.price

    def fill(self, qty: Decimal) -> Fill:
        price = self.price(qty)
        return replace(self.flat, price=price, fee=cash(qty * price * self.flat.fee_rate))

    def check_depth(self, qty: Decimal) -> None:
        """Refuses an entry or add that the book cannot fill."""


class _BookWalk(Pricing):
    """It reads only as many levels as the largest size that it is asked about needs."""

    def __init__(self, flat: Fill, sign: int, levels: Iterator[Level], limit: Decimal | None) -> None:
        super().__init__(flat)
        self._sign, self._limit = sign, limit
        self._unread = levels if limit is None else takewhile(lambda level: (level[0] - limit) * sign <= 0, levels)
        self._levels: list[Level] = []
        # The size and the value of the first so many levels.
        self._sizes, self._values = [ZERO], [ZERO]

    def price(self, qty: Decimal) -> Decimal:
        if not (count := self._levels_for(qty)):
            return self.flat.price
        last, beyond = self._levels[count - 1][0], qty - self._sizes[count]
        if beyond > 0:
            last *= ONE + self._sign * self.flat.slippage
        value = self._values[count] + beyond * last
        if (value - qty * self.flat.price) * self._sign <= 0:
            return self.flat.price
        return _AVERAGING[self._sign].divide(value, qty)

    def fill(self, qty: Decimal) -> Fill:
        count = self._levels_for(qty)
        taken = zip(self._levels[:count], self._sizes, strict=False)
        levels = tuple((price, min(size, qty - before)) for (price, size), before in taken)
        return replace(super().fill(qty), levels=levels)

    def check_depth(self, qty: Decimal) -> None:
        if (visible := self._sizes[self._levels_for(qty)]) < qty:
            within = "" if self._limit is None else f" within your limit of {plain(self._limit)}"
            raise Refusal(
                Code.BOOK_TOO_THIN,
                f"The venue's book shows {plain(visible)} for you to {'buy' if self._sign > 0 else 'sell'}{within}, "
                f"and this order is for {plain(qty)}. Orders fill whole.",
            )

    def _levels_for(self, qty: Decimal) -> int:
        """How many levels that size reaches."""
        sizes = self._sizes
        while sizes[-1] < qty and (level := next(self._unread, None)) is not None:
            self._levels.append(level)
            sizes.append(sizes[-1] + level[1])
            self._values.append(self._values[-1] + level[0] * level[1])
        return min(bisect_left(sizes, qty), len(self._levels))


def pricing_of(
    flat: Fill,
    sign: int,
    market: Market,
    rules: Depth,
    now_ms: int,
    *,
    limit: Decimal | None = None,
    taken: Decimal = ZERO,
) -> Pricing:
    """`flat` is the fill with no regard to depth. `taken` is what the same command has just taken from the book."""
    if not rules.walk or flat.liquidity == "maker":
        return Pricing(flat)
    book = market.read_book(sign, flat.at_ms - rules.max_age_ms) if _is_at_live_quote(flat, market, now_ms) else None
    if book is None or (first := next(book.levels, None)) is None:
        return Pricing(replace(flat, depth="flat"))
    flat, levels = replace(flat, depth="book", book_ms=book.at_ms), chain([first], book.levels)
    return _BookWalk(flat, sign, _without(levels, taken) if taken else levels, limit)


def _is_at_live_quote(fill: Fill, market: Market, now_ms: int) -> bool:
    """The latest book says nothing of a bar, a cycle's price, or a quote that is replayed after an outage."""
    quote = market.quote
    is_latest = quote is not None and fill.basis == "quote" and (fill.bid, fill.ask) == (quote.bid, quote.ask)
    return is_latest and market.why_stale(now_ms) is None


def _without(levels: Iterator[Level], taken: Decimal) -> Iterator[Level]:
    for price, size in levels:
        if size > taken:
            yield price, size - taken
        taken = max(ZERO, taken - size)
