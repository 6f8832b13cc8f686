"""The weight used within a rate limit's window. It is saved, so that a restart does not exceed the limit."""

import asyncio
from collections import Counter, deque
from collections.abc import Awaitable, Callable
from math import ceil, inf
from typing import NamedTuple

from app.clock import Machine
from app.concurrency import loop_time
from app.venues.common.priorities import OWED_BARS, Priority

# Each save reserves some extra weight for this long, so that not every request needs a write.
_CREDIT_S = 5.0
_SAVE_RETRY_S = 0.5


class SavedSpending(NamedTuple):
    """Each spend is: the seconds left in its window when it was saved, its rank, and its weight."""

    unix_s: float
    monotonic_s: float
    spends: list[tuple[int, int, int]]

    def age_s(self, unix_s: float) -> float:
        """The Unix clock may have stepped, and the monotonic one may be another machine's, so take the smaller age."""
        by_unix_s, by_monotonic_s = max(0.0, unix_s - self.unix_s), loop_time() - self.monotonic_s
        return min(by_unix_s, by_monotonic_s) if by_monotonic_s >= 0 else by_unix_s


# Returns whether it was saved.
Save = Callable[[SavedSpending], Awaitable[bool]]


class _Spend(NamedTuple):
    until_s: float
    priority: Priority
    weight: int


class Spending:
    """The venue counts a request when it arrives, so its weight is held until one window after it has ended."""

    def __init__(self, window_s: float, credit: int) -> None:
        self.total = 0
        self.by_rank: Counter[int] = Counter()
        self.by_reader: Counter[str] = Counter()
        self._window_s = window_s
        self._ended: deque[_Spend] = deque()
        self._running: Counter[int] = Counter()
        self._save: Save | None = None
        self._saving = asyncio.Lock()
        self._credit = credit
        self._ever_spent = self._saved_up_to = 0
        self._saved_until_s = -inf

    def begin(self, priority: Priority, weight: int) -> None:
        self._count(priority, weight)
        self._running[priority.rank] += weight
        self._ever_spent += weight

    def end(self, priority: Priority, weight: int, *, was_sent: bool) -> None:
        self._running[priority.rank] -= weight
        if was_sent:
            self._ended.append(_Spend(loop_time() + self._window_s, priority, weight))
        else:
            self._count(priority, -weight)

    def expire(self) -> None:
        while self._ended and self._ended[0].until_s <= loop_time():
            _, priority, weight = self._ended.popleft()
            self._count(priority, -weight)

    def next_expiry_s(self, reader: str | None = None) -> float:
        """When some weight is next freed: anyone's, or else this reader's."""
        times_s = (spend.until_s for spend in self._ended if reader in (None, spend.priority.reader))
        return next(times_s, loop_time() + self._window_s)

    def resume(self, saved: SavedSpending | None, save: Save, machine: Machine) -> None:
        """Replaces the count with the last engine's, which includes any that this process made earlier."""
        self._save, self._machine, self._saved_until_s = save, machine, -inf
        if saved is None:
            return
        while self._ended:
            _, priority, weight = self._ended.pop()
            self._count(priority, -weight)
        saved_s = loop_time() - saved.age_s(machine.wall_ns() / 1e9)
        for left_s, rank, weight in sorted(saved.spends):
            priority = Priority(rank, ceiling=1.0)
            self._ended.append(_Spend(saved_s + left_s, priority, weight))
            self._count(priority, weight)

    async def save_ahead(self) -> None:
        """Returns once every started request is saved. Requests that begin together share one write."""
        if self._save is None:
            return
        wanted = self._ever_spent
        async with self._saving:
            while wanted > self._saved_up_to or loop_time() > self._saved_until_s:
                up_to, until_s = self._ever_spent + self._credit, loop_time() + _CREDIT_S
                if await self._save(self._to_save()):
                    self._saved_up_to, self._saved_until_s = up_to, until_s
                else:
                    await asyncio.sleep(_SAVE_RETRY_S)

    def _to_save(self) -> SavedSpending:
        longest_s = ceil(self._window_s + _CREDIT_S)
        weights = Counter({(longest_s, rank): weight for rank, weight in self._running.items()})
        weights[longest_s, OWED_BARS.rank] += self._credit
        for until_s, priority, weight in self._ended:
            weights[ceil(until_s - loop_time()), priority.rank] += weight
        spends = [(*key, weight) for key, weight in weights.items() if weight]
        return SavedSpending(self._machine.wall_ns() / 1e9, loop_time(), spends)

    def _count(self, priority: Priority, weight: int) -> None:
        self.total += weight
        self.by_rank[priority.rank] += weight
        if priority.reader is not None:
            self.by_reader[priority.reader] += weight
            if not self.by_reader[priority.reader]:
                del self.by_reader[priority.reader]
