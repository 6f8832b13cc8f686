"""The R of a group of trades, kept as sums that a trade can be added to or taken from in any order.

Trades of one day win and lose together, so errors take whole days as the unit. Days are dealt into a fixed number of
batches, which keeps that true while the sums stay the same size however long the record grows.
"""

import math
from collections.abc import Iterable, Mapping
from functools import cache
from operator import add, sub
from typing import Self

from msgspec import Struct, field

from app.engine.times import DAY_MS
from app.scoring.trades import MILLION, Trade

# A prime, so that no weekly habit falls into a few batches.
BATCHES = 31
_OUTSIDE_THE_RANGE = 0.1


class Group(Struct, array_like=True):
    """R and exposure are in millionths."""

    counts: list[int] = field(default_factory=lambda: [0] * BATCHES)
    sums: list[int] = field(default_factory=lambda: [0] * BATCHES)
    squares: int = 0
    # By market. `union` and `without` leave them out.
    exposures: dict[str, int] = {}

    def count(self, trade: Trade, times: int) -> None:
        batch = trade.closed_ms // DAY_MS % BATCHES
        self.counts[batch] += times
        self.sums[batch] += times * trade.r_millionths
        self.squares += times * trade.r_millionths**2
        self.exposures[trade.market] = self.exposures.get(trade.market, 0) + times * round(trade.exposure * MILLION)

    @classmethod
    def union(cls, groups: Iterable["Group"]) -> Self:
        whole = cls()
        for each in groups:
            whole.counts, whole.sums = [*map(add, whole.counts, each.counts)], [*map(add, whole.sums, each.sums)]
            whole.squares += each.squares
        return whole

    def without(self, part: "Group") -> "Group":
        counts, sums = [*map(sub, self.counts, part.counts)], [*map(sub, self.sums, part.sums)]
        return Group(counts, sums, self.squares - part.squares)

    @property
    def trades(self) -> int:
        return sum(self.counts)

    @property
    def batches(self) -> int:
        return BATCHES - self.counts.count(0)

    @property
    def average_r(self) -> float:
        return sum(self.sums) / (self.trades * MILLION)

    @property
    def variance(self) -> float:
        """Of one trade's R."""
        trades = self.trades
        return (self.squares * trades - sum(self.sums) ** 2) / (trades * (trades - 1) * MILLION**2)

    def total_drift_r(self, drifts: Mapping[str, float]) -> float:
        return sum(drifts.get(market, 0) * exposure for market, exposure in self.exposures.items()) / MILLION

    def residuals(self) -> list[float]:
        """What each batch adds to the error of the average."""
        average, scale = self.average_r * MILLION, self.trades * MILLION
        return [(total - average * count) / scale for count, total in zip(self.counts, self.sums, strict=True)]

    def margin(self) -> float | None:
        """Half the width of a 90% range: by days or by single trades, whichever is wider."""
        if (trades := self.trades) < 2:
            return None
        by_trade = _critical_t(min(trades, BATCHES) - 1) * math.sqrt(self.variance / trades)
        if (batches := self.batches) < 2:
            return by_trade
        return max(by_trade, _critical_t(batches - 1) * _error(self.residuals(), batches))


def chance_of_difference(part: Group, whole: Group, drifts: Mapping[str, float]) -> float:
    """The chance that luck alone sets the part's average this far from the rest's. Each needs two batches or more.

    What the markets' drifts explain of the gap does not count: in a rising month anyone's longs beat their shorts.
    """
    rest, own_drift_r = whole.without(part), part.total_drift_r(drifts)
    gap = part.average_r - rest.average_r
    drift_gap = own_drift_r / part.trades - (whole.total_drift_r(drifts) - own_drift_r) / rest.trades
    unexplained = max(0.0, abs(gap) - (abs(drift_gap) if gap * drift_gap > 0 else 0))
    by_day = _error(map(sub, part.residuals(), rest.residuals()), whole.batches)
    # A short run of like results has almost no spread of its own, so the whole record's is the least that counts.
    by_trade = math.sqrt(whole.variance * (1 / part.trades + 1 / rest.trades))
    if not (error := max(by_day, by_trade)):
        return 1.0
    return student_tails(unexplained / error, min(part.batches, rest.batches) - 1)


def _error(residuals: Iterable[float], batches: int) -> float:
    return math.hypot(*residuals) * math.sqrt(batches / (batches - 1))


def student_tails(t: float, degrees: int) -> float:
    """The chance that Student's t lies further from zero than `t`, by its finite series."""
    angle, is_odd = math.atan(t / math.sqrt(degrees)), degrees % 2
    cosine = math.cos(angle)
    total, term = 0.0, cosine if is_odd else 1.0
    for power in range(is_odd, degrees - 1, 2):
        total += term
        term *= cosine**2 * (power + 1) / (power + 2)
    within = math.sin(angle) * total
    return 1 - ((angle + within) * 2 / math.pi if is_odd else within)


@cache
def _critical_t(degrees: int) -> float:
    low, high = 0.0, 10.0
    for _ in range(40):
        middle = (low + high) / 2
        low, high = (middle, high) if student_tails(middle, degrees) > _OUTSIDE_THE_RANGE else (low, middle)
    return high
