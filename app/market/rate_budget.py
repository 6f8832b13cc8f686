"""A venue's rate limit, shared so that the callers who matter most always find some of it left."""

import asyncio
import time
from collections import deque
from collections.abc import Callable

from msgspec import Struct

from app.market.source import SourceError


class Priority(Struct, frozen=True):
    """A caller may spend only while the total spent stays within `share` of the limit."""

    share: float
    patience_s: float


# For recovery, new funding and listings; for what will be asked again anyway; and for readers of candles.
URGENT = Priority(share=1.0, patience_s=5.0)
REPEAT = Priority(share=0.75, patience_s=0.0)
CASUAL = Priority(share=0.5, patience_s=0.5)


class RateBudget:
    """At most `limit` of weight in any `window_s`."""

    def __init__(self, name: str, limit: int, window_s: float, now_s: Callable[[], float] = time.monotonic) -> None:
        self._name = name
        self._limit = limit
        self._window_s = window_s
        self._now_s = now_s
        self._spends: deque[tuple[float, int]] = deque()
        self._spent = 0

    def try_spend(self, weight: int, share: float = 1.0) -> float:
        """Spends and returns zero, or returns the seconds until there will be room."""
        now_s = self._now_s()
        while self._spends and self._spends[0][0] <= now_s:
            self._spent -= self._spends.popleft()[1]
        excess = self._spent + weight - self._limit * share
        if excess <= 0:
            self._spends.append((now_s + self._window_s, weight))
            self._spent += weight
            return 0.0
        for expires_s, freed in self._spends:
            excess -= freed
            if excess <= 0:
                return expires_s - now_s
        return float("inf")

    async def spend(self, weight: int, priority: Priority) -> None:
        deadline_s = self._now_s() + priority.patience_s
        while wait_s := self.try_spend(weight, priority.share):
            if self._now_s() + wait_s > deadline_s:
                raise SourceError(f"{self._name}'s rate limit is used up for now. Try again shortly.")
            await asyncio.sleep(wait_s)
