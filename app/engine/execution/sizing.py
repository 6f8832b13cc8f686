"""Rounding an order's prices and size, and the hints that say which size would pass."""

from collections.abc import Callable
from decimal import Decimal
from typing import Literal, TypeVar

from app.engine import risk
from app.engine.commands import SizeUnit
from app.engine.depth import Pricing
from app.engine.fills import fresh_loss, on_tick, slipped
from app.engine.markets import Market
from app.engine.money import plain, round_down, round_up
from app.engine.prices import Instrument
from app.engine.refusal import Code, Refusal
from app.engine.rulebook import Costs
from app.engine.transaction import AccountTransaction

_Result = TypeVar("_Result")


def round_price(price: Decimal, instrument: Instrument, field: str, *, up: bool) -> Decimal:
    rounded = on_tick(price, instrument, up=up)
    if not rounded:
        raise Refusal(
            Code.INVALID_REQUEST,
            f"The {field} {plain(price)} is less than one tick of {instrument.symbol}, {plain(instrument.tick)}.",
            field=field,
        )
    return rounded


def round_stop(sign: int, stop: Decimal, instrument: Instrument) -> Decimal:
    return round_price(stop, instrument, "stop", up=sign > 0)


def round_target(sign: int, target: Decimal, instrument: Instrument, field: str = "target") -> Decimal:
    return round_price(target, instrument, field, up=sign < 0)


def qty_of(
    txn: AccountTransaction,
    size: Decimal,
    unit: SizeUnit,
    sign: int,
    pricing: Pricing,
    stop: Decimal,
    step: Decimal,
    costs: Costs,
) -> Decimal:
    """The largest size that is within `size` at the price that it would itself get."""
    if unit == "qty":
        return round_down(size, step)

    def at(price: Decimal) -> Decimal:
        return _qty_at(txn, size, unit, sign, price, pricing.flat.fee_rate, stop, step, costs)

    def fits(qty: Decimal) -> bool:
        return qty <= at(pricing.price(qty))

    most = at(pricing.flat.price)
    if pricing.price(most + step) == pricing.flat.price:
        return most
    # A worse price makes a sale worth less, so more of it fits.
    while (more := at(pricing.price(most + step))) > most:
        most = more
    return risk.largest_multiple(fits, most, step)


def _qty_at(
    txn: AccountTransaction,
    size: Decimal,
    unit: Literal["notional", "equity_pct", "risk", "risk_pct"],
    sign: int,
    price: Decimal,
    fee_rate: Decimal,
    stop: Decimal,
    step: Decimal,
    costs: Costs,
) -> Decimal:
    match unit:
        case "notional":
            return round_down(size / price, step)
        case "equity_pct":
            # Without leverage the fee comes out of the share, so that shares adding up to 100% all pass.
            unit_cost = price if txn.rules.limits.leverage > 1 else price * (1 + fee_rate)
            return round_down(txn.account.equity(txn.mids) * size / 100 / unit_cost, step)
        case "risk" | "risk_pct":
            dollars = size if unit == "risk" else txn.account.equity(txn.mids) * size / 100
            exit_price = slipped(stop, -sign, costs)
            unit_loss = (price - exit_price) * sign + price * fee_rate + exit_price * costs.taker_fee
            # Cash is rounded, so the exact answer can lie a step to either side of this estimate.
            nearest = round_down(dollars / unit_loss, step)
            for qty in (nearest + step, nearest):
                if fresh_loss(sign, qty, price, fee_rate, stop, costs) <= dollars:
                    return qty
            return nearest - step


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


def check_with_size_hint(check: Callable[[Decimal], _Result], qty: Decimal, price: Decimal, market: Market) -> _Result:
    try:
        return check(qty)
    except Refusal as refusal:
        largest = risk.largest_passing(check, qty, market.instrument.step)
        if largest >= _least_qty(price, market.instrument):
            refusal.hint = f"largest qty: {plain(largest)}"
        elif refusal.code is Code.BOOK_TOO_THIN:
            refusal.hint = "No size passes as things stand: try again, or with a limit order that waits."
        else:
            refusal.hint = "No size passes as things stand: tighten a stop, declare less max_risk, or close something."
        raise


def _least_qty(price: Decimal, instrument: Instrument) -> Decimal:
    least = max(instrument.step, instrument.min_qty, instrument.min_notional / price)
    return round_up(least, instrument.step)
