"""A thread pool for database work, whose queue has a maximum length and a maximum wait."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any, TypeVar

from app.concurrency import loop_time

_T = TypeVar("_T")

# Makes an executor from a number of threads and a name.
MakeExecutor = Callable[[int, str], Executor]

MOST_QUEUED = 1024
PATIENCE_S = 5.0


class ExecutorBusy(Exception):
    """The work did not begin, and never will."""


class DbExecutor:
    def __init__(
        self, threads: int, name: str, patience_s: float = PATIENCE_S, executor: MakeExecutor = ThreadPoolExecutor
    ) -> None:
        self._threads = executor(threads, name)
        self._patience_s = patience_s
        # Each job, with its time of arrival and its result. An abandoned job stays until a thread drops it.
        self._queue: deque[tuple[float, Callable[[], Any], Future[Any]]] = deque()

    async def run(self, work: Callable[[], _T]) -> _T:
        """Raises `ExecutorBusy` if no thread is free in time. Work that has begun is waited for to its end."""
        if self._is_overloaded():
            raise ExecutorBusy("too much is waiting for it")
        # Whoever takes this lock first decides: the thread starts the work, or the caller abandons it.
        decided = threading.Lock()
        result = self._submit(lambda: work() if decided.acquire(blocking=False) else None)
        try:
            await asyncio.wait([result], timeout=self._patience_s)
        finally:
            is_given_up = decided.acquire(blocking=False)
        if is_given_up:
            raise ExecutorBusy(f"it was busy for {self._patience_s:g} s")
        return await result  # type: ignore[return-value]

    async def run_first(self, work: Callable[[], _T]) -> _T:
        """Skips the queue and has no timeout. Only for a caller that has one job in flight at a time."""
        return await asyncio.shield(self._submit(work, first=True))

    def close(self) -> None:
        self._threads.shutdown()

    def _submit(self, work: Callable[[], _T], *, first: bool = False) -> asyncio.Future[_T]:
        outcome: Future[_T] = Future()
        (self._queue.appendleft if first else self._queue.append)((loop_time(), work, outcome))
        self._threads.submit(self._run_next)
        result = asyncio.wrap_future(outcome)
        # Its caller may have been cancelled, and then nobody else looks at the error.
        result.add_done_callback(lambda done: done.cancelled() or done.exception())
        return result

    def _run_next(self) -> None:
        _, work, outcome = self._queue.popleft()
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(work())
            except BaseException as error:
                outcome.set_exception(error)

    def _is_overloaded(self) -> bool:
        try:
            return len(self._queue) >= MOST_QUEUED or loop_time() - self._queue[0][0] > self._patience_s
        except IndexError:
            return False
