"""What a quote, a public trade or a bar does to one account's waiting entry, stop and target."""

from decimal import Decimal

from app.engine.entries import trigger_breakout
from app.engine.fills import BAR_CHANNEL, RECOVERED_CHANNEL, maker_fill, taker_fill
from app.engine.markets import Market
from app.engine.orders import Order, Position
from app.engine.prices import Bar, Print, Quote
from app.engine.turn import Turn


def react_to_quote(turn: Turn, market: Market, quote: Quote) -> None:
    at_ms = market.time_ms
    if (order := _live_order(turn, market, quote.at_ms)) is not None:
        assert order.price is not None
        opposite = quote.ask if order.side == "buy" else quote.bid
        beyond = (opposite - order.price) * order.sign
        if order.type == "limit" and beyond < 0:
            turn.fill_entry(order, maker_fill(order.price, order.qty, quote, market.costs, at_ms, opposite))
        elif order.type == "breakout" and beyond >= 0:
            trigger_breakout(turn, order, market, quote, at_ms)
    if (position := turn.account.positions.get(market.key)) is not None:
        price = quote.bid if position.side == "long" else quote.ask
        if _reaches_stop(position, price):
            turn.exit_at_quote(position, position.qty, "stop")
        elif position.target is not None and (price - position.target) * position.sign > 0:
            fill = maker_fill(position.target, position.qty, quote, market.costs, at_ms, price)
            turn.fill_exit(position, position.qty, fill, "target")


def react_to_print(turn: Turn, market: Market, trade: Print) -> None:
    quote, costs, at_ms = market.quote, market.costs, market.time_ms
    assert quote is not None
    if (order := _live_order(turn, market, trade.at_ms)) is not None:
        assert order.price is not None
        if order.type == "limit" and trade.at_ms > order.placed_ms and (trade.price - order.price) * order.sign < 0:
            turn.fill_entry(order, maker_fill(order.price, order.qty, quote, costs, at_ms, trade.price, by_trade=True))
    elif (position := turn.account.positions.get(market.key)) is not None:
        target = position.target
        if target is not None and trade.at_ms > position.target_set_ms and (trade.price - target) * position.sign > 0:
            fill = maker_fill(target, position.qty, quote, costs, at_ms, trade.price, by_trade=True)
            turn.fill_exit(position, position.qty, fill, "target")


def react_to_bar(turn: Turn, market: Market, bar: Bar, *, recovered: bool) -> None:
    """A bar is one update. Where its order of prices is unknown, the account gets the worse case."""
    channel = RECOVERED_CHANNEL if recovered else BAR_CHANNEL
    if (order := _live_order(turn, market, bar.start_ms)) is not None:
        seen = _as_seen_from(bar, order.placed_ms)
        if seen is None or not _passes_entry(order, seen):
            return
        if recovered:
            turn.cancel(order, "feed_gap", bar.last_ms)
            return
        _fill_entry_from_bar(turn, order, market, seen)
        if (position := turn.account.positions.get(market.key)) is not None:
            _stop_from_bar(turn, position, market, seen, channel)
    elif (position := turn.account.positions.get(market.key)) is not None:
        # Size added after a bar ended cannot leave at that bar's prices.
        if bar.last_ms < position.sized_ms:
            return
        seen = _as_seen_from(bar, position.stop_set_ms)
        if seen is not None and _stop_from_bar(turn, position, market, seen, channel):
            return
        is_entry_bar = not recovered and position.opened_ms >= bar.start_ms
        if not is_entry_bar and (seen := _as_seen_from(bar, position.target_set_ms)) is not None:
            _target_from_bar(turn, position, market, seen, channel)


def _live_order(turn: Turn, market: Market, at_ms: int) -> Order | None:
    order = turn.account.orders.get(market.key)
    if order is not None and order.expires_ms is not None and order.expires_ms <= at_ms:
        turn.cancel(order, "expired", order.expires_ms)
        return None
    return order


def _reaches_stop(position: Position, price: Decimal) -> bool:
    return (price - position.stop) * position.sign <= 0


def _as_seen_from(bar: Bar, set_ms: int) -> Bar | None:
    """A bar that began before something was set counts for it as if its close were its only price."""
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


def _fill_entry_from_bar(turn: Turn, order: Order, market: Market, bar: Bar) -> None:
    assert order.price is not None
    if order.type == "limit":
        through = bar.low if order.side == "buy" else bar.high
        quote = _quote_at(bar, order.price, BAR_CHANNEL)
        turn.fill_entry(order, maker_fill(order.price, order.qty, quote, market.costs, bar.last_ms, through))
    else:
        price = max(order.price, bar.open) if order.side == "buy" else min(order.price, bar.open)
        trigger_breakout(turn, order, market, _quote_at(bar, price, BAR_CHANNEL), bar.last_ms)


def _stop_from_bar(turn: Turn, position: Position, market: Market, bar: Bar, channel: str) -> bool:
    long = position.side == "long"
    if not _reaches_stop(position, bar.low if long else bar.high):
        return False
    price = min(position.stop, bar.open) if long else max(position.stop, bar.open)
    fill = taker_fill(-position.sign, position.qty, _quote_at(bar, price, channel), market.costs, bar.last_ms)
    turn.fill_exit(position, position.qty, fill, "stop")
    return True


def _target_from_bar(turn: Turn, position: Position, market: Market, bar: Bar, channel: str) -> None:
    best = bar.high if position.side == "long" else bar.low
    if position.target is not None and (best - position.target) * position.sign > 0:
        quote = _quote_at(bar, position.target, channel)
        fill = maker_fill(position.target, position.qty, quote, market.costs, bar.last_ms, best)
        turn.fill_exit(position, position.qty, fill, "target")


def _quote_at(bar: Bar, price: Decimal, channel: str) -> Quote:
    return Quote(bar.market, bar.last_ms, price, price, channel)
