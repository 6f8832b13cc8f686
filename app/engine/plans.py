"""A trade's plan: how it leaves while its agent is away, beyond one stop and one target."""

from decimal import Decimal
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from app.engine.money import ONE, percent_away, round_down, round_up
from app.engine.prices import tick_at


class Target(Struct, frozen=True, omit_defaults=True, gc=False):
    """It closes `qty`, which was `fraction` of the size when it was set. With no `qty` it closes all that is left."""

    price: Decimal
    fraction: Decimal = ONE
    qty: Decimal | None = None


class Trail(Struct, frozen=True, omit_defaults=True, gc=False):
    """A stop `pct` percent behind `best`, the best exit quote since it started. Until then `best` is None.

    It keeps its market's `tick` and significant `figures`, so that the ledger alone gives its stop.
    """

    pct: Decimal
    tick: Decimal
    figures: int | None = None
    start: Decimal | None = None
    best: Decimal | None = None

    def is_moved_by(self, price: Decimal, sign: int) -> bool:
        if self.best is not None:
            return (price - self.best) * sign > 0
        return self.start is None or (price - self.start) * sign >= 0

    def stop_at(self, best: Decimal, sign: int) -> Decimal:
        return trailing_stop(best, sign, self.pct, self.tick, self.figures)


class Plan(Struct, frozen=True, omit_defaults=True, gc=False):
    """`targets` are the open ones, nearest first. `set_ms` is when an amend last set the trail or the break-even."""

    targets: tuple[Target, ...] = ()
    breakeven_at: Decimal | None = None
    trail: Trail | None = None
    max_hold_ms: int | None = None
    set_ms: int = 0

    def but(self, **changes: Any) -> "Plan":
        """An empty plan is always `NO_PLAN` itself, because only that is left out of the ledger."""
        plan = replace(self, **changes)
        return plan if plan.targets or plan.breakeven_at or plan.trail or plan.max_hold_ms else NO_PLAN


NO_PLAN = Plan()


def trailing_stop(best: Decimal, sign: int, pct: Decimal, tick: Decimal, figures: int | None) -> Decimal:
    """Rounded towards less risk, like any stop."""
    stop = percent_away(best, -sign * pct)
    return (round_up if sign > 0 else round_down)(stop, tick_at(stop, tick, figures))


def open_targets(target: Decimal | None, plan: Plan) -> tuple[Target, ...]:
    """A plain `target` is a list of one that closes everything."""
    return plan.targets or (() if target is None else (Target(target),))


def with_targets(plan: Plan, targets: tuple[Target, ...]) -> tuple[Decimal | None, Plan]:
    """The inverse of `open_targets`: the furthest price, and the plan."""
    if not targets:
        return None, plan.but(targets=())
    furthest = targets[-1].price
    return furthest, plan.but(targets=() if targets == (Target(furthest),) else targets)
