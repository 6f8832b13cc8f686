"""Fetches and keeps the bars that snapshots need, as fast as each venue's rate limit allows."""

import logging
from collections.abc import Awaitable, Callable, Iterable, Iterator, Set
from dataclasses import dataclass, field

from app.concurrency import together
from app.engine.prices import Bar, split_market
from app.engine.times import HOUR_MS, INTERVALS_MS, MINUTE_MS, floor_ms
from app.market.snapshot import SIGNAL_BARS
from app.venues.registry import VENUES
from app.venues.source import RateLimited, SourceError

log = logging.getLogger(__name__)

Fetch = Callable[[str, str, int], Awaitable[list[Bar]]]

# Their rate limit does not allow every market to be read when a cycle begins, so they are read throughout it.
SLOW_VENUES = frozenset(name for name, spec in VENUES.items() if spec.has_tight_limit)
_AT_ONCE = 8
_RETRY_MS = 10_000
_LOG_EACH_MS = 10 * MINUTE_MS
_WAITING = "The latest bars are still to be fetched, within the venue's rate limit."


@dataclass
class _Series:
    market: str
    interval: str
    bars: list[Bar] = field(default_factory=list)
    answered_ms: int = 0
    failed_ms: int = 0
    failure: str | None = None

    def lacks_latest(self, at_ms: int) -> bool:
        return not self.bars or self.bars[-1].last_ms + 1 < floor_ms(at_ms, INTERVALS_MS[self.interval])

    def is_pressing(self, at_ms: int) -> bool:
        """A new hourly bar is fetched first, since signals need it most. After one try it queues like the rest."""
        return self.interval == "1h" and max(self.answered_ms, self.failed_ms) < floor_ms(at_ms, HOUR_MS)

    def is_due(self, at_ms: int) -> bool:
        """A quiet market may have no bar for a minute, so a series is fetched at most once in each."""
        asked = self.answered_ms >= floor_ms(at_ms, MINUTE_MS) or at_ms < self.failed_ms + _RETRY_MS
        return self.lacks_latest(at_ms) and not asked


class BarFetcher:
    def __init__(self, fetch: Fetch, read_ahead: Set[str] = frozenset()) -> None:
        self._fetch = fetch
        self._read_ahead = read_ahead
        self._held: dict[str, dict[str, _Series]] = {}
        self._logged_ms: dict[str, int] = {}

    def follow(self, markets: Iterable[str]) -> None:
        self._held = {
            market: self._held.get(market) or {interval: _Series(market, interval) for interval in ("1h", "1m")}
            for market in markets
        }

    async def top_up(self, at_ms: int, *, ahead: bool = False) -> None:
        """Fetches what has closed by `at_ms` for as long as the caller waits; `ahead`, only from `read_ahead`."""
        due = [series for held in self._held.values() for series in held.values() if series.is_due(at_ms)]
        due.sort(key=lambda series: (not series.is_pressing(at_ms), max(series.answered_ms, series.failed_ms)))
        queues: dict[str, list[_Series]] = {}
        for series in due:
            queues.setdefault(split_market(series.market)[0], []).append(series)
        workers = []
        for venue in queues.keys() & self._read_ahead if ahead else queues:
            queue = iter(queues[venue])
            workers += [self._work(queue, at_ms) for _ in range(1 if ahead else _AT_ONCE)]
        await together(*workers)

    def bars(self, market: str) -> dict[str, list[Bar]]:
        return {interval: series.bars for interval, series in self._held[market].items()}

    def trouble(self, market: str, at_ms: int) -> str | None:
        """Why the market lacks its latest bars, unless the venue has none either."""
        for series in self._held[market].values():
            if series.lacks_latest(at_ms):
                if series.failure is not None:
                    return series.failure
                if series.answered_ms < floor_ms(at_ms, INTERVALS_MS[series.interval]):
                    return _WAITING
                if not series.bars:
                    return f"The venue has no {series.interval} bars."
        return None

    async def _work(self, queue: Iterator[_Series], at_ms: int) -> None:
        for series in queue:
            try:
                series.bars = await self._fetch(series.market, series.interval, SIGNAL_BARS)
            except RateLimited:
                # An engine in another process is at its rate limit. The series stays due, and keeps its place.
                return
            except SourceError as error:
                series.failure, series.failed_ms = str(error)[:160], at_ms
                self._log(series, error)
            else:
                series.failure, series.failed_ms, series.answered_ms = None, 0, at_ms

    def _log(self, series: _Series, error: SourceError) -> None:
        """Quotes may flow while bars fail, and then only this warning tells the operator."""
        venue = split_market(series.market)[0]
        if series.failed_ms >= self._logged_ms.get(venue, -_LOG_EACH_MS) + _LOG_EACH_MS:
            self._logged_ms[venue] = series.failed_ms
            log.warning("Snapshots lack the latest bars of %s: %s", series.market, error)
