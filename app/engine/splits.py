"""Adjusts positions, waiting orders and quotes for a stock split, leaving their value unchanged."""

from decimal import Decimal

from msgspec.structs import replace

from app.engine import events
from app.engine.money import cash, rescaled
from app.engine.prices import Quote, Split
from app.engine.transaction import AccountTransaction


def split_holding(txn: AccountTransaction, split: Split) -> None:
    def level(price: Decimal) -> Decimal:
        return cash(price * split.denominator / split.numerator)

    ratio = split.numerator, split.denominator
    event: events.Event
    if (order := txn.account.orders.get(split.market)) is not None:
        order = replace(
            order,
            qty=rescaled(order.qty, *ratio),
            price=order.price and level(order.price),
            stop=order.stop and level(order.stop),
            target=order.target and level(order.target),
        )
        event = events.OrderSplit(order, *ratio)
    else:
        held = txn.account.positions[split.market]
        qty = rescaled(held.qty, *ratio)
        # Derived from the total cost, so that rounding the size cannot change what was paid.
        entry_price = held.entry_price * held.qty / qty
        target = held.target and level(held.target)
        event = events.PositionSplit(held.id, held.market, *ratio, qty, entry_price, level(held.stop), target)
    txn.emit(event, split.at_ms, split.market)


def split_quote(quote: Quote, split: Split) -> Quote:
    ratio = split.denominator, split.numerator
    return replace(quote, bid=rescaled(quote.bid, *ratio), ask=rescaled(quote.ask, *ratio))
