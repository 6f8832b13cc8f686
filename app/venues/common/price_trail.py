"""The mark or oracle price as the stream showed it, remembered because funding histories give no price."""

from bisect import bisect_left, insort
from collections import deque
from decimal import Decimal

from app.engine.times import HOUR_MS, SECOND_MS
from app.venues.common.wire import Number, read_positive

_SILENCE_MS = 10 * SECOND_MS
_RECENT_CHANGES = 600
_FUNDING_TIMES = 128


class PriceTrail:
    """One market's latest changes of price, and older prices that stood at a whole hour or an announced time."""

    def __init__(self) -> None:
        self.announced_ms: list[int] = []
        # Each price stands from its time until the next one's. None is a stretch that we did not see.
        self._changes: deque[tuple[int, Number]] = deque()
        self._pinned: deque[tuple[int, int, Number]] = deque(maxlen=_FUNDING_TIMES)
        self._price: Number = None
        self._heard_ms = 0

    def hear(self, at_ms: int) -> None:
        """The market's stream is alive, so its price still stands, unless a long silence came first."""
        if at_ms - self._heard_ms > _SILENCE_MS and self._price is not None:
            self._append(self._heard_ms + _SILENCE_MS, None)
            self._price = None
        self._heard_ms = at_ms

    def record(self, at_ms: int, price: Number) -> None:
        self.hear(at_ms)
        if price != self._price:
            self._price = price
            self._append(at_ms, price)

    def interrupt(self) -> None:
        self.record(self._heard_ms + 1, None)

    def announce(self, funding_ms: int, now_ms: int) -> None:
        """A time still clearly ahead is withdrawn by the next announcement, as when the interval changes."""
        times_ms = [at_ms for at_ms in self.announced_ms if at_ms != funding_ms and at_ms <= now_ms + _SILENCE_MS]
        insort(times_ms, funding_ms)
        self.announced_ms = times_ms[-_FUNDING_TIMES:]

    def price_at(self, at_ms: int) -> Decimal | None:
        if at_ms - self._heard_ms > _SILENCE_MS:
            return None
        for since_ms, price in reversed(self._changes):
            if since_ms <= at_ms:
                return read_positive(price)
        for since_ms, until_ms, price in self._pinned:
            if since_ms <= at_ms < until_ms:
                return read_positive(price)
        return None

    def _append(self, at_ms: int, price: Number) -> None:
        changes = self._changes
        changes.append((at_ms, price))
        if len(changes) > _RECENT_CHANGES:
            since_ms, old_price = changes.popleft()
            until_ms = changes[0][0]
            on_hour = (since_ms - 1) // HOUR_MS != (until_ms - 1) // HOUR_MS
            if on_hour or bisect_left(self.announced_ms, since_ms) != bisect_left(self.announced_ms, until_ms):
                self._pinned.append((since_ms, until_ms, old_price))
