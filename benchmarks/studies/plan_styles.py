"""Agents with no skill that leave their exits to a trade plan. Each is a twin of `Honest`."""

from decimal import Decimal

from msgspec.structs import replace

from app.engine.commands import Enter, PlanTerms
from benchmarks.studies.styles import DISTANCE, Chance, Honest


class _Planning(Honest):
    def entry(self, chance: Chance, mid: Decimal) -> Enter:
        entry = super().entry(chance, mid)
        terms = self.plan(mid, mid * DISTANCE * self.side(chance))
        return replace(entry, target=None if terms.targets else entry.target, plan=terms)

    def plan(self, mid: Decimal, one_r: Decimal) -> PlanTerms:
        raise NotImplementedError


class TightTrail(_Planning):
    """Trails by less than a five-minute bar's usual range, where filling at the high less that would always win."""

    name = "Tight trail"

    def plan(self, mid: Decimal, one_r: Decimal) -> PlanTerms:
        return PlanTerms(trail_pct=DISTANCE * 100 / 15)


class BreakEven(_Planning):
    name = "Break-even"

    def plan(self, mid: Decimal, one_r: Decimal) -> PlanTerms:
        return PlanTerms(breakeven_at=mid + one_r / 4)


class Ladder(_Planning):
    name = "Ladder of four targets"

    def plan(self, mid: Decimal, one_r: Decimal) -> PlanTerms:
        return PlanTerms(targets=tuple(mid + one_r * step / 3 for step in (1, 2, 3, 4)))


class HalfAndTrail(_Planning):
    """Takes half at +1R, moves the stop to the entry, and trails the rest."""

    name = "Half, break-even, trail"

    def plan(self, mid: Decimal, one_r: Decimal) -> PlanTerms:
        return PlanTerms((mid + one_r,), (Decimal("0.5"),), mid + one_r, DISTANCE * 100 / 2, mid + one_r)


PLAN_STYLES = (Honest, TightTrail, BreakEven, Ladder, HalfAndTrail)
