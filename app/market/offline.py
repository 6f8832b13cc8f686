"""A price source that needs no network: it streams a `Timeline` in step with the clock."""

import asyncio
from collections.abc import Iterator, Set
from decimal import Decimal
from functools import lru_cache

import numpy as np
from msgspec.structs import replace

from app.clock import Clock
from app.engine.prices import Bar, Print, Quote, Settlement
from app.engine.times import DAY_MS, INTERVALS_MS, MINUTE_MS, SECOND_MS, floor_ms
from app.market.history import Timeline, days
from app.market.series import Series
from app.market.walk import STEP_MS, Walk, walk_through
from app.venues.common.priorities import READER, Priority
from app.venues.registry import spec_of
from app.venues.source import FundingOutlook, Offering, Sink, Source, SourceError

# After a longer pause the missed steps are left to the league's recovery from bars.
_CATCH_UP_MS = 5 * SECOND_MS


class OfflineSource(Source):
    """One venue of a timeline. It never reveals a price from after the clock's time."""

    def __init__(self, venue: str, timeline: Timeline, clock: Clock) -> None:
        self.venue = venue
        self._timeline = timeline
        self._clock = clock
        self._instruments = {each.symbol: each for each in timeline.instruments if each.venue == venue}
        self._watched: list[str] = []
        self._hours = spec_of(venue).hours
        if self._hours:
            self._hours.load()
        self._walk = lru_cache(maxsize=2 * len(self._instruments))(self._draw_walk)

    async def offerings(self) -> list[Offering]:
        end_ms = floor_ms(self._clock.now_ms(), MINUTE_MS)
        day = await asyncio.to_thread(self._timeline.between, end_ms - DAY_MS, end_ms)
        columns = {instrument: day.columns(instrument.market) for instrument in self._instruments.values()}
        return [Offering(each, Decimal(int(bars.close @ bars.volume))) for each, bars in columns.items()]

    def watch(self, symbols: Set[str]) -> None:
        self._watched = sorted(self._instruments.keys() & symbols)

    async def stream(self, sink: Sink) -> None:
        sink.on_connected(self.venue)
        next_ms = floor_ms(self._clock.now_ms(), STEP_MS)
        while True:
            now_ms = self._clock.now_ms()
            current_ms = floor_ms(now_ms, STEP_MS)
            if abs(current_ms - next_ms) > _CATCH_UP_MS:
                sink.on_disconnected(self.venue, "The clock jumped, or the process was paused.")
                sink.on_connected(self.venue)
                next_ms = current_ms
            # Steps that a busy loop slept through are sent too: one of them may be the bar's high or low.
            for step_ms in range(next_ms, current_ms + 1, STEP_MS):
                self._send(sink, now_ms if step_ms == current_ms else step_ms)
            next_ms = max(next_ms, current_ms + STEP_MS)
            await asyncio.sleep((STEP_MS - now_ms % STEP_MS) / SECOND_MS)

    def outlook(self, symbol: str) -> FundingOutlook:
        """The estimate is the last settled rate: the coming one is not known yet."""
        if symbol not in self._instruments:
            return FundingOutlook()
        now_ms = self._clock.now_ms()
        around = self._series(symbol, now_ms - DAY_MS, now_ms + DAY_MS).settlements
        return FundingOutlook(
            rate=next((each.rate for each in reversed(around) if each.at_ms <= now_ms), None),
            next_ms=next((each.at_ms for each in around if each.at_ms > now_ms), None),
        )

    async def bars(
        self, symbol: str, interval: str, start_ms: int, end_ms: int, *, priority: Priority = READER
    ) -> list[Bar]:
        self._require(symbol)
        if interval not in INTERVALS_MS:
            raise SourceError(f"There are no {interval!r} bars. Choose one of {', '.join(INTERVALS_MS)}.")
        now_ms = self._clock.now_ms()
        if max(start_ms, self._timeline.start_ms) > min(end_ms, now_ms):
            return []
        return await asyncio.to_thread(self._bars, symbol, INTERVALS_MS[interval], start_ms, end_ms, now_ms)

    async def settlements(self, symbol: str, after_ms: int, until_ms: int, known: Set[int]) -> list[Settlement]:
        self._require(symbol)
        spans = days(max(after_ms + 1, self._timeline.start_ms), min(until_ms, self._clock.now_ms()) + 1)
        settled = (each for span in spans for each in self._series(symbol, *span).settlements)
        return await asyncio.to_thread(lambda: [each for each in settled if each.at_ms not in known])

    async def funding_rates(self, symbol: str, start_ms: int, end_ms: int, priority: Priority) -> dict[int, Decimal]:
        return {each.at_ms: each.rate for each in await self.settlements(symbol, start_ms - 1, end_ms, set())}

    def _require(self, symbol: str) -> None:
        if symbol not in self._instruments:
            raise SourceError(f"{self.venue} has no market {symbol!r} in {self._timeline.label}.")

    def _series(self, symbol: str, start_ms: int, end_ms: int) -> Series:
        return self._timeline.series_between(self._instruments[symbol].market, start_ms, end_ms)

    def _draw_walk(self, symbol: str, minute_ms: int) -> Walk | None:
        minute = self._series(symbol, minute_ms, minute_ms + MINUTE_MS)
        return walk_through(minute) if len(minute) else None

    def _send(self, sink: Sink, at_ms: int) -> None:
        for symbol in self._watched:
            if walk := self._walk(symbol, floor_ms(at_ms, MINUTE_MS)):
                instrument = self._instruments[symbol]
                price = int(walk.ticks[at_ms % MINUTE_MS // STEP_MS]) * instrument.tick
                sink.on_print(Print(instrument.market, at_ms, price))
                ask = price if self._hours else price + instrument.tick_at(price)
                sink.on_quote(Quote(instrument.market, at_ms, price, ask))

    def _bars(self, symbol: str, interval_ms: int, start_ms: int, end_ms: int, now_ms: int) -> list[Bar]:
        minute_ms = floor_ms(now_ms, MINUTE_MS)
        bars: list[Bar] = []
        for from_ms, to_ms, grid_ms in self._spans(interval_ms, start_ms, min(end_ms, now_ms)):
            series = self._series(symbol, from_ms, min(to_ms, minute_ms))
            if to_ms > minute_ms and (walk := self._walk(symbol, minute_ms)):
                series = series.followed_by([_so_far(series, walk, now_ms)])
            bars += series.shifted(-grid_ms).resampled(interval_ms).shifted(grid_ms).bars()
            if bars and bars[-1].last_ms >= to_ms:
                bars[-1] = replace(bars[-1], last_ms=to_ms - 1)
        if bars and bars[-1].last_ms > now_ms:
            bars[-1] = replace(bars[-1], last_ms=now_ms)
        return bars

    def _spans(self, interval_ms: int, start_ms: int, end_ms: int) -> Iterator[tuple[int, int, int]]:
        """The (start, end, bar grid origin) of each day or session, widened to whole bars, that covers the span."""
        start_ms = max(start_ms, self._timeline.start_ms)
        whole_days = days(floor_ms(start_ms, DAY_MS), floor_ms(end_ms, DAY_MS) + DAY_MS)
        for open_ms, close_ms in self._hours.sessions_between(start_ms, end_ms) if self._hours else whole_days:
            from_ms = open_ms + max(0, floor_ms(start_ms - open_ms, interval_ms))
            yield from_ms, min(close_ms, open_ms + floor_ms(end_ms - open_ms, interval_ms) + interval_ms), open_ms


def _so_far(earlier: Series, walk: Walk, now_ms: int) -> Series:
    step = now_ms % MINUTE_MS // STEP_MS
    seen = walk.ticks[: step + 1]
    return Series(
        earlier.instrument,
        np.array([floor_ms(now_ms, MINUTE_MS)]),
        np.array([[seen[0], seen.max(), seen.min(), seen[-1]]]),
        walk.volume[step : step + 1],
    )
