"""A venue's rate limit as one queue. The league's own work waits for its turn; a reader waits only a moment."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from math import ceil, inf

from app.concurrency import loop_time
from app.venues.common.priorities import (
    GREEDY_CEILING,
    HISTORY_TRICKLE,
    OWED_BARS,
    READERS_RESERVE,
    SOLE_USER,
    Priority,
)
from app.venues.common.spending import Spending
from app.venues.source import RateLimited

_READER_PATIENCE_S = 2.0
# The venue's window and ours do not end at quite the same moment.
_WINDOW_MARGIN = 1.01
# A timer may fire a little early.
_TIMER_MARGIN_S = 0.002


@dataclass(eq=False)
class _Waiter:
    priority: Priority
    weight: int
    admitted: asyncio.Future[None]


class RateLimit:
    """At most `limit` of weight in any `window_s`. Up to `credit` may be spent between two saves of the spending."""

    def __init__(self, name: str, limit: int, window_s: float, *, credit: int = 20) -> None:
        self.name = name
        self.spending = Spending(window_s * _WINDOW_MARGIN, credit)
        self._limit = limit
        self._window_s = window_s
        self._waiters: list[_Waiter] = []
        self._greedy_until_s: dict[str, float] = {}
        self._paused_until_s = -inf
        self._pause_reason = ""
        self._timer: asyncio.TimerHandle | None = None

    @asynccontextmanager
    async def turn(self, weight: int, priority: Priority) -> AsyncIterator[None]:
        """Make the request inside this. Only a reader is ever refused, with `RateLimited`."""
        waiter = _Waiter(priority, weight, asyncio.get_running_loop().create_future())
        self._waiters.append(waiter)
        was_sent = False
        try:
            self._admit()
            if not waiter.admitted.done():
                await (asyncio.wait([waiter.admitted]) if priority.reader is None else self._wait_briefly(waiter))
            await self.spending.save_ahead()
            was_sent = True
            yield
        finally:
            if waiter.admitted.done():
                self.spending.end(priority, weight, was_sent=was_sent)
            else:
                self._waiters.remove(waiter)
            self._admit()

    async def spend(self) -> None:
        """Waits for room for one, in a limit that has one user."""
        async with self.turn(1, SOLE_USER):
            pass

    def used_share(self) -> float:
        """How much of the limit the present window holds."""
        self.spending.expire()
        return self.spending.total / self._limit

    def pause(self, seconds: float, reason: str) -> None:
        if loop_time() + seconds > self._paused_until_s:
            self._paused_until_s, self._pause_reason = loop_time() + seconds, reason

    async def _wait_briefly(self, waiter: _Waiter) -> None:
        reader = waiter.priority.reader
        assert reader is not None
        is_over_share = self._is_over_cap(waiter)
        if is_over_share:
            self._greedy_until_s[reader] = loop_time() + self._window_s
        if self._next_chance_s(reader if is_over_share else None) <= loop_time() + _READER_PATIENCE_S:
            await asyncio.wait([waiter.admitted], timeout=_READER_PATIENCE_S)
        if waiter.admitted.done():
            return
        wait_s = max(1, ceil(self._next_chance_s(reader if is_over_share else None) - loop_time()))
        if loop_time() < self._paused_until_s:
            raise RateLimited(f"{self._pause_reason} Requests are paused for {wait_s} s.", wait_s)
        if is_over_share or reader in self._greedy_until_s:
            raise RateLimited(f"You have used your share of {self.name}'s rate limit.", wait_s, is_over_share=True)
        raise RateLimited(f"{self.name}'s rate limit is used up for now.", wait_s)

    def _next_chance_s(self, reader: str | None = None) -> float:
        return self._paused_until_s if loop_time() < self._paused_until_s else self.spending.next_expiry_s(reader)

    def _admit(self) -> None:
        """Lets through every waiter that may go now, and sets a timer for the rest."""
        self.spending.expire()
        self._greedy_until_s = {reader: at_s for reader, at_s in self._greedy_until_s.items() if at_s > loop_time()}
        if loop_time() >= self._paused_until_s:
            # The rank of the first waiter for which there is no room. What is freed must go to it.
            blocked_rank = None
            for waiter in sorted(self._waiters, key=self._place_in_queue):
                is_held_back = blocked_rank is not None and not self._may_overtake(waiter, blocked_rank)
                if is_held_back or self._is_over_cap(waiter):
                    continue
                if self._has_room(waiter):
                    self._waiters.remove(waiter)
                    self.spending.begin(waiter.priority, waiter.weight)
                    waiter.admitted.set_result(None)
                elif blocked_rank is None:
                    blocked_rank = waiter.priority.rank
        if self._timer is not None:
            self._timer.cancel()
        if self._waiters:
            self._timer = asyncio.get_running_loop().call_at(self._next_chance_s() + _TIMER_MARGIN_S, self._admit)

    def _place_in_queue(self, waiter: _Waiter) -> tuple[int, bool, int]:
        """Among readers, the one that has had least goes first. Otherwise equals keep the order of their arrival."""
        reader = waiter.priority.reader
        had = 0 if reader is None else self.spending.by_reader[reader]
        return waiter.priority.rank, reader in self._greedy_until_s, had

    def _is_over_cap(self, waiter: _Waiter) -> bool:
        priority, spending = waiter.priority, self.spending
        spent = spending.by_rank[priority.rank] if priority.reader is None else spending.by_reader[priority.reader]
        return spent > 0 and spent + waiter.weight > priority.cap * self._limit

    def _has_room(self, waiter: _Waiter) -> bool:
        priority = waiter.priority
        ceiling = (GREEDY_CEILING if priority.reader in self._greedy_until_s else priority.ceiling) * self._limit
        if priority.reader is None and priority.rank > OWED_BARS.rank:
            # Its ceiling already leaves the readers' reserve out.
            ceiling += min(self._spent_by_modest_readers(), READERS_RESERVE * self._limit)
        ceiling += min(self.spending.by_rank[HISTORY_TRICKLE.rank], HISTORY_TRICKLE.cap * self._limit)
        return self.spending.total + waiter.weight <= min(ceiling, self._limit)

    def _may_overtake(self, waiter: _Waiter, blocked_rank: int) -> bool:
        reader = waiter.priority.reader
        if reader is None or reader in self._greedy_until_s or blocked_rank <= OWED_BARS.rank:
            return False
        return self._spent_by_modest_readers() + waiter.weight <= READERS_RESERVE * self._limit

    def _spent_by_modest_readers(self) -> int:
        return sum(spent for reader, spent in self.spending.by_reader.items() if reader not in self._greedy_until_s)
