"""Closed candles for readers, fetched from the venue at most once per bar however many ask."""

import asyncio
from collections import OrderedDict

from app.contract.markets import MOST_CANDLES
from app.engine.prices import Bar, split_market
from app.engine.times import INTERVALS_MS, floor_ms
from app.market import new_york
from app.market.clock import Clock
from app.market.source import Source

_MOST_SERIES = 256
# A venue needs a moment to finish a bar, so a series that lacks the last one is asked for again this soon.
_RETRY_MS = 2000


class _Series:
    def __init__(self) -> None:
        self.bars: list[Bar] = []
        self.fetched_ms = 0
        self.lock = asyncio.Lock()


class Candles:
    def __init__(self, sources: dict[str, Source], clock: Clock) -> None:
        self._sources = sources
        self._clock = clock
        self._series: OrderedDict[tuple[str, str], _Series] = OrderedDict()

    async def closed(self, market: str, interval: str, limit: int) -> list[Bar]:
        """Oldest first. Raises `SourceError` if they are due from the venue and it cannot answer."""
        series = self._series.setdefault((market, interval), _Series())
        self._series.move_to_end((market, interval))
        if len(self._series) > _MOST_SERIES:
            self._series.popitem(last=False)
        venue, symbol = split_market(market)
        async with series.lock:
            now_ms, interval_ms = self._clock.now_ms(), INTERVALS_MS[interval]
            if venue == new_york.VENUE:
                start_ms, end_ms = new_york.closed_bars_span(MOST_CANDLES, interval_ms, now_ms)
                # A split takes effect at an open, and restates every earlier bar.
                if new_york.last_open_ms(now_ms) > series.fetched_ms:
                    series.bars, series.fetched_ms = [], 0
            else:
                end_ms = floor_ms(now_ms, interval_ms)
                start_ms = end_ms - MOST_CANDLES * interval_ms
            is_current = bool(series.bars) and series.bars[-1].start_ms + interval_ms >= end_ms
            if not is_current and not max(end_ms, now_ms - _RETRY_MS) <= series.fetched_ms <= now_ms:
                # The last bar is fetched again, in case the venue corrected it after we read it.
                start_ms = max(start_ms, series.bars[-1].start_ms if series.bars else 0)
                fetched = await self._sources[venue].bars(symbol, interval, start_ms, now_ms)
                by_start = {bar.start_ms: bar for bar in (*series.bars, *fetched) if bar.start_ms < end_ms}
                series.bars = [by_start[start] for start in sorted(by_start)][-MOST_CANDLES:]
                series.fetched_ms = now_ms
            return series.bars[-limit:]
