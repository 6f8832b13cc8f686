"""Turns the plan that an agent asked for into the one that is kept, or refuses all of it."""

from decimal import Context, Decimal
from itertools import pairwise
from typing import NamedTuple

from app.engine import risk
from app.engine.commands import PlanTerms
from app.engine.execution.sizing import round_price, round_target
from app.engine.money import ONE, ZERO, cash, plain, round_down, round_up
from app.engine.plans import Plan, Target, Trail, open_targets, with_targets
from app.engine.prices import Instrument
from app.engine.refusal import Code, Refusal, invalid
from app.engine.triggers.exits import breakeven_stop

MOST_TARGETS = 4

# Thirds cannot be written exactly. They must still add up to 1, and a third of 9 steps must be 3.
_SUM_TOLERANCE = Decimal("1e-9")
_SHARE = Context(prec=12)
_EQUAL_SHARE = Context(prec=16)
_HINTED_SHARE = Decimal("0.0001")


class Footing(NamedTuple):
    """The trade that a plan is for. Its targets must lie beyond `target_from`, and it would leave at `quote` now."""

    instrument: Instrument
    sign: int
    qty: Decimal
    entry_price: Decimal
    target_from: tuple[Decimal, str]
    quote: Decimal


def planned(target: Decimal | None, plan: Plan, terms: PlanTerms, footing: Footing) -> tuple[Decimal | None, Plan]:
    """The furthest target and the plan, once `terms` have changed what they name."""
    plan = _cleared(plan, terms)
    if terms.targets or terms.target_fractions:
        target, plan = with_targets(plan, _targets(terms, footing))
    closing = next((each.price for each in open_targets(target, plan) if each.qty is None), None)
    if terms.breakeven_at is not None:
        floor = breakeven_stop(footing.sign, footing.entry_price, footing.instrument), "the entry price"
        plan = plan.but(breakeven_at=_level("breakeven_at", terms.breakeven_at, floor, closing, footing))
    if terms.trail_pct is not None or terms.trail_from is not None:
        plan = plan.but(trail=_trail(plan.trail, terms, closing, footing))
    if terms.max_hold_ms is not None:
        plan = plan.but(max_hold_ms=terms.max_hold_ms)
    return target, plan


def restated(plan: Plan, terms: PlanTerms) -> PlanTerms:
    """A waiting entry's whole plan as if it were asked for anew, with the changes in `terms`."""
    plan = _cleared(plan, terms)
    kept = () if terms.targets else plan.targets
    return PlanTerms(
        targets=terms.targets or tuple(each.price for each in kept),
        target_fractions=terms.target_fractions or tuple(each.fraction for each in kept),
        breakeven_at=terms.breakeven_at or plan.breakeven_at,
        trail_pct=terms.trail_pct or (plan.trail.pct if plan.trail else None),
        trail_from=terms.trail_from or (plan.trail.start if plan.trail else None),
        max_hold_ms=terms.max_hold_ms or plan.max_hold_ms,
    )


def check_one_kind_of_target(target: Decimal | None, terms: PlanTerms | None, *, clears: bool = False) -> None:
    if terms is not None and terms.targets and (target is not None or clears):
        other = "clear_target" if clears else "target"
        raise invalid("targets", f"targets and {other} contradict each other.", f"Give targets or {other}.")


def _cleared(plan: Plan, terms: PlanTerms) -> Plan:
    for field, is_asked, part, is_also_set in (
        ("clear_trail", terms.clear_trail, "trail", terms.trail_pct or terms.trail_from),
        ("clear_breakeven", terms.clear_breakeven, "breakeven_at", terms.breakeven_at),
        ("clear_max_hold", terms.clear_max_hold, "max_hold_ms", terms.max_hold_ms),
    ):
        if not is_asked:
            continue
        name = part.removesuffix("_ms")
        if is_also_set:
            raise invalid(field, f"The {name} cannot be both set and cleared.", f"Leave out {field} to replace it.")
        if getattr(plan, part) is None:
            raise invalid(field, f"There is no {name} to clear.", f"Leave out {field}.")
        plan = plan.but(**{part: None})
    return plan


