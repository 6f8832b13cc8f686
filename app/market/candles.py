"""Closed candles for readers and snapshots, fetched from the venue at most once per bar however many ask."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from decimal import Decimal

import msgspec
from cachetools import LRUCache

from app.clock import Clock
from app.contract.markets import MOST_CANDLES
from app.engine.prices import Bar, split_market
from app.engine.times import INTERVALS_MS, MINUTE_MS, floor_ms
from app.market.packed_bars import merged
from app.venues.common.priorities import SNAPSHOT, SNAPSHOT_HOUR, Priority, reader_priority
from app.venues.registry import spec_of
from app.venues.source import Source, SourceError

# Every interval of 128 markets.
_MOST_SERIES = 128 * len(INTERVALS_MS)
# A venue needs a moment to finish a bar, so a series that lacks the last one is asked for again this soon.
_RETRY_MS = 2000
_READER_TIMEOUT_S = 12

_pack = msgspec.msgpack.Encoder().encode
_unpack = msgspec.msgpack.Decoder(tuple[int, int, Decimal, Decimal, Decimal, Decimal, Decimal]).decode


class _Series:
    """Its bars are kept packed, because a `Bar` with its five decimals takes several times the memory."""

    def __init__(self, market: str, interval: str) -> None:
        self.market = market
        self.interval = interval
        self.interval_ms = INTERVALS_MS[interval]
        self.fetched_ms = 0
        self.readers_lock = asyncio.Lock()
        self._packed: dict[int, bytes] = {}

    @property
    def last_start_ms(self) -> int | None:
        return next(reversed(self._packed), None)

    def reaches(self, end_ms: int) -> bool:
        return self.last_start_ms is not None and self.last_start_ms + self.interval_ms >= end_ms

    def latest(self, limit: int) -> list[Bar]:
        return [Bar(self.market, *_unpack(row)) for row in list(self._packed.values())[-limit:]]

    def add(self, bars: Iterable[Bar]) -> None:
        for bar in bars:
            row = bar.start_ms, bar.last_ms, bar.open, bar.high, bar.low, bar.close, bar.volume
            self._packed[bar.start_ms] = _pack(row)
        self._packed = dict(sorted(self._packed.items())[-MOST_CANDLES:])

    def clear(self) -> None:
        self._packed, self.fetched_ms = {}, 0


@asynccontextmanager
async def _readers_patience() -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(_READER_TIMEOUT_S):
            yield
    except TimeoutError:
        raise SourceError(f"The venue did not send them within {_READER_TIMEOUT_S} s.") from None


class Candles:
    def __init__(self, sources: dict[str, Source], clock: Clock) -> None:
        self._sources = sources
        self._clock = clock
        self._series: LRUCache[tuple[str, str], _Series] = LRUCache(_MOST_SERIES)

    async def closed(self, market: str, interval: str, limit: int, reader: str | None = None) -> list[Bar]:
        """Oldest first. Raises `SourceError` if they are due from the venue and it cannot answer.

        Any fetch counts against `reader`'s share of the rate limit. None means the snapshot job, which may wait.
        """
        series = self._series.setdefault((market, interval), _Series(market, interval))
        if reader is None:
            # Without the lock: it may wait for minutes, and readers must not wait behind it.
            is_next_hour = interval == "1h" and series.last_start_ms is not None
            await self._top_up(series, SNAPSHOT_HOUR if is_next_hour else SNAPSHOT)
        else:
            async with _readers_patience(), series.readers_lock:
                await self._top_up(series, reader_priority(reader))
        return series.latest(limit)

    async def between(self, market: str, interval: str, start_ms: int, end_ms: int, reader: str) -> list[Bar]:
        """The closed candles that begin in the span. Older ones than are held are fetched each time."""
        (venue, symbol), now_ms, interval_ms = split_market(market), self._clock.now_ms(), INTERVALS_MS[interval]
        if start_ms >= floor_ms(now_ms, interval_ms) - MOST_CANDLES * interval_ms:
            bars = await self.closed(market, interval, MOST_CANDLES, reader)
        else:
            async with _readers_patience():
                span = max(0, start_ms), min(end_ms + interval_ms, now_ms)
                bars = await self._sources[venue].bars(symbol, interval, *span, priority=reader_priority(reader))
        return [bar for bar in bars if start_ms <= bar.start_ms < end_ms and bar.last_ms < now_ms]

    def reaches(self, market: str, interval: str, end_ms: int) -> bool:
        """Whether candles up to that time are held."""
        series = self._series.get((market, interval))
        return series is not None and series.reaches(end_ms)

    def minutes_held_until_ms(self, market: str, from_ms: int) -> int:
        """Up to when all of a market's minutes from `from_ms` on are held, or 0."""
        series = self._series.get((market, "1m"))
        if series is None or series.last_start_ms is None or from_ms < series.fetched_ms - MOST_CANDLES * MINUTE_MS:
            return 0
        return series.last_start_ms + MINUTE_MS if series.fetched_ms else 0

    def minutes_held(self, market: str, from_ms: int) -> list[Bar]:
        series = self._series[market, "1m"]
        return series.latest(((series.last_start_ms or 0) - from_ms) // MINUTE_MS + 1)

    async def _top_up(self, series: _Series, priority: Priority) -> None:
        (venue, symbol), now_ms = split_market(series.market), self._clock.now_ms()
        if hours := spec_of(venue).hours:
            start_ms, end_ms = hours.closed_bars_span(MOST_CANDLES, series.interval_ms, now_ms)
            # A split takes effect at an open, and restates every earlier bar.
            if hours.last_open_ms(now_ms) > series.fetched_ms:
                series.clear()
        else:
            end_ms = floor_ms(now_ms, series.interval_ms)
            start_ms = end_ms - MOST_CANDLES * series.interval_ms
        if series.reaches(end_ms) or max(end_ms, now_ms - _RETRY_MS) <= series.fetched_ms <= now_ms:
            return
        if not hours:
            await self._extend_from_minutes(series, end_ms, priority)
        if not series.reaches(end_ms):
            # The last bar is fetched again, in case the venue corrected it after we read it.
            start_ms = max(start_ms, series.last_start_ms or 0)
            fetched = await self._sources[venue].bars(symbol, series.interval, start_ms, now_ms, priority=priority)
            if hours and hours.last_open_ms(self._clock.now_ms()) > now_ms:
                # The exchange opened during the fetch, so a split may have restated these bars.
                return
            series.add(bar for bar in fetched if bar.start_ms < end_ms)
        series.fetched_ms = now_ms

    async def _extend_from_minutes(self, series: _Series, end_ms: int, priority: Priority) -> None:
        """One request for a market's minutes brings all of its longer intervals up to date."""
        minutes, last_ms = self._series.get((series.market, "1m")), series.last_start_ms
        if minutes is None or minutes is series or minutes.last_start_ms is None or last_ms is None:
            return
        # Older minutes may be left from an earlier fetch, with a hole after them.
        oldest_ms = floor_ms(self._clock.now_ms(), MINUTE_MS) - MOST_CANDLES * MINUTE_MS
        next_ms = last_ms + series.interval_ms
        if next_ms < oldest_ms:
            return
        if not minutes.reaches(end_ms):
            await self._top_up(minutes, priority)
        parts = [bar for bar in minutes.latest(MOST_CANDLES) if max(oldest_ms, last_ms) <= bar.start_ms < end_ms]
        if parts and parts[0].start_ms <= next_ms:
            series.add(merged(parts, series.interval_ms))
