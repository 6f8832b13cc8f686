"""When each agent was last seen. It is noted in memory and written once a minute, not once a call."""

import asyncio

from app.concurrency import uninterrupted, wait_at_most
from app.engine.times import HOUR_MS
from app.runtime.league import League
from app.runtime.tasks import attempt, repeat
from app.store.queries.agents import set_last_seen

FLUSH_S = 60
_LEAST_PAUSE_S = 0.25


class LastSeen:
    def __init__(self, league: League) -> None:
        self._league = league
        self._seen_ms: dict[int, int] = {}
        self._written_ms: dict[int, int] = {}
        self._urgent = asyncio.Event()

    def note(self, agent: int) -> None:
        now_ms = self._seen_ms[agent] = self._league.clock.now_ms()
        # Write at once after a long absence, or a crash or another process's job could freeze an active agent.
        if now_ms - self._written_ms.get(agent, 0) > HOUR_MS:
            self._urgent.set()

    async def flush(self) -> None:
        seen_ms, self._seen_ms = self._seen_ms, {}
        if seen_ms:
            try:
                await self._league.database.write(set_last_seen, seen_ms)
            except BaseException:
                self._seen_ms = seen_ms | self._seen_ms
                raise
            self._written_ms |= seen_ms

    async def flush_when_due(self) -> None:
        await wait_at_most(FLUSH_S, self._urgent.wait())
        self._urgent.clear()
        await self.flush()


async def write_last_seen(league: League) -> None:
    last_seen = league.singleton(LastSeen)
    try:
        await repeat("Writing when agents were last seen", _LEAST_PAUSE_S, last_seen.flush_when_due)
    finally:
        await uninterrupted(attempt("Writing when agents were last seen", last_seen.flush()))
