"""Helpers for background tasks that log their errors and keep running."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from typing import Any, TypeVar

from app.concurrency import end, loop_time, uninterrupted
from app.store.db.database import StoreError
from app.venues.source import SourceError

log = logging.getLogger(__name__)

_T = TypeVar("_T")

_SLICE_S = 0.005
_ITEMS_BETWEEN_LOOKS = 16


async def repeat(name: str, period_s: float, work: Callable[[], Awaitable[object]]) -> None:
    """Runs `work` for ever, with a pause of `period_s` after each run, whether it succeeded or not."""
    while True:
        await attempt(name, work())
        await asyncio.sleep(period_s)


async def keep_saving(name: str, period_s: float, save: Callable[[], Awaitable[object]]) -> None:
    """Like `repeat`, but saves once more when cancelled, so that a shutdown loses nothing."""
    try:
        await repeat(name, period_s, save)
    finally:
        await uninterrupted(attempt(name, save()))


async def attempt(name: str, work: Awaitable[object]) -> None:
    try:
        await work
    except (SourceError, StoreError) as error:
        log.warning("%s failed: %s", name, error)
    except Exception:
        log.exception("%s failed", name)


async def in_slices(items: Sequence[_T]) -> AsyncIterator[Sequence[_T]]:
    """Hands out the items a few at a time, and lets the event loop run every 5 ms."""
    deadline = loop_time() + _SLICE_S
    for start in range(0, len(items), _ITEMS_BETWEEN_LOOKS):
        yield items[start : start + _ITEMS_BETWEEN_LOOKS]
        if loop_time() > deadline:
            await asyncio.sleep(0)
            deadline = loop_time() + _SLICE_S


class NamedTasks:
    """One-off tasks, at most one running under each name, which their owner cancels together."""

    def __init__(self) -> None:
        self._tasks: dict[str, asyncio.Task[None]] = {}

    def start(self, name: str, work: Callable[[], Coroutine[Any, Any, object]]) -> None:
        async def run() -> None:
            await attempt(name, work())

        def forget(task: asyncio.Task[None]) -> None:
            if self._tasks.get(name) is task:
                del self._tasks[name]

        if name not in self._tasks or self._tasks[name].done():
            self._tasks[name] = asyncio.create_task(run(), name=name)
            # Not a `finally` in the task, which never runs if the task is cancelled before it begins.
            self._tasks[name].add_done_callback(forget)

    async def cancel(self) -> None:
        await end(*self._tasks.values())
