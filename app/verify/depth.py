"""Whether a taker's price follows from the levels of the book that are recorded with it."""

from fractions import Fraction
from itertools import pairwise

from app.verify.entries import Fill, Order
from app.verify.exact import agree, written
from app.verify.faults import Fault, require, shown
from app.verify.rules import Rules

# An average is rounded against the taker, to 16 significant digits.
_ROUNDING = Fraction(1, 10**15)


def check_taker_price(order: Order, fill: Fill, quoted: Fraction, rules: Rules | None) -> None:
    """It is the worse of the slipped quote and the average of the levels."""
    flat = quoted * (1 + order.sign * fill.slippage)
    if fill.depth != "book":
        agree("its fill price", fill.price, flat)
        return
    _check_book(fill, rules)
    average = _average(order, fill)
    if (average - flat) * order.sign <= 0:
        agree("its fill price", fill.price, flat)
    elif not 0 <= (fill.price - average) * order.sign <= average * _ROUNDING:
        raise Fault(f"its fill price is {written(fill.price)}, and its levels give {written(average)}")


def _check_book(fill: Fill, rules: Rules | None) -> None:
    require(fill.basis == "quote", "only a fill at a live quote walks a book")
    if fill.book_ms is None or not fill.levels:
        raise Fault("a fill that walked the book needs its levels and the book's time")
    if rules is not None:
        require(rules.depth.walk, f"under the rulebook {shown(rules.edition)}, no fill walks the book")
        age_ms = fill.at_ms - fill.book_ms
        require(age_ms <= rules.depth.max_age_ms, f"its book was {age_ms} ms old, which is too old to walk")


def _average(order: Order, fill: Fill) -> Fraction:
    prices, sign = [price for price, _ in fill.levels], order.sign
    require(all(price > 0 and size > 0 for price, size in fill.levels), "one of its levels has no price or no size")
    require(all((later - earlier) * sign > 0 for earlier, later in pairwise(prices)), "its levels are out of order")
    if order.type == "limit" and order.price is not None:
        require((prices[-1] - order.price) * sign <= 0, "it took a level beyond its limit price")
    beyond = order.qty - sum(size for _, size in fill.levels)
    require(beyond >= 0, "its levels add up to more than its size")
    require(not beyond or order.intent == "exit", "its levels add up to less than its size, as only an exit's may")
    value = sum(price * size for price, size in fill.levels) + beyond * prices[-1] * (1 + sign * fill.slippage)
    return value / order.qty
