"""Turns a trading operation's input into the engine's command. The server and the backtester both use it."""

import math
from decimal import Decimal

from app.contract.inputs import invalid
from app.contract.trading import (
    AddToPosition,
    AmendOrder,
    AmendPosition,
    ClosePosition,
    PlaceOrder,
    PlanAmendment,
    PlanInput,
)
from app.engine import commands
from app.engine.commands import PlanTerms, SizeUnit
from app.engine.orders import EntryType

_UNITS: tuple[SizeUnit, ...] = ("qty", "notional", "risk", "equity_pct", "risk_pct")
_PLAN_FIELDS = PlanAmendment.model_fields.keys() - {"target", "clear_target"}


def enter_command(given: PlaceOrder, market: str) -> commands.Enter:
    unit, size = _one_size(given, _UNITS)
    return commands.Enter(
        market,
        given.side,
        size,
        given.stop,
        unit,
        _order_type(given, "entry"),
        given.price,
        given.target,
        given.max_risk,
        _ms(given.expires_in),
        given.stop_pct,
        _plan(given),
        given.reverse,
        given.oco and given.oco.lower(),
        dry_run=given.dry_run,
    )


def amend_command(given: AmendPosition, position_id: str) -> commands.Amend:
    _check_target_is_set_or_cleared(given)
    plan = _plan(given)
    if given.stop is None and given.target is None and not given.clear_target and plan is None:
        raise invalid("stop", "There is nothing to change.", "Give stop, target, clear_target or a part of the plan.")
    return commands.Amend(position_id, given.stop, given.target, given.clear_target, plan=plan, dry_run=given.dry_run)


def amend_order_command(given: AmendOrder, order_id: str) -> commands.AmendOrder:
    _check_target_is_set_or_cleared(given)
    unit, size = _one_size(given, _UNITS) if any(getattr(given, unit) for unit in _UNITS) else (_UNITS[0], None)
    command = commands.AmendOrder(
        order_id,
        size,
        unit,
        given.type,
        given.price,
        given.stop,
        given.stop_pct,
        given.target,
        given.clear_target,
        given.max_risk,
        _ms(given.expires_in),
        _plan(given),
        dry_run=given.dry_run,
    )
    if command == commands.AmendOrder(order_id, dry_run=given.dry_run):
        raise invalid("price", "There is nothing to change.", "Give a price, size, stop, expires_in or part of a plan.")
    return command


def add_command(given: AddToPosition, position_id: str) -> commands.Add:
    unit, size = _one_size(given, _UNITS[:3])
    kind = _order_type(given, "add")
    if kind == "market" and given.expires_in is not None:
        raise invalid("expires_in", "An add at the market does not wait.", "Give a price, or leave out expires_in.")
    return commands.Add(
        position_id, size, unit, given.stop, kind, given.price, _ms(given.expires_in), dry_run=given.dry_run
    )


def close_command(given: ClosePosition, position_id: str) -> commands.Close:
    if given.qty is not None and given.fraction is not None:
        raise invalid("fraction", "A close takes qty or fraction, not both.", "Give no size to close it all.")
    return commands.Close(position_id, given.qty, given.fraction, dry_run=given.dry_run)


def _one_size(given: PlaceOrder | AmendOrder | AddToPosition, units: tuple[SizeUnit, ...]) -> tuple[SizeUnit, Decimal]:
    sizes = [(unit, size) for unit in units if (size := getattr(given, unit)) is not None]
    if len(sizes) != 1:
        found = f"it has {' and '.join(unit for unit, _ in sizes)}" if sizes else "it has none above zero"
        field = sizes[1][0] if sizes else "qty"
        raise invalid(field, f"The order needs exactly one size, and {found}.", f"Give one of: {', '.join(units)}.")
    return sizes[0]


def _order_type(given: PlaceOrder | AddToPosition, what: str) -> EntryType:
    kind = given.type or ("market" if given.price is None else "limit")
    if kind == "market" and given.price is not None:
        hint = "Leave the price out, or set type to limit or breakout."
        raise invalid("price", f"A market {what} takes no price.", hint)
    if kind != "market" and given.price is None:
        raise invalid("price", f"A {kind} {what} needs a price.", "Give the price at which it should fill.")
    return kind


def _check_target_is_set_or_cleared(given: PlanAmendment) -> None:
    if given.target is not None and given.clear_target:
        raise invalid("clear_target", "A target cannot be both set and cleared.", "Give target or clear_target.")


def _plan(given: PlanInput) -> PlanTerms | None:
    if _PLAN_FIELDS.isdisjoint(given.model_fields_set):
        return None
    clears: tuple[bool, ...] = ()
    if isinstance(given, PlanAmendment):
        clears = given.clear_trail, given.clear_breakeven, given.clear_max_hold
    levels = given.breakeven_at, given.trail_pct, given.trail_from
    terms = PlanTerms(given.targets, given.target_fractions, *levels, _ms(given.max_hold), *clears)
    return None if terms == PlanTerms() else terms


def _ms(seconds: Decimal | None) -> int | None:
    return math.ceil(seconds * 1000) if seconds else None
