"""Entry orders, which open a trade: rounding, sizing and checking one, then filling it or leaving it to wait."""

from collections.abc import Callable
from decimal import Decimal

from app.engine import events, risk
from app.engine.commands import Enter
from app.engine.fills import expected_terms, fresh_loss, on_tick, slipped, taker_fill, taker_price
from app.engine.markets import Market
from app.engine.money import ZERO, plain, round_down, round_up
from app.engine.orders import Order
from app.engine.prices import Instrument, Quote
from app.engine.refusal import Code, Refusal
from app.engine.transaction import AccountTransaction


def enter(txn: AccountTransaction, command: Enter, market: Market, quote: Quote) -> Order:
    _check_may_enter(txn, market)
    if command.stop is None:
        raise Refusal(
            Code.STOP_REQUIRED,
            "Every entry needs a stop.",
            field="stop",
            hint=f"a stop below {plain(quote.bid)}" if command.side == "buy" else f"a stop above {plain(quote.ask)}",
        )
    sign = 1 if command.side == "buy" else -1
    instrument, costs = market.instrument, market.costs
    stop = round_stop(sign, command.stop, instrument)
    target = command.target and round_target(sign, command.target, instrument)
    price = command.price and _round(command.price, instrument, "price", up=sign < 0)

    waits = price is not None and not _is_reached(command.type, sign, price, quote)
    if waits:
        assert price is not None
        fill_price, fee_rate = expected_terms(sign, price, command.type == "limit", costs)
        risk.check_stop_side(sign, stop, price, "the entry's price")
        risk.check_target_side(sign, target, fill_price, "the entry's price")
    else:
        fill_price, fee_rate = taker_price(sign, quote, costs), costs.taker_fee
        _check_sides_at_quote(sign, stop, target, quote, fill_price)

    qty = _size(txn, command, market, sign, fill_price, fee_rate, stop)
    order = Order(
        id=txn.next_id("ord"),
        market=market.key,
        side=command.side,
        type=command.type,
        intent="entry",
        status="waiting",
        qty=qty,
        placed_ms=market.time_ms,
        price=price,
        stop=stop,
        target=target,
        max_risk=command.max_risk,
        expires_ms=market.time_ms + command.expires_in_ms if waits and command.expires_in_ms else None,
        remark=command.remark,
    )
    check_least_size(qty, fill_price, instrument, command.unit)
    _check_limits(txn, order, market, fill_price, fee_rate)
    if not waits:
        return txn.fill_entry(order, taker_fill(sign, qty, quote, costs, market.time_ms))
    txn.emit(events.OrderWaiting(order), market.time_ms, market.key)
    return order


def trigger_breakout(txn: AccountTransaction, order: Order, market: Market, quote: Quote, at_ms: int) -> None:
    """A triggered breakout fills as a market order. If a rule refuses it, it is cancelled with that reason."""
    assert order.stop is not None
    txn.review()
    if market.key not in txn.account.orders:
        return
    fill = taker_fill(order.sign, order.qty, quote, market.costs, at_ms)
    try:
        _check_sides_at_quote(order.sign, order.stop, order.target, quote, fill.price)
        check_least_size(order.qty, fill.price, market.instrument, "qty")
        _check_limits(txn, order, market, fill.price, fill.fee_rate)
    except Refusal as refusal:
        txn.cancel(order, refusal.code.value, at_ms)
    else:
        txn.fill_entry(order, fill)


def round_stop(sign: int, stop: Decimal, instrument: Instrument) -> Decimal:
    return _round(stop, instrument, "stop", up=sign > 0)


def round_target(sign: int, target: Decimal, instrument: Instrument) -> Decimal:
    return _round(target, instrument, "target", up=sign < 0)


def check_listed(market: Market) -> None:
    if market.is_context:
        raise Refusal(
            Code.UNKNOWN_MARKET,
            f"{market.instrument.symbol} is shown in the snapshot as context, and cannot be traded in this league.",
            field="symbol",
            hint="GET /api/markets, or the list_markets tool, has those that can.",
        )
    if not market.listed:
        raise Refusal(
            Code.UNKNOWN_MARKET,
            f"{market.instrument.symbol} on {market.instrument.venue} is no longer listed, and takes no new risk.",
            field="symbol",
            hint="Open positions there can still be amended and closed.",
        )


def check_least_size(qty: Decimal, price: Decimal, instrument: Instrument, field: str) -> None:
    if qty <= 0 or qty < instrument.min_qty or qty * price < instrument.min_notional:
        raise Refusal(
            Code.SIZE_TOO_SMALL,
            f"The size rounds down to {plain(qty)}, worth ${qty * price:.2f}. {instrument.symbol} trades in steps of "
            f"{plain(instrument.step)}, from a size of {plain(instrument.min_qty)} "
            f"and a value of ${plain(instrument.min_notional)}.",
            field=field,
            hint=f"smallest qty: {plain(_least_qty(price, instrument))}",
        )


