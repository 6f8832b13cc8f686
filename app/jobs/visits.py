"""Visits to the public site. They are counted in memory and added to the day's totals every few seconds."""

from collections import Counter
from collections.abc import Mapping

from app.engine.times import DAY_MS, floor_ms
from app.runtime.league import League
from app.runtime.tasks import keep_saving
from app.store.queries.visits import OTHER, Aspect, Tally, add_visits

_FLUSH_S = 2
_MOST_TALLIES = 2000


class Visits:
    def __init__(self, league: League) -> None:
        self._league = league
        self._views: Counter[Tally] = Counter()

    def count(self, visit: Mapping[Aspect, str]) -> None:
        day_ms = floor_ms(self._league.clock.now_ms(), DAY_MS)
        for aspect, value in visit.items():
            tally = Tally(day_ms, aspect, value)
            if aspect in ("referrer", "ref") and tally not in self._views and len(self._views) >= _MOST_TALLIES:
                tally = tally._replace(value=OTHER)
            self._views[tally] += 1

    async def flush(self) -> None:
        """A failed write is not retried: it may have committed, and losing a few views beats counting them twice."""
        views, self._views = self._views, Counter()
        if views:
            await self._league.database.write(add_visits, views)


async def write_visits(league: League) -> None:
    await keep_saving("Writing visit totals", _FLUSH_S, league.singleton(Visits).flush)
