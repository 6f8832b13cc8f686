"""Adds to an open position, at the market or waiting at a price."""

from collections.abc import Sequence
from decimal import Decimal

from msgspec.structs import replace

from app.engine import risk
from app.engine.accounts import enlarged
from app.engine.commands import Add
from app.engine.execution import entries, positions, sizing
from app.engine.markets import Market
from app.engine.money import plain
from app.engine.orders import Fill, Order, Position
from app.engine.prices import Quote
from app.engine.refusal import Code, Refusal, invalid
from app.engine.transaction import AccountTransaction

MOST_WAITING_ADDS = 4


def add(txn: AccountTransaction, command: Add, market: Market, quote: Quote, old: Order | None = None) -> Order:
    """With `old`, the command holds the new terms of that waiting add. A new stop takes effect at once."""
    risk.check_standing(txn.account, txn.now_ms)
    entries.check_listed(market)
    position, instrument = txn.account.positions[market.key], market.instrument
    sign, costs = position.sign, market.trade_costs(position)
    stop = positions.new_stop(position, command.stop, market, quote)
    price = command.price and sizing.round_price(command.price, instrument, "price", up=sign < 0)
    waits_at = price if price is not None and not entries.is_reached(command.type, sign, price, quote) else None
    others = [order for order in txn.account.orders_in(market.key) if order is not old]
    restopped = position if stop == position.stop else replace(position, stop=stop)
    if waits_at is not None:
        _check_may_wait(restopped, waits_at, others)
    pricing = entries.pricing_for(txn, command, market, sign, price, quote, costs)
    qty = sizing.qty_of(txn, command.size, command.unit, sign, pricing, stop, instrument.step, costs)
    sizing.check_least_size(qty, pricing.price(qty), instrument, command.unit)
    order = Order(
        id=txn.next_id("ord") if old is None else old.id,
        market=market.key,
        side="buy" if sign > 0 else "sell",
        type=command.type,
        intent="add",
        status="waiting",
        qty=qty,
        placed_ms=market.time_ms,
        price=price,
        expires_ms=None if waits_at is None else entries.expiry_ms(command.expires_in_ms, market, old),
        position_id=position.id,
        remark=command.remark if old is None else old.remark,
    )
    rest = risk.exposure(txn.account, txn.mids, txn.rules, apart_from=market.key)
    value = position.qty * txn.mids[market.key]

    def check(added: Decimal) -> None:
        if waits_at is None:
            pricing.check_depth(added)
            fill = pricing.fill(added)
            loss = _check_budget(restopped, added, fill, others, market)
            worth = value + added * fill.price + risk.value_of(others)
        else:
            waiting = [*others, replace(order, qty=added)]
            loss = risk.check_trade_budget(restopped, waiting, costs, "With this add the trade")
            worth = value + risk.value_of(waiting)
        risk.check_limits(rest, position.risk, loss, worth, txn.rules.limits)

    sizing.check_with_size_hint(check, qty, pricing.flat.price, market)
    if waits_at is not None or old is not None:
        txn.leave_waiting(order, command.remark)
    if waits_at is None:
        return txn.fill_add(position, order, pricing.fill(qty), stop)
    if stop != position.stop:
        txn.amend(restopped, market.time_ms, command.remark)
    return order


def trigger(txn: AccountTransaction, order: Order, market: Market, fill: Fill) -> Order | None:
    """Fills a waiting add. If a rule refuses it at that price, it is cancelled with that reason."""
    if order.type == "breakout":
        txn.review()
        if order.id not in txn.account.orders:
            return None
    position = txn.account.positions[market.key]
    others = [each for each in txn.account.orders_in(market.key) if each.id != order.id]
    pricing = txn.pricing(market, order.sign, replace(fill, at_ms=max(fill.at_ms, position.sized_ms)))
    priced = pricing.fill(order.qty)
    try:
        pricing.check_depth(order.qty)
        loss = _check_budget(position, order.qty, priced, others, market)
        if order.type == "breakout":
            risk.check_stop_side(order.sign, position.stop, fill.bid if order.sign > 0 else fill.ask, "the quote")
            risk.check_target_side(order.sign, position.closing_target, priced.price, "the fill price")
            rest = risk.exposure(txn.account, txn.mids, txn.rules, apart_from=market.key)
            worth = position.qty * txn.mids[market.key] + order.qty * priced.price + risk.value_of(others)
            risk.check_limits(rest, position.risk, loss, worth, txn.rules.limits)
    except Refusal as refusal:
        txn.cancel(order, refusal.code.value, fill.at_ms)
        return None
    return txn.fill_add(position, order, priced, position.stop)


def _check_budget(position: Position, qty: Decimal, fill: Fill, waiting: Sequence[Order], market: Market) -> Decimal:
    """Returns the trade's loss at stop after this fill and the adds that still wait."""
    whole, costs = enlarged(position, qty, fill, None), market.trade_costs(position)
    loss = risk.check_trade_budget(whole, waiting, costs, "With this add the trade")
    risk.check_afresh(whole, whole.qty, fill.price, fill.fee_rate, costs, "this quote")
    return loss


def _check_may_wait(position: Position, price: Decimal, others: Sequence[Order]) -> None:
    if len(others) >= MOST_WAITING_ADDS:
        hint = f"Amend or cancel one of: {', '.join(order.id for order in others)}."
        raise invalid("price", f"A position can have {MOST_WAITING_ADDS} adds waiting, and this one has.", hint)
    if position.can_reach(price):
        return
    is_stopped = position.has_reached_stop(price)
    name, level = ("stop", position.stop) if is_stopped else ("target", position.closing_target)
    assert level is not None
    raise Refusal(
        Code.STOP_WRONG_SIDE if is_stopped else Code.TARGET_WRONG_SIDE,
        f"An add at {plain(price)} would never fill: the {name} at {plain(level)} closes the trade first.",
        field="price",
        hint=f"a price {'above' if is_stopped == (position.sign > 0) else 'below'} {plain(level)}",
    )
