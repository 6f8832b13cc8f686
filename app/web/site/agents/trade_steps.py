"""A trade's ledger entries as steps, each with the position as it stood afterwards."""

from collections.abc import Iterable
from decimal import Decimal

from msgspec import Struct
from msgspec.structs import replace

from app.engine import events
from app.engine.accounts import Account, apply
from app.engine.money import ZERO
from app.engine.orders import Order, Position
from app.web.formats import exact, minute, period, price

_CAUSES = {"entry": "Entered", "add": "Added", "stop": "Stopped out", "target": "Reached a target"}


class Step(Struct, frozen=True):
    """`order` is set for a fill."""

    at_ms: int
    words: str
    position: Position
    remark: str | None = None
    order: Order | None = None

    @property
    def targets(self) -> list[Decimal]:
        return [target.price for target in self.position.targets]


def steps_of(entries: Iterable[events.LedgerEntry]) -> list[Step]:
    """`entries` are one trade's, from its first fill."""
    account, steps = Account(0), list[Step]()
    for entry in entries:
        if isinstance(entry.event, events.OrderFilled | events.PositionAmended | events.PositionSplit):
            account = apply(account, entry)
        (position,) = account.positions.values()
        # Where a long trade's middle is left out, its exits can exceed its adds.
        if position.qty < 0:
            account = account.with_position(position := replace(position, qty=ZERO))
        if (step := _step(entry, steps[-1].position if steps else position, position)) is not None:
            steps.append(step)
    return steps


def _step(entry: events.LedgerEntry, before: Position, after: Position) -> Step | None:
    at_ms = entry.at_ms
    match entry.event:
        case events.OrderFilled(order=order) if order.fill is not None:
            cause = _CAUSES.get(order.type if order.intent == "exit" else order.intent, "Closed")
            deal = f"{'bought' if order.side == 'buy' else 'sold'} {exact(order.qty)} at {price(order.fill.price)}"
            return Step(order.fill.at_ms, f"{cause}: {deal}", after, order.remark, order)
        case events.OrderWaiting(order=order):
            return Step(at_ms, f"Placed a waiting add of {_terms(order)}", after, order.remark)
        case events.OrderAmended(order=order, remark=remark):
            return Step(at_ms, f"Changed a waiting add to {_terms(order)}", after, remark)
        case events.OrderCancelled(order=order):
            return Step(at_ms, f"The waiting add of {_terms(order)} was cancelled", after)
        case events.PositionAmended(unwatched=span) if span is not None:
            words = f"The league could not check the stop from {minute(span.from_ms)} to {minute(span.to_ms)}"
            return Step(at_ms, words, after)
        case events.PositionAmended(breakeven=reached) if reached is not None:
            return Step(
                at_ms, f"Break-even: the price reached {price(reached)}, and the stop is {price(after.stop)}", after
            )
        case events.PositionAmended(remark=remark):
            return Step(at_ms, _changes(before, after), after, remark)
        case events.PositionSplit(numerator=new, denominator=old):
            return Step(at_ms, f"The shares split {new} for {old}", after)
    return None


def _terms(order: Order) -> str:
    return f"{exact(order.qty)} at {price(order.price)}"


def _changes(before: Position, after: Position) -> str:
    old, new = _settings(before), _settings(after)
    # The ledger lacks a trail's own moves, so it cannot say who moved such a stop.
    moved = "the stop is now" if before.plan.trail else "moved the stop to"
    changes = [f"{moved} {price(after.stop)}"] if after.stop != before.stop else []
    changes += [
        f"set the {name} to {new[name]}" if new[name] else f"removed the {name}"
        for name in new
        if new[name] != old[name]
    ]
    return (", ".join(changes) or "changed nothing").capitalize()


def _settings(position: Position) -> dict[str, str]:
    plan = position.plan
    return {
        "target": " and ".join(price(target.price) for target in position.targets),
        "break-even price": price(plan.breakeven_at) if plan.breakeven_at else "",
        "trail": f"{exact(plan.trail.pct)}%" if plan.trail else "",
        "time limit": period(plan.max_hold_ms) if plan.max_hold_ms else "",
    }
