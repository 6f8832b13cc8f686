"""The loopback exchange's rate limits. They count by arrival, over a sliding window on the exchange's clock."""

from collections import deque
from typing import NamedTuple


class Excess(NamedTuple):
    """`limit` is "requests", "connects" or "messages"; `weight` is what the window would have held."""

    limit: str
    at_ms: int
    weight: int
    what: str


class Meter:
    def __init__(self, name, limit, window_s, now_ms):
        self.name, self.limit, self.window_ms, self.now_ms = name, limit, window_s * 1000, now_ms
        self.peak = 0
        self.excesses = []
        self._spends = deque()
        self._spent = 0

    def admit(self, weight, what=""):
        """What is refused is recorded, and costs nothing."""
        now_ms = self.now_ms()
        if self._spends and self._spends[-1][0] > now_ms:
            # The clock was set back.
            step_ms = self._spends[-1][0] - now_ms
            self._spends = deque((at_ms - step_ms, spent) for at_ms, spent in self._spends)
        while self._spends and self._spends[0][0] <= now_ms - self.window_ms:
            self._spent -= self._spends.popleft()[1]
        self.peak = max(self.peak, self._spent + weight)
        if self._spent + weight > self.limit:
            self.excesses.append(Excess(self.name, now_ms, self._spent + weight, what))
            return False
        self._spends.append((now_ms, weight))
        self._spent += weight
        return True
