"""Applies a quote, a public trade or a bar to one account's waiting order, stop and target."""

from decimal import Decimal

from msgspec.structs import replace

from app.engine.entries import trigger_breakout
from app.engine.events import PositionAmended
from app.engine.fills import BAR_CHANNEL, RECOVERED_CHANNEL, maker_fill, taker_fill
from app.engine.markets import Market
from app.engine.orders import ExitReason, Fill, Order, Position
from app.engine.prices import Bar, Print, Quote
from app.engine.transaction import AccountTransaction


def react_to_quote(txn: AccountTransaction, market: Market, quote: Quote, at_ms: int) -> None:
    if (order := _live_order(txn, market, quote.at_ms)) is not None:
        assert order.price is not None
        opposite = quote.ask if order.side == "buy" else quote.bid
        beyond = (opposite - order.price) * order.sign
        if order.type == "limit" and beyond < 0:
            txn.fill_entry(order, maker_fill(order.price, order.qty, quote, market.costs, at_ms, opposite))
        elif order.type == "breakout" and beyond >= 0:
            trigger_breakout(txn, order, market, quote, at_ms)
    if (position := txn.account.positions.get(market.key)) is not None:
        price = quote.bid if position.side == "long" else quote.ask
        at_ms = max(at_ms, position.sized_ms)
        if _reaches_stop(position, price):
            fill = taker_fill(-position.sign, position.qty, quote, market.trade_costs(position), at_ms)
            txn.fill_exit(position, position.qty, fill, "stop")
        elif position.target is not None and (price - position.target) * position.sign > 0:
            fill = maker_fill(position.target, position.qty, quote, market.trade_costs(position), at_ms, price)
            txn.fill_exit(position, position.qty, fill, "target")


def react_to_print(txn: AccountTransaction, market: Market, trade: Print, quote: Quote, at_ms: int) -> None:
    costs = market.costs
    if (order := _live_order(txn, market, trade.at_ms)) is not None:
        assert order.price is not None
        if order.type == "limit" and trade.at_ms > order.placed_ms and (trade.price - order.price) * order.sign < 0:
            txn.fill_entry(order, maker_fill(order.price, order.qty, quote, costs, at_ms, trade.price, by_trade=True))
    elif (position := txn.account.positions.get(market.key)) is not None:
        target = position.target
        if target is not None and trade.at_ms > position.target_set_ms and (trade.price - target) * position.sign > 0:
            costs = market.trade_costs(position)
            fill = maker_fill(target, position.qty, quote, costs, at_ms, trade.price, by_trade=True)
            txn.fill_exit(position, position.qty, fill, "target")


def react_to_bar(txn: AccountTransaction, market: Market, bar: Bar, *, recovered: bool) -> None:
    """A bar is one update. Where its order of prices is unknown, the account gets the worse case."""
    channel = RECOVERED_CHANNEL if recovered else BAR_CHANNEL
    if (order := _live_order(txn, market, bar.start_ms)) is not None:
        seen = _as_seen_from(bar, order.placed_ms)
        if seen is None or not _passes_entry(order, seen):
            return
        if recovered:
            txn.cancel(order, "feed_gap", bar.last_ms)
            return
        _fill_entry_from_bar(txn, order, market, seen)
        position = txn.account.positions.get(market.key)
        if position is not None and (fill := _stop_fill(position, market, seen, channel)):
            txn.fill_exit(position, position.qty, fill, "stop")
    elif (position := txn.account.positions.get(market.key)) and (
        leaving := _exit_from_bar(position, market, bar, channel)
    ):
        txn.fill_exit(position, position.qty, *leaving)


def react_to_late_bar(txn: AccountTransaction, market: Market, bar: Bar, stood: Position | None) -> None:
    """Applies a missed bar that came after the account had resumed. `stood` is its position during the gap."""
    position, order = txn.account.positions.get(market.key), txn.account.orders.get(market.key)
    if stood is None:
        if order is not None:
            react_to_bar(txn, market, bar, recovered=True)
        return
    if position is None or position.id != stood.id or _exit_from_bar(stood, market, bar, RECOVERED_CHANNEL) is None:
        return
    if position.qty > stood.qty:
        # Size that was added since cannot exit at a price from before it was bought.
        txn.exit_at_quote(position, position.qty - stood.qty, "close")
        position = txn.account.positions[market.key]
    leaving = _exit_from_bar(replace(stood, qty=position.qty), market, bar, RECOVERED_CHANNEL)
    assert leaving is not None
    fill, reason = replace(leaving[0], at_ms=max(bar.last_ms, position.sized_ms)), leaving[1]
    # The ledger must show the stop or target that filled, so one that has been moved is first moved back.
    stop = stood.stop if reason == "stop" and _reaches_stop(stood, position.stop) else position.stop
    target = stood.target if reason == "target" else position.target
    if (stop, target) != (position.stop, position.target):
        txn.emit(PositionAmended(position.id, market.key, stop, target), fill.at_ms)
    txn.fill_exit(txn.account.positions[market.key], position.qty, fill, reason)


