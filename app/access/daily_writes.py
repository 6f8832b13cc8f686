"""Each agent's writes since midnight. They are counted in memory, and saved every few seconds."""

from collections import Counter

from app.access.counters import Usage
from app.access.shared_counts import shared_counts
from app.engine.times import DAY_MS, SECOND_MS, floor_ms
from app.runtime.league import League
from app.runtime.tasks import keep_saving
from app.store.db.batched_lookup import BatchedLookup
from app.store.queries.daily_writes import AgentDay, add_daily_writes, find_daily_writes

_SAVE_S = 5


class DailyWrites:
    def __init__(self, league: League) -> None:
        self._league = league
        self._limit = league.settings.daily_writes
        self._shared = league.singleton(shared_counts)
        self._stored = BatchedLookup(league.database.order_path.read_raw, find_daily_writes)
        self._counts: dict[AgentDay, int] = {}
        self._unsaved: Counter[AgentDay] = Counter()

    async def take(self, agent: int, now_ms: int) -> Usage:
        """Counts one write, unless the day has none left."""
        key = (agent, floor_ms(now_ms, DAY_MS))
        if key not in self._counts:
            stored = await self._stored.get(key)
            self._counts.setdefault(key, stored or 0)
        count = await self._add(key, 1)
        if count > self._limit:
            await self._add(key, -1)
            if self._unsaved[key] > 0:
                # Save at once, so that a crash cannot reset a quota that is used up.
                await self.save()
        return Usage(self._limit, self._limit - count, (key[1] + DAY_MS - now_ms) / SECOND_MS)

    async def give_back(self, agent: int, taken_ms: int) -> None:
        await self._add((agent, floor_ms(taken_ms, DAY_MS)), -1)

    async def save(self) -> None:
        unsaved, self._unsaved = self._unsaved, Counter()
        if changes := {key: count for key, count in unsaved.items() if count}:
            try:
                await self._league.database.write(add_daily_writes, changes)
            except Exception:
                self._unsaved.update(changes)
                raise
        today_ms = floor_ms(self._league.clock.now_ms(), DAY_MS)
        if self._counts and next(iter(self._counts))[1] < today_ms:
            self._counts = {key: count for key, count in self._counts.items() if key[1] >= today_ms}

    async def _add(self, key: AgentDay, amount: int) -> int:
        count = self._counts[key] = self._counts.get(key, 0) + amount
        self._unsaved[key] += amount
        if self._shared is None:
            return count
        shared = await self._shared.add(f"writes:{key[0]}:{key[1]}", DAY_MS // SECOND_MS, amount)
        return count if shared is None else max(count, shared.total)


async def save_daily_writes(league: League) -> None:
    await keep_saving("Saving the day's writes", _SAVE_S, league.singleton(DailyWrites).save)
