"""When each agent was last seen. It is noted in memory and written once a minute, not once a call."""

from app.operations.background import background
from app.operations.league import League
from app.runtime.tasks import attempt, repeat
from app.store.agents import set_last_seen

FLUSH_S = 60


class Presence:
    def __init__(self, league: League) -> None:
        self._league = league
        self._seen_ms: dict[int, int] = {}

    def note(self, agent: int) -> None:
        self._seen_ms[agent] = self._league.clock.now_ms()

    async def flush(self) -> None:
        seen_ms, self._seen_ms = self._seen_ms, {}
        if seen_ms:
            try:
                await self._league.database.write(set_last_seen, seen_ms)
            except BaseException:
                self._seen_ms = seen_ms | self._seen_ms
                raise


@background("api")
async def write_last_seen(league: League) -> None:
    presence = league.part(Presence)
    try:
        await repeat("Writing when agents were last seen", FLUSH_S, presence.flush)
    finally:
        await attempt("Writing when agents were last seen", presence.flush())
