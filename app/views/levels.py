"""A trade's stop and targets as they moved, read from its ledger entries."""

from collections.abc import Iterable
from decimal import Decimal

from msgspec import Struct

from app.engine import events
from app.engine.accounts import Account, apply


class Levels(Struct, frozen=True, gc=False):
    """In force from `at_ms`. While `trail_pct` is set, the stop tightened in steps that the ledger does not hold."""

    at_ms: int
    stop: Decimal
    targets: tuple[Decimal, ...]
    trail_pct: Decimal | None


def levels_of(position_id: str, entries: Iterable[events.LedgerEntry]) -> list[Levels]:
    """`entries` start at or before the trade's first fill. Those of other trades are skipped, and may be missing."""
    account, history = Account(0), list[Levels]()
    for entry in entries:
        event = entry.event
        if isinstance(event, events.OrderFilled):
            owner, filled = event.order.position_id, event.order
        elif isinstance(event, events.PositionAmended | events.PositionSplit):
            owner, filled = event.position_id, None
        else:
            continue
        if owner != position_id:
            continue
        account = apply(account, entry)
        (position,) = account.positions.values()
        stop = filled.price if filled is not None and filled.type == "stop" and filled.price else position.stop
        trail = position.plan.trail
        levels = stop, tuple(each.price for each in position.targets), trail.pct if trail else None
        if not history or levels != (history[-1].stop, history[-1].targets, history[-1].trail_pct):
            history.append(Levels(entry.at_ms, *levels))
    return history