def may_hide_stop(position: Position, bar: Bar) -> bool:
    """Whether the bar reached the stop but began before it was set, so that either may have come first."""
    is_mixed = bar.start_ms < position.stop_set_ms <= bar.last_ms
    return is_mixed and _reaches_stop(position, bar.low if position.side == "long" else bar.high)


def _live_order(txn: AccountTransaction, market: Market, at_ms: int) -> Order | None:
    order = txn.account.orders.get(market.key)
    if order is not None and order.expires_ms is not None and order.expires_ms <= at_ms:
        txn.cancel(order, "expired", order.expires_ms)
        return None
    return order


def _reaches_stop(position: Position, price: Decimal) -> bool:
    return (price - position.stop) * position.sign <= 0


def _as_seen_from(bar: Bar, set_ms: int) -> Bar | None:
    """The bar as it applies to a level set at `set_ms`. If it began earlier, only its close counts."""
    if set_ms <= bar.start_ms:
        return bar
    if set_ms > bar.last_ms:
        return None
    return Bar(bar.market, bar.start_ms, bar.last_ms, bar.close, bar.close, bar.close, bar.close, bar.volume)


def _passes_entry(order: Order, bar: Bar) -> bool:
    assert order.price is not None
    if order.type == "limit":
        return bar.low < order.price if order.side == "buy" else bar.high > order.price
    return bar.high >= order.price if order.side == "buy" else bar.low <= order.price


def _fill_entry_from_bar(txn: AccountTransaction, order: Order, market: Market, bar: Bar) -> None:
    assert order.price is not None
    if order.type == "limit":
        through = bar.low if order.side == "buy" else bar.high
        quote = _quote_at(bar, order.price, BAR_CHANNEL)
        txn.fill_entry(order, maker_fill(order.price, order.qty, quote, market.costs, bar.last_ms, through))
    else:
        price = max(order.price, bar.open) if order.side == "buy" else min(order.price, bar.open)
        trigger_breakout(txn, order, market, _quote_at(bar, price, BAR_CHANNEL), bar.last_ms)


def _exit_from_bar(position: Position, market: Market, bar: Bar, channel: str) -> tuple[Fill, ExitReason] | None:
    # Size added after a bar ended cannot exit at that bar's prices.
    if bar.last_ms < position.sized_ms:
        return None
    if (seen := _as_seen_from(bar, position.stop_set_ms)) and (fill := _stop_fill(position, market, seen, channel)):
        return fill, "stop"
    if channel == BAR_CHANNEL and position.opened_ms >= bar.start_ms:
        return None
    if (seen := _as_seen_from(bar, position.target_set_ms)) and (fill := _target_fill(position, market, seen, channel)):
        return fill, "target"
    return None


def _stop_fill(position: Position, market: Market, bar: Bar, channel: str) -> Fill | None:
    long = position.side == "long"
    if not _reaches_stop(position, bar.low if long else bar.high):
        return None
    price = min(position.stop, bar.open) if long else max(position.stop, bar.open)
    quote = _quote_at(bar, price, channel)
    return taker_fill(-position.sign, position.qty, quote, market.trade_costs(position), bar.last_ms)


def _target_fill(position: Position, market: Market, bar: Bar, channel: str) -> Fill | None:
    best = bar.high if position.side == "long" else bar.low
    if position.target is None or (best - position.target) * position.sign <= 0:
        return None
    quote = _quote_at(bar, position.target, channel)
    return maker_fill(position.target, position.qty, quote, market.trade_costs(position), bar.last_ms, best)


def _quote_at(bar: Bar, price: Decimal, channel: str) -> Quote:
    return Quote(bar.market, bar.last_ms, price, price, channel)
