"""What a price update does to a position: the exit that it fills, and how it moves a trailing or break-even stop."""

from decimal import Decimal
from typing import NamedTuple

from msgspec.structs import replace

from app.engine.fills import on_tick, taker_fill
from app.engine.orders import ExitReason, Fill, Position
from app.engine.prices import Bar, Instrument, Quote
from app.engine.rulebook import Costs
from app.engine.triggers.trails import tightened, trailed
from app.engine.triggers.updates import PriceUpdate


class Exit(NamedTuple):
    qty: Decimal
    fill: Fill
    reason: ExitReason


def next_exit(position: Position, update: PriceUpdate, costs: Costs, *, has_grown: bool = False) -> Exit | None:
    """The stop, or else the nearest target, or else the time limit. `has_grown` means by this same update."""
    # Size added after a bar ended cannot exit at that bar's prices.
    if update.is_bar and update.at_ms < position.sized_ms:
        return None
    sign, at_ms = -position.sign, max(update.at_ms, position.sized_ms)
    at_target = None
    # The bar in which size was bought may have been at the target before that.
    is_too_soon = update.is_bar and not update.recovered and (has_grown or position.opened_ms >= update.start_ms)
    if position.target is not None and not is_too_soon and (seen := update.seen_from(position.target_set_ms)):
        target = position.targets[0]
        qty = min(target.qty or position.qty, position.qty)
        if (resting := seen.limit_fill(sign, target.price, qty, costs)) is not None:
            at_target = Exit(qty, replace(resting, at_ms=at_ms), "target")
    if (quote := _stop_quote(position, update)) is not None:
        price = quote.ask if sign > 0 else quote.bid
        # That bar can trail the stop past a target, which a real account would have left at first.
        if at_target is None or (price - at_target.fill.price) * position.sign <= 0:
            fill = taker_fill(sign, position.qty, quote, costs, at_ms)
            if not position.has_reached_stop(price):
                fill = replace(fill, through=position.passed)
            return Exit(position.qty, fill, "stop")
    if at_target is not None:
        return at_target
    if position.is_due(update.start_ms) and not update.recovered and (quote := update.first_quote()):
        return Exit(position.qty, taker_fill(sign, position.qty, quote, costs, at_ms), "time")
    return None


def followed(position: Position, update: PriceUpdate, instrument: Instrument) -> Position:
    """The position once the update's best price has moved its stop. Call it only after `next_exit`."""
    plan = position.plan
    if plan.trail is None and plan.breakeven_at is None:
        return position
    seen = update.seen_from(max(position.opened_ms, plan.set_ms))
    if seen is None or (best := seen.best(-position.sign)) is None:
        return position
    moved = _at_breakeven(trailed(position, best, update.at_ms), best, update.at_ms, instrument)
    last = update.last(-position.sign)
    if update.is_bar and moved.stop != position.stop and moved.has_reached_stop(last):
        # The close came after the best price, so the stop has fired. At what price is unknown until the next open.
        return replace(moved, passed=last)
    return moved


def breakeven_stop(sign: int, entry_price: Decimal, instrument: Instrument) -> Decimal:
    return on_tick(entry_price, instrument, up=sign > 0)


def may_hide_stop(position: Position, bar: Bar) -> bool:
    """Whether the bar reached the stop but began before it was set, so that either may have come first."""
    is_mixed = bar.start_ms < position.stop_set_ms <= bar.last_ms
    return is_mixed and position.has_reached_stop(bar.low if position.side == "long" else bar.high)


def _stop_quote(position: Position, update: PriceUpdate) -> Quote | None:
    sign, earlier = -position.sign, position.stop_before
    has_moved_meanwhile = update.start_ms < position.stop_set_ms <= update.at_ms
    if earlier is not None and has_moved_meanwhile and (quote := update.stop_quote(sign, earlier)):
        return quote
    if (seen := update.seen_from(position.stop_set_ms)) is None:
        return None
    return seen.stop_quote(sign, position.stop) if position.passed is None else seen.first_quote()


def _at_breakeven(position: Position, best: Decimal, at_ms: int, instrument: Instrument) -> Position:
    level, sign = position.plan.breakeven_at, position.sign
    if level is None or (best - level) * sign < 0:
        return position
    stop = breakeven_stop(sign, position.entry_price, instrument)
    # A jump or an add can leave the entry price beyond the level. The move then waits, or it would close the trade.
    if (best - stop) * sign <= 0:
        return position
    return tightened(replace(position, plan=position.plan.but(breakeven_at=None)), stop, at_ms)
