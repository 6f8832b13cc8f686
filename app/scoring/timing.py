"""Timing: what is left of R once each market's drift is taken out, so that holding the lucky side earns nothing."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal
from itertools import accumulate, pairwise

from msgspec import Struct

from app.engine.times import DAY_MS, floor_ms
from app.scoring.trades import MILLION, Trade


class MidnightPrice(Struct, frozen=True, gc=False):
    market: str
    at_ms: int
    price: Decimal
    # The latest stock split that the price reflects. No return is taken between prices that differ in this.
    split_ms: int = 0


def unbroken_runs(prices: Iterable[MidnightPrice]) -> list[list[MidnightPrice]]:
    """By market, oldest first. A missing midnight or a split ends a run, and a run holds at least one whole day."""
    runs: list[list[MidnightPrice]] = []
    following = None
    for each in sorted(prices, key=lambda each: (each.market, each.at_ms)):
        if (each.market, each.at_ms, each.split_ms) != following:
            runs.append([])
        runs[-1].append(each)
        following = each.market, each.at_ms + DAY_MS, each.split_ms
    return [run for run in runs if len(run) > 1]


class Drifts:
    """Every market's drift from any midnight on. `prices` end at the last midnight of the scoring."""

    def __init__(self, prices: Iterable[MidnightPrice]) -> None:
        self._starts_ms: defaultdict[str, list[int]] = defaultdict(list)
        returns: defaultdict[str, list[float]] = defaultdict(list)
        for run in unbroken_runs(prices):
            for before, after in pairwise(run):
                self._starts_ms[before.market].append(before.at_ms)
                returns[before.market].append(float(after.price / before.price - 1))
        # The sums of the last one, two, three... returns, so that an agent's drift costs one look-up.
        self._sums = {market: list(accumulate(reversed(each))) for market, each in returns.items()}

    def since(self, market: str, at_ms: int) -> float:
        """The mean daily return from the midnight before `at_ms`, over the days that have both their prices."""
        starts_ms = self._starts_ms.get(market, [])
        days = len(starts_ms) - bisect_left(starts_ms, floor_ms(at_ms, DAY_MS))
        return self._sums[market][days - 1] / days if days else 0.0

    def timed_millionths(self, trades: list[Trade], first_opened_ms: int) -> list[int]:
        """Each trade's R less its drift R, in millionths."""
        drifts = {market: self.since(market, first_opened_ms) * MILLION for market in {each.market for each in trades}}
        return [trade.r_millionths - round(drifts[trade.market] * trade.exposure) for trade in trades]
