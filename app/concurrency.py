"""Running tasks side by side and ending them, without ever losing a cancellation.

A lost cancellation leaves a loop running for ever: a deposed engine never stands by, and a server never stops.
Before Python 3.13, `asyncio.TaskGroup` drops a cancellation that meets a child's error. On 3.11, `asyncio.wait_for`
drops one that meets a result, and libraries such as the Redis client call it.
"""

import asyncio
import time
from collections.abc import Awaitable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

_T = TypeVar("_T")

_CANCEL_AGAIN_S = 1.0


def loop_time() -> float:
    """Seconds by the event loop's clock, which is the one that sleeps and timeouts go by."""
    try:
        return asyncio.get_running_loop().time()
    except RuntimeError:
        return time.monotonic()


async def wait_at_most(seconds: float, work: Awaitable[object]) -> None:
    """Awaits the work up to a timeout, and then cancels it without raising."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await work


async def together(*works: Coroutine[Any, Any, object]) -> None:
    """Runs the coroutines concurrently. The first error cancels the rest, and is raised unwrapped."""
    if not works:
        return
    tasks = [asyncio.create_task(work) for work in works]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_EXCEPTION)
        for task in tasks:
            if task in done and not task.cancelled():
                task.result()
    finally:
        await end(*tasks)


async def end(*tasks: asyncio.Future[Any]) -> None:
    """Cancels the tasks, again each second, until all have ended. Their errors are not raised.

    Clean-up that matters and may take longer than a second must therefore be `uninterrupted`.
    """

    async def insist() -> None:
        while running := [task for task in tasks if not task.done()]:
            for task in running:
                task.cancel()
            await asyncio.wait(running, timeout=_CANCEL_AGAIN_S)
        await asyncio.gather(*tasks, return_exceptions=True)

    await uninterrupted(insist())


async def uninterrupted(work: Awaitable[_T]) -> _T:
    """Runs `work` to its end. If the caller is cancelled meanwhile, the cancellation is raised afterwards."""
    task, cancellation = asyncio.ensure_future(work), None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancellation = error
    if cancellation is not None:
        raise cancellation
    return task.result()
