"""Where a trade's plan puts its stop and its targets, worked out from the ledger alone."""

import math
from fractions import Fraction

from msgspec.structs import replace

from app.verify.entries import Plan, Ratio, Target, Trail
from app.verify.exact import written
from app.verify.faults import require


def targets_of(target: Fraction | None, plan: Plan) -> tuple[Target, ...]:
    """Nearest first. A plain target closes everything."""
    require(not plan.targets or plan.targets[-1].price == target, "its target is not the furthest of its targets")
    require(all(each.qty is None or each.qty > 0 for each in plan.targets), "one of its targets has no size")
    return plan.targets or (() if target is None else (Target(target),))


def trailing_stop(trail: Trail, best: Fraction, sign: int) -> Fraction:
    require(0 < trail.pct < 100 and trail.tick > 0 and best > 0, "its trail has no distance, tick or price")
    exact, tick = best * (1 - sign * trail.pct / 100), trail.tick
    if trail.figures is not None:
        # A price has so many significant figures, except that a whole number is always allowed.
        last_digit = Fraction(1)
        while last_digit > tick and exact < last_digit * 10 ** (trail.figures - 1):
            last_digit /= 10
        tick = max(tick, last_digit)
    return (math.ceil if sign > 0 else math.floor)(exact / tick) * tick


def trailed_stop(stop: Fraction, trail: Trail | None, best: Fraction | None, sign: int) -> Fraction:
    """The stop after the trail has followed the price to `best`. `stop` and `trail` are as the ledger last had them."""
    if trail is None:
        require(best is None, "it names a best quote, and its position had no trailing stop")
        return stop
    if best is None:
        require(trail.best is None, "its stop was trailing, and it names no best quote")
        return stop
    if (known := trail.start if trail.best is None else trail.best) is not None:
        require((best - known) * sign >= 0, f"its best quote, {written(best)}, is short of {written(known)}")
    if best == trail.best:
        return stop
    return max(stop * sign, trailing_stop(trail, best, sign) * sign) * sign


def in_new_shares(plan: Plan, split: Ratio) -> Plan:
    trail = plan.trail and replace(plan.trail, start=split.level(plan.trail.start), best=split.level(plan.trail.best))
    targets = (
        replace(each, price=split.level(each.price), qty=each.qty and split.size(each.qty)) for each in plan.targets
    )
    return replace(plan, targets=tuple(targets), breakeven_at=split.level(plan.breakeven_at), trail=trail)
