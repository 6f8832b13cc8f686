"""The time and the event loop that a test's exchange and leagues share."""

import asyncio
import inspect
import random
import secrets
import threading
import time
from collections import deque
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from unittest import mock

import anyio.to_thread

from app.clock import Machine
from app.concurrency import end
from app.engine.times import from_rfc3339
from tests.support import waiting
from tests.support.inprocess.loop import VirtualLoop

# A Wednesday, with New York open, and far from midnight.
START = "2026-03-04T15:00:10Z"

_REAL_PATIENCE_S = 120


class World:
    """The loop has a thread of its own, but takes a call and gives its result only when it is idle.

    So a test and the loop never run at once, and the same calls give the same run. Time jumps from timer to timer while
    the test waits for a call, and otherwise stands still. It goes at the real pace, and a run is no longer repeatable,
    while another thread or a real connection is waiting, and always if `flowing` is set.

    `seed` fixes keys, salts and retry jitter. A larger `timer_ms` makes timers coarser and a minute cheaper.
    """

    def __init__(self, start=START, *, seed=None, timer_ms=1, flowing=False):
        self.flowing = flowing
        self.loop = VirtualLoop(self._on_idle, timer_ms)
        self._epoch_ms = from_rfc3339(start) - self.loop.now_ms
        self._seed = seed
        self._calls, self._results = deque(), deque()
        # Callers for whom time jumps, those for whom it does so whatever is connected, and those in real time.
        self._waiters = {"jump": 0, "force": 0, "flow": 0}
        self._owed_ms = 0.0
        self._test_thread = threading.current_thread()
        self._thread = threading.Thread(target=self.loop.run_forever, name="world", daemon=True)
        self._worker_threads = None
        self._patches = ExitStack()

    def __enter__(self):
        if self._seed is not None:
            dice = random.Random(self._seed)
            self._patches.enter_context(mock.patch.object(secrets, "token_bytes", dice.randbytes))
            self._patches.enter_context(mock.patch.object(random, "uniform", dice.uniform))
        self._thread.start()
        # Starlette reads static files on these.
        self._worker_threads = self.run(anyio.to_thread.current_default_thread_limiter)
        return self

    def __exit__(self, *_):
        with self._patches:
            self.run(self._end_everything)
            self.loop.call_soon_threadsafe(self.loop.stop)
            self._thread.join(_REAL_PATIENCE_S)
            self.loop.close()
            waiting.pass_time_in(None)

    def now_ms(self):
        """The true time."""
        return self._epoch_ms + self.loop.now_ms

    def run(self, function, *args, patience_s=_REAL_PATIENCE_S):
        """Calls a function or a coroutine function on the loop, and returns once the loop is idle again."""
        if threading.current_thread() is self._thread:
            return function(*args)
        how = "jump" if threading.current_thread() is self._test_thread else "flow"
        return self._call(how, function, args, patience_s)

    def advance(self, seconds):
        """Lives through this time: every timer in it fires."""
        self._call("force", asyncio.sleep, (seconds,), patience_s=None)

    def jump(self, seconds):
        """Skips this time at no cost, as if every process had been paused. Each timer that is overdue fires once."""

        def skip():
            self.loop.now_ms += round(seconds * 1000)

        self.run(skip)

    def jump_to(self, at):
        """Epoch milliseconds, or an RFC 3339 time."""
        ahead_ms = (from_rfc3339(at) if isinstance(at, str) else at) - self.now_ms()
        assert ahead_ms >= 0, "the true time never goes back"
        self.jump(ahead_ms / 1000)

    def sleep(self, seconds):
        """`advance`, unless something outside needs real time to answer."""
        self.run(asyncio.sleep, seconds)

    @contextmanager
    def waited_for(self, how):
        """Only on the loop."""
        self._waiters[how] += 1
        try:
            yield
        finally:
            self._waiters[how] -= 1

    def _call(self, how, function, args, patience_s=_REAL_PATIENCE_S):
        result = Future()

        async def call():
            with self.waited_for(how):
                try:
                    value = function(*args)
                    self._results.append((result.set_result, await value if inspect.iscoroutine(value) else value))
                except BaseException as error:
                    self._results.append((result.set_exception, error))

        waiting.pass_time_in(self)
        self._calls.append(call)
        self.loop.call_soon_threadsafe(lambda: None)
        return result.result(patience_s)

    def _on_idle(self):
        loop, waiters = self.loop, self._waiters
        while self._results:
            deliver, value = self._results.popleft()
            deliver(value)
        if self._calls:
            loop.create_task(self._calls.popleft()())
            return []
        next_ms = loop.next_timer_ms()
        if next_ms is None or not (self.flowing or any(waiters.values())):
            return loop.wait(None)
        needs_real_time = self.flowing or loop.is_connected_outside() or self._worker_threads.borrowed_tokens
        if waiters["force"] or (waiters["jump"] and not needs_real_time):
            loop.now_ms = next_ms
            return []
        began_s = time.monotonic()
        ready = loop.wait((next_ms - loop.now_ms) / 1000)
        passed_ms, self._owed_ms = divmod(self._owed_ms + (time.monotonic() - began_s) * 1000, 1)
        loop.now_ms = min(next_ms, loop.now_ms + int(passed_ms))
        return ready

    async def _end_everything(self):
        await end(*asyncio.all_tasks() - {asyncio.current_task()})
        await self.loop.shutdown_asyncgens()


class VirtualMachine(Machine):
    """A machine in a world. Its wall clock is `error_ms` ahead of the true time, and a test may step that."""

    def __init__(self, world):
        self.error_ms = 0
        self._world = world

    def wall_ns(self):
        return (self._world.now_ms() + self.error_ms) * 1_000_000

    def monotonic_ns(self):
        return self._world.loop.now_ms * 1_000_000
