"""A trade's ledger entries as steps, each with the stop and the targets that stood after it."""

from collections.abc import Iterable
from decimal import Decimal

from msgspec import Struct

from app.engine.events import (
    LedgerEntry,
    OrderCancelled,
    OrderFilled,
    OrderWaiting,
    PositionAmended,
    PositionSplit,
)
from app.engine.orders import Order
from app.web.formats import exact, minute, price


class Step(Struct, frozen=True):
    """`order` is set for a fill."""

    at_ms: int
    words: str
    stop: Decimal | None
    targets: tuple[Decimal, ...]
    remark: str | None = None
    order: Order | None = None


def steps_of(entries: Iterable[LedgerEntry]) -> list[Step]:
    steps: list[Step] = []
    for entry in entries:
        if (step := _step(entry, steps[-1] if steps else Step(0, "", None, ()))) is not None:
            steps.append(step)
    return steps


def _step(entry: LedgerEntry, before: Step) -> Step | None:
    at_ms, stop, targets = entry.at_ms, before.stop, before.targets
    match entry.event:
        case OrderFilled(order=order) if order.fill is not None:
            if order.intent == "entry":
                targets = _targets(order)
            return Step(order.fill.at_ms, _filled(order), order.stop or stop, targets, order.remark, order)
        case OrderWaiting(order=order):
            words = f"Placed a waiting add of {exact(order.qty)} at {price(order.price)}"
            return Step(at_ms, words, stop, targets, order.remark)
        case OrderCancelled(order=order):
            return Step(at_ms, f"The waiting add at {price(order.price)} was cancelled", stop, targets)
        case PositionAmended(unwatched=span) if span is not None:
            words = f"The league could not check the stop from {minute(span.from_ms)} to {minute(span.to_ms)}"
            return Step(at_ms, words, stop, targets)
        case PositionAmended() as amended:
            return Step(at_ms, _amended(amended, before), amended.stop, _targets(amended), amended.remark)
        case PositionSplit() as split:
            return Step(
                at_ms, f"The shares split {split.numerator} for {split.denominator}", split.stop, _targets(split)
            )
    return None


def _targets(levels: Order | PositionAmended | PositionSplit) -> tuple[Decimal, ...]:
    return () if levels.target is None else (levels.target,)


def _filled(order: Order) -> str:
    assert order.fill is not None
    deal = f"{'bought' if order.side == 'buy' else 'sold'} {exact(order.qty)} at {price(order.fill.price)}"
    cause = {"entry": "Entered", "add": "Added"}.get(order.intent)
    return f"{cause or {'stop': 'Stopped out', 'target': 'Reached a target'}.get(order.type, 'Closed')}: {deal}"


def _amended(amended: PositionAmended, before: Step) -> str:
    changes = []
    if amended.stop != before.stop:
        changes.append(f"moved the stop to {price(amended.stop)}")
    if (targets := _targets(amended)) != before.targets:
        listed = " and ".join(map(price, targets))
        changes.append(f"set the target{'s' if targets[1:] else ''} to {listed}" if targets else "removed the target")
    return (", and ".join(changes) or "changed the plan").capitalize()
