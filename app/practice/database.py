"""A run's store. It works in memory, and a change counts once it is a step in the league's own store.

Any process can hold a copy. A step is added only to the version that the copy had, so two cannot both change it.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from contextvars import ContextVar
from functools import partial
from typing import Concatenate, ParamSpec, TypeVar

from msgspec.structs import replace
from sqlmodel import Session

from app.concurrency import loop_time, uninterrupted
from app.engine.refusal import Code, Refusal
from app.runtime.league import League
from app.store.db.database import StoreError
from app.store.db.memory import MemoryDatabase
from app.store.db.raw_connection import Reader
from app.store.queries.practice import KEPT_DAYS, MOST_KEPT, RunState, Step, add_step, steps_after

_P = ParamSpec("_P")
_T = TypeVar("_T")

# Set while an operation that is not costly runs. Its queries take less time than handing them to a thread would.
QUERIES_ARE_BRIEF = ContextVar("queries_are_brief", default=False)

_UNLOADED = RunState(-1, 0)
# A socket or a long poll makes no new call, so it hears of another process's steps only by this.
_LOOK_AGAIN_S = 1
# Steps make way for an image once they outweigh the last one and this.
_LEAST_STEP_BYTES = 256 * 1024


class Overtaken(StoreError):
    """Another process changed the run first, so this change was not made."""


def no_such_run(live: League) -> Refusal:
    return Refusal(
        Code.NOT_FOUND,
        "There is no such practice run: it never existed, was discarded, or has expired.",
        hint=f"An open run expires after {live.settings.practice_idle_days:g} days without a change, and an agent's "
        f"latest {MOST_KEPT} results are kept for {KEPT_DAYS} days. GET /api/practice lists those that are left.",
    )


class RunDatabase(MemoryDatabase):
    """`on_caught_up` is awaited, within `held`, whenever the state has changed other than by `save`."""

    def __init__(self, live: League, run_id: str, on_caught_up: Callable[[RunState], Awaitable[None]]) -> None:
        super().__init__()
        self.order_path = self
        self.state = _UNLOADED
        self.used_s = loop_time()
        # Grows with every change but those that are saved as `is_routine`.
        self.record_version = 0
        self._live = live
        self._run_id = run_id
        self._on_caught_up = on_caught_up
        self._lock = asyncio.Lock()
        self._latest_version, self._looked_s = 0, loop_time()
        self._image_bytes = self._step_bytes = 0
        self._needs_image = False

    async def reach(self, version: int) -> None:
        """Catches up with a version that was read from the league's store just now."""
        self._latest_version = max(self._latest_version, version)
        self.used_s = self._looked_s = loop_time()
        if self.state.version < version:
            async with self.held():
                pass

    @asynccontextmanager
    async def held(self) -> AsyncIterator[None]:
        """Nobody else reads or writes meanwhile, so nobody sees a change that has not been saved."""
        async with self._lock:
            self.used_s = loop_time()
            if self.state.version < self._latest_version or self.used_s - self._looked_s > _LOOK_AGAIN_S:
                await self._catch_up()
            yield

    async def save(self, now_ms: int | None = None, *, has_ended: bool = False, is_routine: bool = False) -> None:
        """Within `held`, makes what was written durable, and moves the clock. If it fails, all of that is undone."""
        changes, state = self.take_changes(), self.state
        moved = RunState(state.version, now_ms or state.now_ms, state.has_ended or has_ended)
        if changes is None and moved == state:
            return
        state, step = replace(moved, version=state.version + 1), Step(False, changes or b"")
        try:
            if self._needs_image or self._step_bytes > max(_LEAST_STEP_BYTES, self._image_bytes):
                step = Step(True, await self.in_thread(self.image))
            if not await self._live.database.write_once(add_step, self._run_id, state, step, self._live.clock.now_ms()):
                raise Overtaken("another call changed the run at the same time")
        except BaseException:
            self.forget()
            raise
        self.state, self._needs_image = state, False
        self.record_version += not is_routine
        self._count([step])

    def forget(self) -> None:
        """Frees the memory. The next use loads the run again."""
        self.close()
        self.state = _UNLOADED

    def is_held(self) -> bool:
        return self._lock.locked()

    async def in_thread(self, work: Callable[[], _T]) -> _T:
        """The lock must not pass to another while a thread has the connection."""
        return await uninterrupted(asyncio.to_thread(work))

    # Database

    async def read(self, query: Callable[Concatenate[Session, _P], _T], *args: _P.args, **kwargs: _P.kwargs) -> _T:
        def work() -> _T:
            with self.reading() as session:
                return query(session, *args, **kwargs)

        async with self.held():
            return work() if QUERIES_ARE_BRIEF.get() else await self.in_thread(work)

    async def read_raw(self, query: Callable[Concatenate[Reader, _P], _T], *args: _P.args, **kwargs: _P.kwargs) -> _T:
        async with self.held():
            return query(self.raw(), *args, **kwargs)

    async def write(self, change: Callable[Concatenate[Session, _P], _T], *args: _P.args, **kwargs: _P.kwargs) -> _T:
        async with self.held():
            with self.writing() as session:
                result = change(session, *args, **kwargs)
            await self.save()
            return result

    commit = write

    async def _catch_up(self) -> None:
        if (found := await self._live.database.read(steps_after, self._run_id, self.state.version)) is None:
            self.forget()
            raise no_such_run(self._live)
        (state, steps), self._looked_s = found, loop_time()
        if steps:
            try:
                await self.in_thread(partial(self._apply, steps))
                await self._on_caught_up(state)
            except BaseException:
                self.forget()
                raise
            self.state = state
            self.record_version += 1

    def _apply(self, steps: Sequence[Step]) -> None:
        for step in steps:
            if step.is_image:
                self.load(step.body)
            elif step.body:
                self.replay(step.body)
        self._count(steps)
        # The steps after an image are always in that image's schema.
        if steps[0].is_image:
            self._needs_image = self.upgrade()

    def _count(self, steps: Sequence[Step]) -> None:
        for step in steps:
            if step.is_image:
                self._image_bytes, self._step_bytes = len(step.body), 0
            else:
                self._step_bytes += len(step.body)
