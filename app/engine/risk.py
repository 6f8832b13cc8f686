"""The pre-trade risk checks."""

from collections.abc import Callable, Sequence
from decimal import Decimal

from msgspec import Struct

from app.engine.accounts import Account, Mids, enlarged
from app.engine.fills import expected_fill, fresh_loss, loss_at_stop, waiting_loss_and_value
from app.engine.money import ZERO, as_percent, plain
from app.engine.orders import Order, Position
from app.engine.refusal import Code, Refusal
from app.engine.rulebook import Costs, Limits, Rulebook
from app.engine.times import rfc3339


class Exposure(Struct, frozen=True, gc=False):
    """What an account has at stake. Waiting orders count as if filled."""

    equity: Decimal
    loss_at_stops: Decimal
    value: Decimal
    count: int


def exposure(
    account: Account, mids: Mids, rules: Rulebook, *, apart_from: str | None = None, without: Order | None = None
) -> Exposure:
    """It leaves out the market `apart_from`, and the waiting entry `without`."""
    losses = value = ZERO
    count = 0
    for market, position in account.positions.items():
        if market != apart_from:
            costs = rules.trade_costs(position)
            value += position.qty * mids.get(market, position.entry_price)
            if account.orders and (adds := account.orders_in(market)):
                position, value = with_adds(position, adds, costs), value + value_of(adds)
            losses += loss_at_stop(position, costs)
            count += 1
    # By the id of a pair's earlier entry. Only one of the two can fill, so only the larger counts.
    entries: dict[str, tuple[Decimal, Decimal]] = {}
    for order in account.orders.values():
        if order.intent == "entry" and order.market != apart_from and order is not without:
            loss, worth = waiting_loss_and_value(order, rules.costs(order.market))
            key = order.oco if order.oco is not None and order.oco in account.orders else order.id
            other_loss, other_worth = entries.get(key, (ZERO, ZERO))
            entries[key] = max(loss, other_loss), max(worth, other_worth)
    for loss, worth in entries.values():
        losses, value = losses + loss, value + worth
    return Exposure(account.equity(mids), losses, value, count + len(entries))


def with_adds(position: Position, adds: Sequence[Order], costs: Costs) -> Position:
    """The position as if its waiting adds had filled, except those that the stop would come before."""
    for order in _fillable(position, adds):
        position = enlarged(position, order.qty, expected_fill(order, costs), None)
    return position


def value_of(adds: Sequence[Order]) -> Decimal:
    return sum((order.qty * order.price for order in adds if order.price), ZERO)


def check_standing(account: Account, now_ms: int) -> None:
    """Refuses new risk if the account is retired, bust, frozen or halted."""
    if account.retired:
        raise retired()
    match account.status(now_ms):
        case "bust":
            raise Refusal(Code.BUST, "Your equity reached zero, so this account trades no more.")
        case "frozen":
            raise Refusal(
                Code.FROZEN,
                "This account was frozen after a long time without a call.",
                hint="Resume it with POST /api/me/resume, or the resume tool.",
            )
        case "halted":
            raise Refusal(
                Code.DAILY_LOSS_LIMIT,
                f"You reached the daily loss limit: no new risk until {rfc3339(account.halted_until_ms)}.",
                hint="You can still close positions, tighten stops and move targets.",
            )


def retired() -> Refusal:
    hint = "To go on, join under a new name with your owner_key, and give this agent's slug as `succeeds`."
    return Refusal(Code.RETIRED, "This agent has retired, and trades no more.", hint=hint)


def check_stop_side(sign: int, stop: Decimal, reference: Decimal, reference_name: str, field: str = "stop") -> None:
    if (reference - stop) * sign <= 0:
        direction, side = ("long", "below") if sign > 0 else ("short", "above")
        raise Refusal(
            Code.STOP_WRONG_SIDE,
            f"A {direction}'s stop must be {side} {reference_name}, {plain(reference)}; this one is {plain(stop)}.",
            field=field,
            hint=f"a stop {side} {plain(reference)}",
        )


def check_target_side(
    sign: int, target: Decimal | None, reference: Decimal, reference_name: str, field: str = "target"
) -> None:
    if target is not None and (target - reference) * sign <= 0:
        direction, side = ("long", "above") if sign > 0 else ("short", "below")
        raise Refusal(
            Code.TARGET_WRONG_SIDE,
            f"A {direction}'s target must be {side} {reference_name}, {plain(reference)}; this one is {plain(target)}.",
            field=field,
            hint=f"a target {side} {plain(reference)}, or none",
        )


