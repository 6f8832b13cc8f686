import asyncio

import pytest

from app.access.counters import Rate, Windows
from app.access.shared_counts import SharedCounts
from app.runtime.bus.messages import connect


def test_a_window_opens_at_the_first_hit_and_later_hits_do_not_extend_it():
    windows = Windows(60)
    assert [windows.hit("a", at_s).count for at_s in (10, 30, 69.9, 70, 129)] == [1, 2, 3, 1, 2]
    assert windows.hit("b", 129).ends_s == 189


def test_a_flood_of_subjects_is_bounded_and_drains_away():
    windows = Windows(60, most=100)
    for number in range(1000):
        windows.hit(f"flood {number}", 0)
    assert len(windows) == 100
    assert windows.hit("flood 999", 1).count == 2
    for number in range(50):
        windows.hit(f"later {number}", 60)
    assert len(windows) == 50


@pytest.mark.anyio
async def test_a_rate_of_zero_admits_nothing():
    assert (await Rate("test", "0/minute", None).hit("a")).remaining == -1


@pytest.mark.anyio
async def test_processes_share_a_window_and_a_burst_is_counted_in_order(redis_url):
    async with connect(redis_url) as redis:
        first, second = (Rate("test", "2000/minute", SharedCounts(redis)) for _ in range(2))
        burst = await asyncio.gather(*(first.hit(subject) for subject in "aab" * 700))
        assert [usage.remaining for usage in burst[2::3]] == list(range(1999, 1299, -1))
        await redis.pexpire("league:limit:test:60:a", 30_000)
        late = await second.hit("a")
        assert late.remaining == 2000 - 1401
        assert late.reset_s < 45
