"""Adjusts positions, waiting orders, alerts and quotes for a stock split, leaving their value unchanged."""

from decimal import Decimal

from msgspec.structs import replace

from app.engine import events
from app.engine.money import cash, rescaled
from app.engine.plans import Plan, Target
from app.engine.prices import Quote, Split
from app.engine.transaction import AccountTransaction


def split_holding(txn: AccountTransaction, split: Split) -> None:
    ratio = split.numerator, split.denominator
    if (held := txn.account.positions.get(split.market)) is not None:
        if held.plan.trail is not None:
            # The ledger lacks the trail's moves, and must show the stop that is divided.
            txn.amend(held, split.at_ms)
        qty = rescaled(held.qty, *ratio)
        # Derived from the total cost, so that rounding the size cannot change what was paid.
        entry_price = held.entry_price * held.qty / qty
        stop, target = _level(held.stop, split), held.target and _level(held.target, split)
        event = events.PositionSplit(
            held.id, held.market, *ratio, qty, entry_price, stop, target, _plan(held.plan, split)
        )
        txn.emit(event, split.at_ms, split.market)
    for order in txn.account.orders_in(split.market):
        divided = replace(
            order,
            qty=rescaled(order.qty, *ratio),
            price=order.price and _level(order.price, split),
            stop=order.stop and _level(order.stop, split),
            target=order.target and _level(order.target, split),
            plan=_plan(order.plan, split),
        )
        txn.emit(events.OrderSplit(divided, *ratio), split.at_ms, split.market)
    for alert in txn.account.alerts.values():
        if alert.market == split.market:
            txn.put_alert(replace(alert, price=_level(alert.price, split)), txn.account.alerts_set)


def split_quote(quote: Quote, split: Split) -> Quote:
    ratio = split.denominator, split.numerator
    return replace(quote, bid=rescaled(quote.bid, *ratio), ask=rescaled(quote.ask, *ratio))


def _level(price: Decimal, split: Split) -> Decimal:
    return cash(price * split.denominator / split.numerator)


def _plan(plan: Plan, split: Split) -> Plan:
    def level(price: Decimal | None) -> Decimal | None:
        return price and _level(price, split)

    ratio, trail = (split.numerator, split.denominator), plan.trail
    targets = (
        Target(_level(each.price, split), each.fraction, each.qty and rescaled(each.qty, *ratio))
        for each in plan.targets
    )
    return plan.but(
        targets=tuple(targets),
        breakeven_at=level(plan.breakeven_at),
        trail=trail and replace(trail, start=level(trail.start), best=level(trail.best)),
    )
