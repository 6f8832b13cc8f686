"""Managing an open trade: adds, amends and closes."""

from decimal import Decimal

from msgspec.structs import replace

from app.engine import entries, events, risk
from app.engine.accounts import enlarged
from app.engine.commands import Add, Amend, Close
from app.engine.fills import fresh_loss, loss_at_stop, taker_fill, taker_price
from app.engine.markets import Market
from app.engine.money import plain, round_down
from app.engine.orders import Order, Position, Trade
from app.engine.prices import Quote
from app.engine.refusal import Code, Refusal
from app.engine.transaction import AccountTransaction


def add(txn: AccountTransaction, command: Add, position: Position, market: Market, quote: Quote) -> Order:
    risk.check_standing(txn.account, txn.now_ms)
    entries.check_listed(market)
    sign, costs = position.sign, market.trade_costs(position)
    stop = _new_stop(position, command.stop, market, quote)
    price = taker_price(sign, quote, costs)
    qty = round_down(command.size if command.unit == "qty" else command.size / price, market.instrument.step)
    entries.check_least_size(qty, price, market.instrument, command.unit)
    others = risk.exposure(txn.account, txn.mids, txn.rules, apart_from=market.key)

    def check(added: Decimal) -> None:
        whole = enlarged(position, added, taker_fill(sign, added, quote, costs, market.time_ms), stop)
        loss = loss_at_stop(whole, costs)
        risk.check_risk_budget(loss, position.risk, "With this add the trade")
        # Otherwise open profit could fund a far larger position, whose R would still divide by the first risk.
        afresh = fresh_loss(sign, whole.qty, price, costs.taker_fee, stop, costs)
        risk.check_risk_budget(afresh, position.risk, "The whole position, entered afresh at this quote,")
        value = position.qty * txn.mids[market.key] + added * price
        risk.check_limits(others, position.risk, loss, value, txn.rules.limits)

    entries.check_with_size_hint(check, qty, price, market)
    return txn.fill_add(position, qty, taker_fill(sign, qty, quote, costs, market.time_ms), stop, command.remark)


def amend(txn: AccountTransaction, command: Amend, position: Position, market: Market, quote: Quote) -> None:
    sign = position.sign
    stop = _new_stop(position, command.stop, market, quote)
    if (position.stop - stop) * sign > 0:
        _check_wider_stop(txn, position, stop, market)
    target = None if command.clear_target else position.target
    if command.target is not None:
        target = entries.round_target(sign, command.target, market.instrument)
        risk.check_target_side(sign, target, *entries.exit_side(sign, quote))
    if command.tighten_only and ((stop - position.stop) * sign <= 0 or target != position.target):
        raise Refusal(Code.RATE_LIMITED, "Over a limit, an amend may only tighten the stop.")
    txn.emit(events.PositionAmended(position.id, market.key, stop, target, command.remark), market.time_ms, market.key)


def close(
    txn: AccountTransaction, command: Close, position: Position, market: Market, quote: Quote
) -> tuple[Order, Trade | None]:
    if command.qty is not None:
        field, wanted = "qty", command.qty
    else:
        field, wanted = "fraction", position.qty * (1 if command.fraction is None else command.fraction)
    # The venue may have coarsened its step since the entry, and the whole position must always be closable.
    qty = wanted if wanted == position.qty else round_down(wanted, market.instrument.step)
    if qty <= 0:
        raise Refusal(
            Code.SIZE_TOO_SMALL,
            f"The size to close, {plain(wanted)}, rounds down to zero at a step of {plain(market.instrument.step)}.",
            field=field,
            hint=f"smallest qty: {plain(min(market.instrument.step, position.qty))}; give no size to close it all",
        )
    if qty > position.qty:
        raise Refusal(
            Code.INVALID_REQUEST,
            f"You asked to close {plain(qty)}, and the position holds {plain(position.qty)}.",
            field=field,
            hint=f"largest qty: {plain(position.qty)}; give no size to close it all",
        )
    return txn.exit_at_quote(position, qty, "close", command.remark, quote)


def _new_stop(position: Position, wanted: Decimal | None, market: Market, quote: Quote) -> Decimal:
    stop = position.stop if wanted is None else entries.round_stop(position.sign, wanted, market.instrument)
    risk.check_stop_side(position.sign, stop, *entries.exit_side(position.sign, quote))
    return stop


def _check_wider_stop(txn: AccountTransaction, position: Position, stop: Decimal, market: Market) -> None:
    risk.check_standing(txn.account, txn.now_ms)
    others = risk.exposure(txn.account, txn.mids, txn.rules, apart_from=market.key)
    value, costs = position.qty * txn.mids[market.key], market.trade_costs(position)

    def check(widening: Decimal) -> None:
        loss = loss_at_stop(replace(position, stop=position.stop - widening * position.sign), costs)
        risk.check_risk_budget(loss, position.risk, "With this stop the trade")
        risk.check_limits(others, position.risk, loss, value, txn.rules.limits)

    widening = abs(position.stop - stop)
    try:
        check(widening)
    except Refusal as refusal:
        room = risk.largest_passing(check, widening, market.instrument.tick)
        widest = entries.round_stop(position.sign, position.stop - room * position.sign, market.instrument)
        refusal.field, refusal.hint = "stop", f"widest stop: {plain(widest)}"
        raise
