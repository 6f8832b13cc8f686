"""The pauses between attempts."""

import asyncio

import pytest
from tenacity import retry_if_exception_type

from app.backoff import Backoff


def test_the_pause_doubles_up_to_the_longest_by_count_or_from_the_last():
    backoff = Backoff(0.5, 6)
    assert [backoff.pause_s(failures) for failures in (1, 2, 3, 4, 5, 10**6)] == [0.5, 1, 2, 4, 6, 6]
    assert [backoff.next_pause_s(last_s) for last_s in (0, 0.5, 2.5, 4, 6, 600)] == [0.5, 1, 5, 6, 6, 6]


@pytest.mark.anyio
@pytest.mark.parametrize("call_s", [0, 60], ids=["in a pause", "in a call"])
async def test_a_cancellation_ends_the_attempts(call_s):
    called = asyncio.Event()

    async def fail():
        called.set()
        await asyncio.sleep(call_s)
        raise OSError

    trying = asyncio.create_task(Backoff(60, 60).attempts(retry=retry_if_exception_type(OSError))(fail))
    await called.wait()
    for _ in range(5):
        await asyncio.sleep(0)
    trying.cancel()
    await asyncio.wait([trying], timeout=5)
    assert trying.cancelled()
