"""Signals with an agent's own settings, worked out from the league's candles as of the snapshot."""

import asyncio
import logging
from collections.abc import Iterable

from msgspec.structs import astuple

from agents_house.cycle import Cycle
from app.engine.prices import Bar
from app.engine.times import INTERVALS_MS, floor_ms, from_rfc3339
from app.signals.columns import Columns
from app.signals.periods import Periods
from app.signals.single import Signals, SignalSeries
from skill_league.errors import LeagueError

log = logging.getLogger(__name__)


class OwnSignals:
    """Caches each market's signals until its next bar closes. A market without candles has none."""

    def __init__(self, interval: str, periods: Periods) -> None:
        self._interval, self._periods = interval, periods
        self._closed_ms = 0
        self._known: dict[str, Signals] = {}

    async def of(self, cycle: Cycle, markets: Iterable[str]) -> dict[str, Signals | None]:
        if (closed_ms := floor_ms(cycle.at_ms, INTERVALS_MS[self._interval])) != self._closed_ms:
            self._closed_ms, self._known = closed_ms, {}
        return {market: self._known.get(market) or await self._fresh(cycle, market) for market in markets}

    async def _fresh(self, cycle: Cycle, market: str) -> Signals | None:
        try:
            listed = await cycle.candles(market, self._interval)
        except LeagueError as error:
            log.warning("There are no %s candles of %s: %s", self._interval, market, error)
            return None
        bars = [
            Bar(market, start_ms, start_ms + INTERVALS_MS[self._interval] - 1, *astuple(candle)[1:])
            for candle in listed.candles
            if (start_ms := from_rfc3339(candle.time)) < self._closed_ms
        ]
        if not bars:
            return None
        signals = await asyncio.to_thread(lambda: SignalSeries(Columns.of(bars), self._periods).at(-1))
        if bars[-1].last_ms + 1 == self._closed_ms:
            self._known[market] = signals
        return signals
