"""The days of the price history that runs are playing, in one cache of a fixed size for all of a process's runs."""

from cachetools import LRUCache
from msgspec import Struct
from sqlmodel import Session

from app.engine.times import DAY_MS, MINUTE_MS, floor_ms
from app.market.series import Series
from app.store.db.database import Readers
from app.store.queries.price_history import load_history

_MOST_BYTES = 16 * 2**20
_BAR_BYTES, _DAY_BYTES = 48, 1500
# So that a read stays short. A longer span of minutes is read past the cache, which it would empty.
_DAYS_AT_A_TIME = 12


class _Day(Struct, frozen=True):
    edition: int
    series: Series | None


class BarCache:
    def __init__(self, database: Readers) -> None:
        self._database = database
        self._edition = 0
        self._days: LRUCache[tuple[str, int, int], _Day] = LRUCache(
            _MOST_BYTES, lambda day: _DAY_BYTES + _BAR_BYTES * len(day.series or ())
        )

    def new_edition(self) -> int:
        """For a run's `days`, which then has nothing that was read before now: the history may have grown since."""
        self._edition += 1
        return self._edition

    async def days(self, edition: int, market: str, interval_ms: int, start_ms: int, end_ms: int) -> list[Series]:
        """The whole UTC days that hold the span, in real time and oldest first. One without bars is left out."""
        wanted = range(floor_ms(start_ms, DAY_MS), end_ms, DAY_MS)
        is_kept = interval_ms > MINUTE_MS or len(wanted) <= _DAYS_AT_A_TIME
        found: dict[int, Series | None] = {}
        for day_ms in wanted:
            if day_ms in found:
                continue
            if (day := self._days.get((market, interval_ms, day_ms))) is not None and day.edition >= edition:
                found[day_ms] = day.series
                continue
            some, latest = range(day_ms, min(end_ms, day_ms + _DAYS_AT_A_TIME * DAY_MS), DAY_MS), self._edition
            for at_ms, series in zip(some, await self._database.read(_read, market, interval_ms, some), strict=True):
                found[at_ms] = series
                if is_kept:
                    self._days[market, interval_ms, at_ms] = _Day(latest, series)
        return [series for series in found.values() if series]


def _read(session: Session, market: str, interval_ms: int, days: range) -> list[Series | None]:
    series = load_history(session, [market], days[0], days[-1] + DAY_MS).series.get(market)
    if series is None:
        return [None] * len(days)
    longer = series.resampled(interval_ms)
    # Joining copies them, so that a day does not keep the whole read in memory.
    return [longer.between(day_ms, day_ms + DAY_MS).followed_by([]) for day_ms in days]
