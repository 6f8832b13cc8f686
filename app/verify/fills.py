"""Whether a fill follows from the quote that is recorded with it."""

from fractions import Fraction

from app.verify.depth import check_taker_price
from app.verify.entries import Fill, Order
from app.verify.exact import agree, cash, written
from app.verify.faults import Fault, require
from app.verify.rules import Editions


def check_fill(order: Order, fill: Fill, *, waited: bool, edition: str, editions: Editions) -> None:
    require(order.qty > 0, "its size is not above zero")
    require(0 < fill.bid <= fill.ask, "its quote is crossed, or not above zero")
    require(fill.basis != "bar" or fill.bid == fill.ask, "a bar gives one price, and its bid and ask differ")
    require(fill.basis != "cycle" or fill.bid == fill.ask, "a cycle has one price, and its bid and ask differ")
    require(not fill.recovered or fill.basis == "bar", "it is marked as recovered, and is not from a bar")
    require(not fill.recovered or order.intent == "exit", "the bars of an outage fill only exits")
    require(fill.best is None or order.type == "stop", "only a stop's fill has a best quote")
    require(fill.depth == "book" or not fill.levels, "it has levels, and does not say that it walked the book")
    require(fill.depth is None or fill.liquidity == "taker", "only a taker's fill has a depth")
    rests = order.type == "target" or (order.type == "limit" and waited)
    liquidity = "maker" if rests else "taker"
    require(fill.liquidity == liquidity, f"it is a {fill.liquidity} fill, and should be a {liquidity} fill")
    editions.check_rate(edition, order.market, "maker_fee" if rests else "taker_fee", fill.fee_rate)
    if rests:
        _check_maker(order, fill)
    else:
        editions.check_rate(edition, order.market, "slippage", fill.slippage)
        _check_taker(order, fill)
        check_taker_price(order, fill, _opposite(order, fill), editions.rules(edition))
    agree("its fee", fill.fee, cash(order.qty * fill.price * fill.fee_rate))


def _opposite(order: Order, fill: Fill) -> Fraction:
    return fill.ask if order.side == "buy" else fill.bid


def _check_taker(order: Order, fill: Fill) -> None:
    quoted = _opposite(order, fill)
    is_from_a_book = fill.basis != "trade" and (fill.through is None or order.type == "stop")
    require(is_from_a_book, "a taker fill comes from a quote or a bar, not from a trade")
    if order.type != "market":
        if order.price is None:
            raise Fault(f"its {order.type} order has no price")
        # A stop that a bar moved, and then closed beyond, fills at the next price, whatever that is.
        reached = quoted if fill.through is None else fill.through
        beyond = (reached - order.price) * order.sign
        require(
            beyond <= 0 if order.type == "limit" else beyond >= 0,
            f"the quote {written(reached)} had not reached its {order.type} price, {written(order.price)}",
        )


def _check_maker(order: Order, fill: Fill) -> None:
    if order.price is None or fill.through is None:
        raise Fault("a maker fill needs its order's price and the price that passed it")
    agree("its fill price", fill.price, order.price)
    agree("its slippage", fill.slippage, Fraction(0))
    require(
        (order.price - fill.through) * order.sign > 0,
        f"a maker fill needs a price strictly through {written(order.price)}, and {written(fill.through)} is not",
    )
    if fill.basis == "quote":
        agree("the price that passed it", fill.through, _opposite(order, fill))
    elif fill.basis == "bar":
        agree("its bar's price", fill.bid, order.price)
