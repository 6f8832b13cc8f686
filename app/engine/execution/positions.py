"""Managing an open trade: amends and closes."""

from decimal import Decimal

from msgspec.structs import replace

from app.engine import risk
from app.engine.commands import Amend, Close, PlanTerms
from app.engine.execution import sizing
from app.engine.execution.entries import exit_side
from app.engine.execution.planning import Footing, check_one_kind_of_target, planned
from app.engine.markets import Market
from app.engine.money import plain, round_down
from app.engine.orders import Order, Position, Trade
from app.engine.plans import Target
from app.engine.prices import Quote
from app.engine.refusal import Code, Refusal, invalid
from app.engine.transaction import AccountTransaction
from app.engine.triggers.exits import followed
from app.engine.triggers.updates import QuoteUpdate


def amend(txn: AccountTransaction, command: Amend, position: Position, market: Market, quote: Quote) -> None:
    sign, terms = position.sign, command.plan
    check_one_kind_of_target(command.target, terms, clears=command.clear_target)
    keeps_trail = terms is None or not (terms.clear_trail or terms.trail_pct or terms.trail_from)
    stop = new_stop(position, command.stop, market, quote, keeps_trail=keeps_trail)
    if (position.stop - stop) * sign > 0:
        _check_wider_stop(txn, position, stop, market)
    amended = replace(position, stop=stop)
    if command.target is not None:
        target = sizing.round_target(sign, command.target, market.instrument)
        risk.check_target_side(sign, target, *exit_side(sign, quote))
        amended = amended.with_targets((Target(target),))
    elif command.clear_target:
        amended = amended.with_targets(())
    elif terms is not None and terms.target_fractions and not terms.targets:
        terms = replace(terms, targets=tuple(each.price for each in position.targets))
    if terms is not None:
        amended = _replanned(txn, amended, terms, market, quote)
    if command.tighten_only and not _only_tightens(position, amended):
        raise Refusal(Code.RATE_LIMITED, "Over a limit, an amend may only tighten the stop.")
    txn.amend(amended, market.time_ms, command.remark)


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


def new_stop(
    position: Position, wanted: Decimal | None, market: Market, quote: Quote, *, keeps_trail: bool = True
) -> Decimal:
    sign, trail = position.sign, position.plan.trail
    stop = position.stop if wanted is None else sizing.round_stop(sign, wanted, market.instrument)
    risk.check_stop_side(sign, stop, *exit_side(sign, quote))
    if keeps_trail and trail is not None and trail.best is not None and (position.stop - stop) * sign > 0:
        trailing = trail.stop_at(trail.best, sign)
        if (trailing - stop) * sign > 0:
            raise invalid(
                "stop",
                f"A stop at {plain(stop)} would do nothing: the trail holds it at {plain(trailing)}.",
                "To widen it, amend the position with clear_trail, or with a wider trail_pct, beside the stop.",
            )
    return stop


def _replanned(txn: AccountTransaction, position: Position, terms: PlanTerms, market: Market, quote: Quote) -> Position:
    sign, leaving = position.sign, exit_side(position.sign, quote)
    footing = Footing(market.instrument, sign, position.qty, position.entry_price, leaving, leaving[0])
    target, plan = planned(position.target, position.plan, terms, footing)
    if terms.breakeven_at and position.has_reached_stop(position.entry_price) and not txn.account.orders_in(market.key):
        raise invalid(
            "breakeven_at",
            f"breakeven_at would do nothing: the stop, {plain(position.stop)}, is at or past the entry price already.",
            "Leave it out.",
        )
    if terms.breakeven_at or terms.trail_pct or terms.trail_from:
        plan = plan.but(set_ms=market.time_ms)
    return followed(replace(position, target=target, plan=plan), QuoteUpdate(quote, market.time_ms), market.instrument)


def _only_tightens(old: Position, new: Position) -> bool:
    """A trail may come with it, since that tightens too."""
    is_rest_kept = (old.targets, old.plan.max_hold_ms) == (new.targets, new.plan.max_hold_ms)
    return is_rest_kept and (new.stop - old.stop) * old.sign > 0


def _check_wider_stop(txn: AccountTransaction, position: Position, stop: Decimal, market: Market) -> None:
    risk.check_standing(txn.account, txn.now_ms)
    others = risk.exposure(txn.account, txn.mids, txn.rules, apart_from=market.key)
    adds, costs = txn.account.orders_in(market.key), market.trade_costs(position)
    value = position.qty * txn.mids[market.key] + risk.value_of(adds)

    def check(widening: Decimal) -> None:
        widened = replace(position, stop=position.stop - widening * position.sign)
        loss = risk.check_trade_budget(widened, adds, costs, "With this stop the trade")
        risk.check_limits(others, position.risk, loss, value, txn.rules.limits)

    widening = abs(position.stop - stop)
    try:
        check(widening)
    except Refusal as refusal:
        room = risk.largest_passing(check, widening, market.instrument.tick)
        widest = sizing.round_stop(position.sign, position.stop - room * position.sign, market.instrument)
        refusal.field, refusal.hint = "stop", f"widest stop: {plain(widest)}"
        raise
