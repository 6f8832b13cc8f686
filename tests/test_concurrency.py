import asyncio
from contextlib import suppress

import pytest

from app import concurrency
from app.concurrency import end, together, uninterrupted

pytestmark = [pytest.mark.anyio, pytest.mark.timeout(30)]


@pytest.fixture(autouse=True)
def quick_repeats(monkeypatch):
    monkeypatch.setattr(concurrency, "_CANCEL_AGAIN_S", 0.001)


async def turn_the_loop(turns):
    for _ in range(turns):
        await asyncio.sleep(0)


async def started(work):
    task = asyncio.create_task(work)
    await turn_the_loop(5)
    return task


async def wait_for_ever(ended, swallowing=0):
    try:
        for _ in range(swallowing):
            with suppress(asyncio.CancelledError):
                await asyncio.Event().wait()
        await asyncio.Event().wait()
    finally:
        ended.append(swallowing)


async def fail(after):
    await after.wait()
    raise OSError("broken")


@pytest.mark.parametrize("how_many", [0, 1, 3])
async def test_together_waits_for_every_work(how_many):
    finished = []

    async def work(number):
        await turn_the_loop(10 * number)
        finished.append(number)

    await together(*map(work, range(how_many)))
    assert finished == list(range(how_many))


async def test_an_error_ends_the_other_works_and_is_raised_as_it_is():
    ended, now = [], asyncio.Event()
    now.set()
    with pytest.raises(OSError, match="broken"):
        await together(wait_for_ever(ended), fail(now), wait_for_ever(ended, swallowing=2))
    assert ended == [0, 2]
    # A count that stayed up would turn this task's next timeout into a cancellation on Python 3.11.2.
    assert asyncio.current_task().cancelling() == 0


@pytest.mark.parametrize("turns", range(16))
async def test_a_cancellation_that_meets_an_error_is_not_lost(turns):
    ended, broken = [], asyncio.Event()

    async def carry_on_after_an_error():
        with suppress(OSError):
            await together(wait_for_ever(ended), fail(broken))
        await asyncio.Event().wait()

    task = await started(carry_on_after_an_error())
    broken.set()
    await turn_the_loop(turns)
    task.cancel()
    await asyncio.wait([task], timeout=10)
    assert (task.cancelled(), ended) == (True, [0])


async def test_end_outlasts_swallowed_cancellations_and_leaves_errors_on_their_tasks():
    ended, now = [], asyncio.Event()
    now.set()
    deaf, failed = await started(wait_for_ever(ended, swallowing=3)), await started(fail(now))
    await end(deaf, failed)
    assert (deaf.cancelled(), ended, str(failed.exception())) == (True, [3], "broken")


async def test_a_clean_up_outlasts_every_cancellation_of_its_task_and_of_whoever_ends_it():
    may_finish, saved = asyncio.Event(), []

    async def save():
        await may_finish.wait()
        saved.append("all")

    async def work():
        try:
            await asyncio.Event().wait()
        finally:
            await uninterrupted(save())

    working = await started(work())
    ending = await started(end(working))
    ending.cancel()
    while working.cancelling() < 3 and not working.done():  # noqa: ASYNC110 - nothing signals a cancellation
        await asyncio.sleep(0.001)
    assert not ending.done()
    may_finish.set()
    await asyncio.wait([ending])
    assert (saved, working.cancelled(), ending.cancelled()) == (["all"], True, True)


async def test_uninterrupted_gives_the_result_or_the_error():
    now = asyncio.Event()
    now.set()
    assert await uninterrupted(asyncio.sleep(0, "result")) == "result"
    with pytest.raises(OSError, match="broken"):
        await uninterrupted(fail(now))
