"""Fixed-window rate counters, kept in this process and also on Redis if there is one."""

from collections import OrderedDict

from limits import parse
from msgspec import Struct

from app.access.shared_counts import SharedCounts
from app.concurrency import loop_time

MOST_WINDOWS = 50_000


class Window(Struct, gc=False):
    count: int
    ends_s: float  # by the monotonic clock


class Windows:
    """A subject's window opens at its first hit. With too many subjects, the oldest window is forgotten.

    The memory storage of `limits` walks through all its keys after a hit, which the order path cannot afford.
    """

    def __init__(self, length_s: float, most: int = MOST_WINDOWS) -> None:
        self._length_s = length_s
        self._most = most
        # All have one length, so the first to open is the first to end.
        self._open: OrderedDict[str, Window] = OrderedDict()

    def __len__(self) -> int:
        return len(self._open)

    def hit(self, subject: str, now_s: float) -> Window:
        windows = self._open
        window = windows.get(subject)
        if window is None or window.ends_s <= now_s:
            windows.pop(subject, None)
            # Evict up to two old windows for each new one, so that a flood clears without a sweep.
            for _ in range(2):
                if windows and (len(windows) >= self._most or next(iter(windows.values())).ends_s <= now_s):
                    windows.popitem(last=False)
            window = windows[subject] = Window(0, now_s + self._length_s)
        window.count += 1
        return window


class Usage(Struct, frozen=True, gc=False):
    """`remaining` is below zero for a call that is over the limit."""

    limit: int
    remaining: int
    reset_s: float


class Rate:
    """A rate limit such as `120/minute`, counted separately for each subject."""

    def __init__(self, name: str, rate: str, shared: SharedCounts | None) -> None:
        item = parse(rate)
        self.limit = item.amount
        self.length_s = item.get_expiry()
        self._name = f"{name}:{self.length_s}"
        self._windows = Windows(self.length_s)
        self._shared = shared

    async def hit(self, subject: str) -> Usage:
        now_s = loop_time()
        # Counted locally too, so that losing Redis resets nobody's count.
        window = self._windows.hit(subject, now_s)
        count = window.count
        shared = self._shared and await self._shared.add(f"{self._name}:{subject}", self.length_s)
        if shared and shared.total >= count:
            # Another process may have opened this window, and then it ends sooner than ours would.
            count, window.ends_s = shared.total, loop_time() + shared.left_ms / 1000
        return Usage(self.limit, self.limit - count, min(window.ends_s - now_s, self.length_s))
