"""Runs agents once in each of a league's cycles."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path

from msgspec import Struct

from agents_house.client import Client
from agents_house.cycle import Cycle
from agents_house.errors import LeagueError
from agents_house.state import StateError, StateFile
from app.contract.snapshot import SnapshotView
from app.engine.times import SECOND_MS, from_rfc3339

log = logging.getLogger(__name__)

# An agent's work in one cycle.
Turn = Callable[[Cycle], Awaitable[object]]

_RETRY_S = 5
_LONGEST_LOOK_S = 2
_GRACE_S = 5
_LATE_S = 60


class _LastRun(Struct):
    # When the last cycle that was run ends, by the league's clock.
    ends_ms: int
    cycles: int


class Scheduler:
    """A cycle begins when the league has a new snapshot, and a turn that is still running then is cancelled.

    The last run is remembered in `state_path`, so that a restart does not repeat a cycle.
    """

    def __init__(self, league: Client, turns: Mapping[str, Turn], state_path: Path) -> None:
        self._league = league
        self._turns = turns
        self._last = StateFile(state_path, _LastRun, _LastRun(ends_ms=0, cycles=0))
        self._due_s = 0.0
        self._skew_ms = 0
        self._running: list[asyncio.Task[None]] = []
        self._cycle: Cycle | None = None

    async def run(self, stop: asyncio.Event | None = None, cycles: int | None = None) -> None:
        """Runs until cancelled, or for so many `cycles`. Once `stop` is set, turns have a few seconds to finish."""
        following = asyncio.create_task(self._follow(cycles))
        stopping = asyncio.create_task((stop or asyncio.Event()).wait())
        try:
            await asyncio.wait([following, stopping], return_when=asyncio.FIRST_COMPLETED)
            if following.done():
                following.result()
            following.cancel()
            if self._running:
                await asyncio.wait(self._running, timeout=_GRACE_S)
        finally:
            following.cancel()
            stopping.cancel()
            await asyncio.gather(following, stopping, return_exceptions=True)
            await self._end_cycle()

    async def _follow(self, cycles: int | None) -> None:
        while cycles is None or cycles > 0:
            snapshot = await self._next_snapshot()
            await self._end_cycle()
            # Saved first: after a crash, a cycle that is missed costs less than one that is paid for twice.
            self._last.value = _LastRun(from_rfc3339(snapshot.next_at), self._last.value.cycles + 1)
            await self._last.save()
            log.info("Cycle %d: snapshot %s of %s", self._last.value.cycles, snapshot.id, snapshot.at)
            self._cycle = cycle = Cycle(self._league, snapshot, is_late=self._is_late(snapshot))
            self._running = [asyncio.create_task(_take(name, turn, cycle)) for name, turn in self._turns.items()]
            cycles = None if cycles is None else cycles - 1
        # The last cycle ends with its turns, or like any other.
        ending = asyncio.create_task(self._next_snapshot())
        try:
            while (busy := [task for task in self._running if not task.done()]) and not ending.done():
                await asyncio.wait([*busy, ending], return_when=asyncio.FIRST_COMPLETED)
        finally:
            ending.cancel()
            await asyncio.gather(ending, return_exceptions=True)
        await self._end_cycle()

    async def _next_snapshot(self) -> SnapshotView:
        was_early = False
        while True:
            await asyncio.sleep(max(0, self._due_s - time.monotonic()))
            try:
                snapshot = await self._league.snapshot()
            except LeagueError as error:
                log.warning("There is no snapshot, so no agent runs yet: %s", error)
                self._due_s, was_early = time.monotonic() + _RETRY_S, False
                continue
            at_ms, ends_ms = from_rfc3339(snapshot.at), from_rfc3339(snapshot.next_at)
            is_new, own_ms = ends_ms != self._last.value.ends_ms, time.time_ns() // 1_000_000
            # This machine's clock may differ from the league's. A cycle that was seen to begin shows by how much.
            if is_new and was_early:
                self._skew_ms = at_ms - own_ms
            left_s = (ends_ms - max(at_ms, own_ms + self._skew_ms)) / SECOND_MS
            was_early = left_s <= 0
            look_s = min(_LONGEST_LOOK_S, (ends_ms - at_ms) / SECOND_MS / 10)
            self._due_s = time.monotonic() + (look_s if was_early else left_s + look_s / 10)
            if is_new:
                return snapshot

    def _is_late(self, snapshot: SnapshotView) -> bool:
        span_s = (from_rfc3339(snapshot.next_at) - from_rfc3339(snapshot.at)) / SECOND_MS
        return self._due_s - time.monotonic() < min(_LATE_S, span_s / 3)

    async def _end_cycle(self) -> None:
        for task in self._running:
            if not task.cancelling():
                task.cancel()
        if self._running:
            await asyncio.wait(self._running)
        if self._cycle is not None:
            await self._cycle.close()
        self._running, self._cycle = [], None


async def _take(name: str, turn: Turn, cycle: Cycle) -> None:
    try:
        await turn(cycle)
    except asyncio.CancelledError:
        log.warning("%s had not finished when its cycle ended", name)
        raise
    except (LeagueError, StateError) as error:
        log.warning("%s lost this cycle: %s", name, error)
    except Exception:
        log.exception("%s crashed, and lost this cycle", name)
