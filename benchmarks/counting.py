"""What counting one call costs in memory, against the memory storage of `limits`, with few and with many callers."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from limits import parse
from limits.aio.storage import MemoryStorage
from limits.aio.strategies import FixedWindowRateLimiter

from app.access.counters import Rate

RATE = "1000000/hour"
HITS = 1000


async def cost_us(hit: Callable[[str], Awaitable[object]], callers: int) -> float:
    """The loop gets a turn after each hit, as it does between requests. That turn's own cost is taken off."""
    subjects = [f"agent:{number}" for number in range(callers)]
    for subject in subjects:
        await hit(subject)
    began = time.process_time()
    for _ in range(HITS):
        await asyncio.sleep(0)
    idle = time.process_time()
    for number in range(HITS):
        await hit(subjects[number % callers])
        await asyncio.sleep(0)
    return ((time.process_time() - idle) - (idle - began)) / HITS * 1e6


async def compare(callers: int) -> None:
    limiter, item = FixedWindowRateLimiter(MemoryStorage()), parse(RATE)

    async def hit_library(subject: str) -> object:
        await limiter.hit(item, subject)
        return await limiter.get_window_stats(item, subject)

    ours_us, library_us = await cost_us(Rate("key", RATE, None).hit, callers), await cost_us(hit_library, callers)
    print(f"{callers:>6} callers: {ours_us:.1f} µs, against {library_us:.0f} µs: {library_us / ours_us:.0f} times less")


if __name__ == "__main__":
    for count in (10, 10_000):
        asyncio.run(compare(count))