def check_with_size_hint(check: Callable[[Decimal], None], qty: Decimal, price: Decimal, market: Market) -> None:
    try:
        check(qty)
    except Refusal as refusal:
        largest = risk.largest_passing(check, qty, market.instrument.step)
        if largest >= _least_qty(price, market.instrument):
            refusal.hint = f"largest qty: {plain(largest)}"
        else:
            refusal.hint = "No size passes as things stand: tighten a stop, declare less max_risk, or close something."
        raise


def _least_qty(price: Decimal, instrument: Instrument) -> Decimal:
    least = max(instrument.step, instrument.min_qty, instrument.min_notional / price)
    return round_up(least, instrument.step)


def _round(price: Decimal, instrument: Instrument, field: str, *, up: bool) -> Decimal:
    rounded = on_tick(price, instrument, up=up)
    if not rounded:
        raise Refusal(
            Code.INVALID_REQUEST,
            f"The {field} {plain(price)} is less than one tick of {instrument.symbol}, {plain(instrument.tick)}.",
            field=field,
        )
    return rounded


def _is_reached(entry_type: str, sign: int, price: Decimal, quote: Quote) -> bool:
    beyond = ((quote.ask if sign > 0 else quote.bid) - price) * sign
    return beyond <= 0 if entry_type == "limit" else beyond >= 0


def _check_may_enter(txn: AccountTransaction, market: Market) -> None:
    risk.check_standing(txn.account, txn.now_ms)
    check_listed(market)
    symbol = market.instrument.symbol
    if (position := txn.account.positions.get(market.key)) is not None:
        raise Refusal(
            Code.POSITION_EXISTS,
            f"You are already {position.side} {plain(position.qty)} {symbol}; a market holds one position at a time.",
            hint=f"Add to, amend or close position {position.id}.",
        )
    if (order := txn.account.orders.get(market.key)) is not None:
        raise Refusal(
            Code.POSITION_EXISTS,
            f"You already have an entry waiting in {symbol}; a market holds one position or waiting entry at a time.",
            hint=f"Cancel order {order.id} first.",
        )


def _check_sides_at_quote(sign: int, stop: Decimal, target: Decimal | None, quote: Quote, fill_price: Decimal) -> None:
    risk.check_stop_side(sign, stop, *exit_side(sign, quote))
    risk.check_target_side(sign, target, fill_price, "the fill price")


def exit_side(sign: int, quote: Quote) -> tuple[Decimal, str]:
    return (quote.bid, "the bid") if sign > 0 else (quote.ask, "the ask")


def _size(
    txn: AccountTransaction, command: Enter, market: Market, sign: int, price: Decimal, fee_rate: Decimal, stop: Decimal
) -> Decimal:
    step, costs = market.instrument.step, market.costs
    match command.unit:
        case "qty":
            return round_down(command.size, step)
        case "notional":
            return round_down(command.size / price, step)
        case "equity_pct":
            # Without leverage the fee comes out of the share, so that shares adding up to 100% all pass.
            unit_cost = price if txn.rules.limits.leverage > 1 else price * (1 + fee_rate)
            return round_down(txn.account.equity(txn.mids) * command.size / 100 / unit_cost, step)
        case "risk":
            exit_price = slipped(stop, -sign, costs)
            unit_loss = (price - exit_price) * sign + price * fee_rate + exit_price * costs.taker_fee
            # Cash is rounded, so the exact answer can lie a step to either side of this estimate.
            nearest = round_down(command.size / unit_loss, step)
            for qty in (nearest + step, nearest):
                if fresh_loss(sign, qty, price, fee_rate, stop, costs) <= command.size:
                    return qty
            return nearest - step


def _check_limits(txn: AccountTransaction, order: Order, market: Market, price: Decimal, fee_rate: Decimal) -> None:
    others = risk.exposure(txn.account, txn.mids, txn.rules, apart_from=market.key)
    stop, sign = order.stop, order.sign
    assert stop is not None

    def check(qty: Decimal) -> None:
        loss = fresh_loss(sign, qty, price, fee_rate, stop, market.costs)
        if not loss:
            raise Refusal(Code.SIZE_TOO_SMALL, "This trade risks nothing at its stop, so it would have no R.")
        risk.check_limits(others, max(loss, order.max_risk or ZERO), loss, qty * price, txn.rules.limits)

    check_with_size_hint(check, order.qty, price, market)
    risk.check_position_count(others, txn.rules.limits)