def _targets(terms: PlanTerms, footing: Footing) -> tuple[Target, ...]:
    sign, count = footing.sign, len(terms.targets)
    fractions = _fractions(terms)
    prices = [round_target(sign, price, footing.instrument, "targets") for price in terms.targets]
    ladder = sorted(zip(prices, fractions, strict=True), key=lambda rung: rung[0] * sign)
    risk.check_target_side(sign, ladder[0][0], *footing.target_from, field="targets")
    for (nearer, _), (further, _) in pairwise(ladder):
        if nearer == further:
            raise invalid("targets", f"Two targets round to {plain(nearer)}.", "Give it once, with both shares.")
    field = "target_fractions" if terms.target_fractions else "targets"
    targets = [Target(price, fraction, _share(fraction, count, field, footing)) for price, fraction in ladder]
    if sum(fractions) >= ONE - _SUM_TOLERANCE:
        targets[-1] = Target(targets[-1].price, targets[-1].fraction)
    return tuple(targets)


def _fractions(terms: PlanTerms) -> tuple[Decimal, ...]:
    count, fractions = len(terms.targets), terms.target_fractions
    if count > MOST_TARGETS:
        raise invalid("targets", f"There are {count} targets.", f"Give at most {MOST_TARGETS}.")
    if not fractions:
        return (_EQUAL_SHARE.divide(ONE, count),) * count
    if len(fractions) != count:
        raise invalid(
            "target_fractions",
            f"targets has {count} prices, and target_fractions {len(fractions)} shares.",
            "Give targets with one share for each, or leave out target_fractions for equal shares.",
        )
    if (total := sum(fractions, ZERO)) > ONE + _SUM_TOLERANCE:
        raise invalid(
            "target_fractions",
            f"The shares add up to {plain(total)}, which is more than the whole position.",
            "Shares that add up to at most 1, such as 0.5 and 0.5.",
        )
    return fractions


def _share(fraction: Decimal, count: int, field: str, footing: Footing) -> Decimal:
    step = footing.instrument.step
    if (qty := round_down(_SHARE.multiply(footing.qty, fraction), step)) > 0:
        return qty
    if footing.qty >= step * count:
        hint = f"smallest share: {plain(round_up(step / footing.qty, _HINTED_SHARE))}"
    else:
        hint = f"fewer targets, or a qty of at least {plain(step * count)}"
    raise Refusal(
        Code.SIZE_TOO_SMALL,
        f"A share of {fraction:.4g} of {plain(footing.qty)} is less than one step of "
        f"{footing.instrument.symbol}, {plain(step)}.",
        field=field,
        hint=hint,
    )


def _level(
    field: str, wanted: Decimal, floor: tuple[Decimal, str], closing: Decimal | None, footing: Footing
) -> Decimal:
    """A price on the winning side of `floor`, which the trade can reach before its `closing` target ends it."""
    sign, (reference, name) = footing.sign, floor
    level = round_price(wanted, footing.instrument, field, up=sign > 0)
    side = "above" if sign > 0 else "below"
    if (level - reference) * sign <= 0:
        raise invalid(
            field,
            f"{field} must be {side} {name}, {plain(reference)}; it is {plain(level)}.",
            f"a price {side} {plain(reference)}, or none",
        )
    if closing is not None and (level - closing) * sign > 0:
        raise invalid(
            field,
            f"{field} {plain(level)} would do nothing: the target at {plain(closing)} closes the trade first.",
            f"a price between {plain(reference)} and {plain(closing)}, or none",
        )
    return level


def _trail(old: Trail | None, terms: PlanTerms, closing: Decimal | None, footing: Footing) -> Trail:
    """A changed trail starts again, from the current quote or from its `trail_from`."""
    instrument, sign = footing.instrument, footing.sign
    if terms.trail_pct is not None:
        pct = cash(terms.trail_pct)
    elif old is not None:
        pct = old.pct
    else:
        raise invalid("trail_from", "trail_from does nothing without trail_pct.", "Give trail_pct with it.")
    start = old.start if old is not None and old.best is None else None
    if terms.trail_from is not None:
        start = _level("trail_from", terms.trail_from, (footing.quote, "the price that it trails"), closing, footing)
    trail, first = Trail(pct, instrument.tick, instrument.significant_figures, start), start or footing.quote
    if pct >= 100 or (first - trail.stop_at(first, sign)) * sign <= 0:
        least = round_up(instrument.tick_at(first) / first * 100, _HINTED_SHARE)
        raise invalid(
            "trail_pct",
            f"A trail of {plain(pct)}% is {'the whole price' if pct >= 100 else 'less than one tick'}.",
            f"from {plain(least)} to below 100; 1 means 1%",
        )
    return trail