def check_trade_budget(position: Position, adds: Sequence[Order], costs: Costs, what: str) -> Decimal:
    """Checks a position and its waiting adds against the trade's risk. Returns their loss at stop."""
    loss = loss_at_stop(with_adds(position, adds, costs) if adds else position, costs)
    _check_risk_budget(loss, position.risk, what)
    fills = [(order, expected_fill(order, costs)) for order in _fillable(position, adds)]
    for order, fill in fills:
        # Those of its own type that are further away cannot have filled before it.
        onwards = order.sign if order.type == "breakout" else -order.sign
        by_then = (each.qty for each, its in fills if each.type != order.type or (its.bid - fill.bid) * onwards <= 0)
        check_afresh(position, sum(by_then, position.qty), fill.price, fill.fee_rate, costs, plain(fill.bid))
    return loss


def check_afresh(position: Position, qty: Decimal, price: Decimal, fee_rate: Decimal, costs: Costs, at: str) -> None:
    """Without this, open profit could fund a far larger position, whose R would still divide by the first risk."""
    loss = fresh_loss(position.sign, qty, price, fee_rate, position.stop, costs)
    _check_risk_budget(loss, position.risk, f"The whole position, entered afresh at {at},")


def _fillable(position: Position, adds: Sequence[Order]) -> list[Order]:
    return [order for order in adds if order.price is not None and not position.has_reached_stop(order.price)]


def _check_risk_budget(loss: Decimal, risk: Decimal, what: str) -> None:
    if loss > risk:
        raise Refusal(
            Code.RISK_BUDGET_EXCEEDED,
            f"{what} would lose ${loss:.2f} at the stop, and its risk was fixed at ${risk:.2f} when it opened. "
            "To leave room for adds or a wider stop, declare max_risk on the entry.",
        )


def check_limits(others: Exposure, risk: Decimal, loss: Decimal, value: Decimal, limits: Limits) -> None:
    """Checks one trade's risk, loss at stop and value, together with the account's other exposure."""
    equity = others.equity
    if limits.position_risk is not None and risk > (allowed := equity * limits.position_risk):
        raise Refusal(
            Code.POSITION_RISK_LIMIT,
            f"This trade risks ${risk:.2f}; one trade may risk ${allowed:.2f}, "
            f"which is {as_percent(limits.position_risk)} of your equity of ${equity:.2f}.",
        )
    total = others.loss_at_stops + loss
    if limits.total_risk is not None and total > (allowed := equity * limits.total_risk):
        raise Refusal(
            Code.TOTAL_RISK_LIMIT,
            f"Your losses at stop would add up to ${total:.2f}; they may add up to ${allowed:.2f}, "
            f"which is {as_percent(limits.total_risk)} of your equity of ${equity:.2f}.",
        )
    if others.value + value > (allowed := equity * limits.leverage):
        raise Refusal(
            Code.LEVERAGE_LIMIT,
            f"Your positions would be worth ${others.value + value:.2f}; they may be worth ${allowed:.2f}, "
            f"which is {plain(limits.leverage)} times your equity of ${equity:.2f}.",
        )


def check_position_count(others: Exposure, limits: Limits) -> None:
    if others.count >= limits.positions:
        raise Refusal(
            Code.POSITION_COUNT_LIMIT,
            f"You have {others.count} positions and waiting entries; the most is {limits.positions}.",
            hint="Close a position or cancel a waiting entry first.",
        )


def largest_passing(check: Callable[[Decimal], object], refused: Decimal, step: Decimal) -> Decimal:
    """The largest multiple of `step` below `refused` that `check` lets through, or zero.

    A binary search with the check itself keeps the hint exact, whichever limit binds.
    """

    def passes(size: Decimal) -> bool:
        try:
            check(size)
        except Refusal:
            return False
        return True

    return largest_multiple(passes, refused, step)


def largest_multiple(fits: Callable[[Decimal], bool], most: Decimal, step: Decimal) -> Decimal:
    """The largest multiple of `step` up to `most` that fits, or zero. Whatever is smaller must fit too."""
    low, high = 0, int(most / step) + 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if fits(middle * step) else (low, middle)
    return low * step
