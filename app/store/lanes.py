"""Threads for the database, behind a queue that is bounded in length and in time."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_T = TypeVar("_T")

MOST_QUEUED = 1024
PATIENCE_S = 5.0


class Jammed(Exception):
    """The work did not begin, and never will."""


class Lane:
    def __init__(self, threads: int, name: str, patience_s: float = PATIENCE_S) -> None:
        self._threads = ThreadPoolExecutor(threads, name)
        self._patience_s = patience_s
        # When each job in the executor's own queue joined it. One that was given up stays until a thread drops it.
        self._queued_s: deque[float] = deque()

    async def run(self, work: Callable[[], _T]) -> _T:
        """Raises `Jammed` if no thread is free in time. Work that has begun is waited for to its end."""
        if self._is_jammed():
            raise Jammed("too much is waiting for it")
        # Whoever takes this first decides: the thread to begin, or the caller to give up.
        turn = threading.Lock()
        result = self._submit(lambda: work() if turn.acquire(blocking=False) else None)
        try:
            await asyncio.wait([result], timeout=self._patience_s)
        finally:
            is_given_up = turn.acquire(blocking=False)
        if is_given_up:
            raise Jammed(f"it was busy for {self._patience_s:g} s")
        return await result  # type: ignore[return-value]

    async def run_surely(self, work: Callable[[], _T]) -> _T:
        """Waits for its turn however long that takes. Only for a caller that has one job in flight at a time."""
        return await asyncio.shield(self._submit(work))

    def close(self) -> None:
        self._threads.shutdown()

    def _submit(self, work: Callable[[], _T]) -> asyncio.Future[_T]:
        def begin() -> _T:
            self._queued_s.popleft()
            return work()

        self._queued_s.append(time.monotonic())
        result = asyncio.get_running_loop().run_in_executor(self._threads, begin)
        # Its caller may have been cancelled, and then nobody else looks at the error.
        result.add_done_callback(lambda done: done.cancelled() or done.exception())
        return result

    def _is_jammed(self) -> bool:
        try:
            return len(self._queued_s) >= MOST_QUEUED or time.monotonic() - self._queued_s[0] > self._patience_s
        except IndexError:
            return False
