"""Trailing stops, which follow live quotes without touching their accounts.

A new high gives every long that trails the same best bid. So they are kept in groups with one best price each, a new
high merges the groups that it passes, and a position catches up with its group only when somebody looks at it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import count
from typing import Any

from msgspec import Struct
from msgspec.structs import replace
from sortedcontainers import SortedList

from app.engine.orders import Position
from app.engine.plans import Trail, trailing_stop
from app.engine.times import MINUTE_MS, floor_ms

FAR = Decimal("Infinity")

# A best price, and when it was quoted.
Best = tuple[Decimal, int]


class Peak(Struct, frozen=True, gc=False):
    """A best price that these agents' trailing stops have followed, and that their stored accounts may lack."""

    best: Decimal
    at_ms: int
    agents: tuple[int, ...]


def tightened(position: Position, stop: Decimal, at_ms: int) -> Position:
    """The position after its plan has moved the stop, unless that would loosen it."""
    if (stop - position.stop) * position.sign < 0:
        return position
    before = position.stop if position.stop_set_ms <= floor_ms(at_ms, MINUTE_MS) else position.stop_before
    return replace(position, stop=stop, stop_set_ms=max(at_ms, position.stop_set_ms), stop_before=before)


def trailed(position: Position, price: Decimal, at_ms: int) -> Position:
    """The position after its bid (long) or ask (short) has been at `price`."""
    trail, sign = position.plan.trail, position.sign
    if trail is None or not trail.is_moved_by(price, sign):
        return position
    position = replace(position, plan=replace(position.plan, trail=replace(trail, best=price)))
    return tightened(position, trail.stop_at(price, sign), at_ms)


def caught_up(position: Position, bests: Iterable[Best]) -> Position:
    for best, at_ms in bests:
        position = trailed(position, best, at_ms)
    return position


def bests_of(agent: int, peaks: Iterable[Peak]) -> list[Best]:
    return [(peak.best, peak.at_ms) for peak in peaks if agent in peak.agents]


class _Group:
    """`height` and `stop` are prices times the side's sign, so that higher is better for shorts too."""

    __slots__ = ("height", "members", "moved", "number", "stop")

    def __init__(self, number: int, height: Decimal) -> None:
        self.number = number
        self.height = height
        self.members: SortedList[tuple[Decimal, int]] = SortedList()
        self.stop = -FAR
        self.moved: Best | None = None


class Trails:
    """The started trailing stops on one side of one market."""

    def __init__(self, sign: int) -> None:
        self._sign = sign
        self._numbers = count()
        # Both hold (key, number, group). A key alone sorts before every group that has it.
        self._by_height: SortedList[tuple[Any, ...]] = SortedList()
        self._by_stop: SortedList[tuple[Any, ...]] = SortedList()
        self._groups: dict[int, _Group] = {}
        self._pcts: dict[int, Decimal] = {}
        # Each agent's best as the minute of its latest began. A missed bar is tested against that stop.
        self._earlier: dict[int, Best] = {}
        # More than one only if the venue has changed its tick.
        self._grids: set[tuple[Decimal, int | None]] = set()
        # A price strictly between these two does nothing to any of them.
        self.nearest_stop, self.nearest_best = -FAR * sign, FAR * sign

    def add(self, agent: int, trail: Trail) -> None:
        assert trail.best is not None
        self._groups[agent] = group = _Group(next(self._numbers), trail.best * self._sign)
        self._pcts[agent] = trail.pct
        self._grids.add((trail.tick, trail.figures))
        group.members.add((trail.pct, agent))
        self._list(group)

    def remove(self, agent: int) -> bool:
        """Returns whether that changes the `peaks`."""
        group = self._groups.pop(agent)
        self._earlier.pop(agent, None)
        self._unlist(group)
        group.members.remove((self._pcts.pop(agent), agent))
        self._list(group)
        return group.moved is not None

    def follow(self, price: Decimal, at_ms: int) -> bool:
        """Returns whether the price is a new best for any."""
        passed = list(self._below(price))
        if not passed:
            return False
        largest = max(passed, key=lambda group: len(group.members))
        for group in passed:
            self._unlist(group)
            if group.moved is not None and group.moved[1] <= floor_ms(at_ms, MINUTE_MS):
                self._earlier.update((agent, group.moved) for _, agent in group.members)
        for group in passed:
            if group is not largest:
                largest.members.update(group.members)
                self._groups.update((agent, largest) for _, agent in group.members)
        largest.height, largest.moved = price * self._sign, (price, at_ms)
        self._list(largest)
        return True

    def bests(self, agent: int) -> list[Best]:
        """What the agent's position has to catch up with, oldest first."""
        return [best for best in (self._earlier.get(agent), self._groups[agent].moved) if best]

    def peaks(self) -> list[Peak]:
        """The `bests` of all, oldest first for each agent."""
        earlier: defaultdict[Best, list[int]] = defaultdict(list)
        for agent, best in self._earlier.items():
            earlier[best].append(agent)
        latest = [(each.moved, [agent for _, agent in each.members]) for _, _, each in self._by_height if each.moved]
        return [Peak(best, at_ms, tuple(agents)) for (best, at_ms), agents in (*earlier.items(), *latest)]

    def stopped_by(self, price: Decimal) -> Iterator[int]:
        height = price * self._sign
        for _, _, group in self._by_stop.irange(minimum=(height,)):
            for pct, agent in group.members:
                if self._stop(group, pct) < height:
                    break
                yield agent

    def moved_by(self, price: Decimal) -> Iterator[int]:
        return (agent for group in self._below(price) for _, agent in group.members)

    def _below(self, price: Decimal) -> Iterator[_Group]:
        return (group for _, _, group in self._by_height.irange(maximum=(price * self._sign,)))

    def _stop(self, group: _Group, pct: Decimal) -> Decimal:
        sign = self._sign
        return max(trailing_stop(group.height * sign, sign, pct, *grid) * sign for grid in self._grids)

    def _unlist(self, group: _Group) -> None:
        self._by_height.remove((group.height, group.number, group))
        self._by_stop.remove((group.stop, group.number, group))

    def _list(self, group: _Group) -> None:
        if group.members:
            group.stop = self._stop(group, group.members[0][0])
            self._by_height.add((group.height, group.number, group))
            self._by_stop.add((group.stop, group.number, group))
        self.nearest_stop = (self._by_stop[-1][0] if self._by_stop else -FAR) * self._sign
        self.nearest_best = (self._by_height[0][0] if self._by_height else FAR) * self._sign
