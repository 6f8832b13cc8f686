"""Runs agents once in each of a league's cycles."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path

from msgspec import Struct

from agents_house.cycle import Cycle
from agents_house.state import StateError, StateFile
from app.clock import Clock
from app.concurrency import end
from app.engine.times import NEVER_MS, SECOND_MS, from_rfc3339, rfc3339
from skill_league import AsyncClient
from skill_league.errors import LeagueError, is_season_over

log = logging.getLogger(__name__)

# An agent's turn: its work in one cycle.
AgentTurn = Callable[[Cycle], Awaitable[object]]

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

    Nobody runs before a contest's start or after its end. The last run is remembered in `state_path`, so that a restart
    does not repeat a cycle.
    """

    def __init__(self, league: AsyncClient, turns: Mapping[str, AgentTurn], state_path: Path) -> None:
        self._league = league
        self._turns = turns
        self._last = StateFile(state_path, _LastRun, _LastRun(ends_ms=0, cycles=0))
        self._due_s = 0.0
        self._skew_ms = 0
        self._running: list[asyncio.Task[None]] = []
        self._cycle: Cycle | None = None

    async def run(self, stop: asyncio.Event | None = None, cycles: int | None = None) -> None:
        """Runs for so many `cycles`, or until the contest ends. Once `stop` is set, turns have a few seconds more."""
        following = asyncio.create_task(self._follow(cycles))
        stopping = asyncio.create_task((stop or asyncio.Event()).wait())
        try:
            await asyncio.wait([following, stopping], return_when=asyncio.FIRST_COMPLETED)
            if following.done():
                following.result()
            await end(following)
            if self._running:
                await asyncio.wait(self._running, timeout=_GRACE_S)
        finally:
            await end(following, stopping)
            await self._end_cycle()

    async def _follow(self, cycles: int | None) -> None:
        while cycles is None or cycles > 0:
            upcoming = await self._next_cycle()
            await self._end_cycle()
            if upcoming is None:
                log.info("The contest is over, after %d cycles", self._last.value.cycles)
                return
            snapshot = upcoming.snapshot
            # Saved first: after a crash, a cycle that is missed costs less than one that is paid for twice.
            self._last.value = _LastRun(from_rfc3339(snapshot.next_at), self._last.value.cycles + 1)
            await self._last.save()
            log.info("Cycle %d: snapshot %s of %s", self._last.value.cycles, snapshot.id, snapshot.at)
            self._cycle = cycle = upcoming
            self._running = [asyncio.create_task(_take(name, turn, cycle)) for name, turn in self._turns.items()]
            cycles = None if cycles is None else cycles - 1
        # The last cycle ends when its turns have finished, or when the next one begins.
        ending = asyncio.create_task(self._next_cycle())
        try:
            while (busy := [task for task in self._running if not task.done()]) and not ending.done():
                await asyncio.wait([*busy, ending], return_when=asyncio.FIRST_COMPLETED)
        finally:
            await end(ending)
        await self._end_cycle()

    async def _next_cycle(self) -> Cycle | None:
        """None once the contest is over."""
        # The end of a cycle that is over by this machine's clock, and not yet by the league's.
        overdue_ms, is_announced = None, False
        while True:
            await asyncio.sleep(max(0, self._due_s - time.monotonic()))
            try:
                rules, snapshot = await self._league.rules(), await self._league.snapshot()
            except LeagueError as error:
                if is_season_over(error):
                    return None
                log.warning("There is no snapshot, so no agent runs yet: %s", error)
                self._due_s, overdue_ms = time.monotonic() + _RETRY_S, None
                continue
            at_ms, ends_ms = from_rfc3339(snapshot.at), from_rfc3339(snapshot.next_at)
            is_new, own_ms = ends_ms != self._last.value.ends_ms, Clock().now_ms()
            # This machine's clock may differ from the league's. A cycle that was seen to begin shows by how much.
            if overdue_ms not in (None, ends_ms):
                self._skew_ms = at_ms - own_ms
            now_ms, start_ms = max(at_ms, own_ms + self._skew_ms), rules.dates.start_ms or 0
            is_begun = start_ms <= min(now_ms, ends_ms - 1)
            left_s = (min(ends_ms, (rules.dates.end_ms or NEVER_MS) if is_begun else start_ms) - now_ms) / SECOND_MS
            overdue_ms = ends_ms if ends_ms <= now_ms else None
            look_s = min(_LONGEST_LOOK_S, (ends_ms - at_ms) / SECOND_MS / 10)
            self._due_s = time.monotonic() + (look_s if left_s <= 0 else left_s + look_s / 10)
            if is_new and is_begun:
                is_late = left_s < min(_LATE_S, (ends_ms - at_ms) / SECOND_MS / 3)
                return Cycle(self._league, rules, snapshot, is_late=is_late)
            if not is_begun and not is_announced:
                log.info("Waiting for the contest to start at %s", rfc3339(start_ms))
                is_announced = True

    async def _end_cycle(self) -> None:
        await end(*self._running)
        if self._cycle is not None:
            await self._cycle.close()
        self._running, self._cycle = [], None


async def _take(name: str, turn: AgentTurn, cycle: Cycle) -> None:
    try:
        await turn(cycle)
    except asyncio.CancelledError:
        log.warning("%s had not finished when its cycle ended", name)
        raise
    except (LeagueError, StateError) as error:
        log.warning("%s lost this cycle: %s", name, error)
    except Exception:
        log.exception("%s crashed, and lost this cycle", name)
