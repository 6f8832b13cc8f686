"""Counting calls in fixed windows: in this process, and on Redis as well where there is one."""

import asyncio
import logging
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from typing import TypeVar

from limits import parse
from limits.aio.storage import RedisStorage
from msgspec import Struct
from redis import RedisError
from redis.asyncio import BlockingConnectionPool

from app.operations.league import League

log = logging.getLogger(__name__)

_T = TypeVar("_T")

MOST_WINDOWS = 50_000
_REDIS_CONNECTIONS = 32
_REDIS_TIMEOUT_S = 0.5
_REDIS_RETRY_S = 2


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
            # Two go for each that comes, so a flood drains away with no pause to sweep it.
            for _ in range(2):
                if windows and (len(windows) >= self._most or next(iter(windows.values())).ends_s <= now_s):
                    windows.popitem(last=False)
            window = windows[subject] = Window(0, now_s + self._length_s)
        window.count += 1
        return window


class SharedCounts:
    """Counts on Redis. While it is away every answer is None, and it is tried again every few seconds."""

    def __init__(self, url: str) -> None:
        pool = BlockingConnectionPool.from_url(url, max_connections=_REDIS_CONNECTIONS)
        self._storage = RedisStorage(
            "async+redis://",
            implementation="redispy",
            key_prefix="league:limit",
            connection_pool=pool,  # type: ignore[arg-type]
        )
        self._retry_at_s: float | None = None

    async def add(self, name: str, length_s: int, amount: int = 1) -> int | None:
        return await self._ask(lambda: self._storage.incr(name, length_s, amount))

    async def left_s(self, name: str) -> float | None:
        ends_s = await self._ask(lambda: self._storage.get_expiry(name))
        # Redis rounds to the nearest second, and a caller that comes back too early is refused again.
        return None if ends_s is None else ends_s - time.time() + 0.5

    async def _ask(self, question: Callable[[], Awaitable[_T]]) -> _T | None:
        if self._retry_at_s is not None:
            if time.monotonic() < self._retry_at_s:
                return None
            self._retry_at_s = time.monotonic() + _REDIS_RETRY_S
        try:
            async with asyncio.timeout(_REDIS_TIMEOUT_S):
                answer = await question()
        except (RedisError, OSError) as error:
            if self._retry_at_s is None:
                log.warning("Redis is away (%s), so this process counts its limits alone", type(error).__name__)
            self._retry_at_s = time.monotonic() + _REDIS_RETRY_S
            return None
        if self._retry_at_s is not None:
            log.info("Redis is back, and limits are shared again")
            self._retry_at_s = None
        return answer


def shared_counts(league: League) -> SharedCounts | None:
    url = league.settings.redis_url
    return None if url is None else SharedCounts(url.get_secret_value())


class Usage(Struct, frozen=True, gc=False):
    """`remaining` is below zero for a call that is over the limit."""

    limit: int
    remaining: int
    reset_s: float


class Rate:
    """An allowance such as `120/minute`, which each subject has to itself."""

    def __init__(self, name: str, rate: str, shared: SharedCounts | None) -> None:
        item = parse(rate)
        self.limit = item.amount
        self.length_s = item.get_expiry()
        self._name = f"{name}:{self.length_s}"
        self._windows = Windows(self.length_s)
        self._shared = shared

    async def hit(self, subject: str) -> Usage:
        now_s = time.monotonic()
        # Counted here too, so that losing Redis hands nobody a fresh allowance.
        window = self._windows.hit(subject, now_s)
        count = window.count
        if self._shared is not None:
            name = f"{self._name}:{subject}"
            total = await self._shared.add(name, self.length_s) or 0
            # Another process opened this window, so it ends sooner than ours would.
            if count == 1 < total and (left_s := await self._shared.left_s(name)) is not None:
                window.ends_s = min(window.ends_s, now_s + left_s)
            count = max(count, total)
        return Usage(self.limit, self.limit - count, window.ends_s - now_s)
