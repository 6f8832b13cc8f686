"""Candles for readers: from the price history where it has them, and otherwise from the venue."""

from cachetools import LRUCache

from app.clock import Clock
from app.contract.markets import MOST_CANDLES
from app.engine.prices import Bar, split_market
from app.engine.times import INTERVALS_MS, floor_ms
from app.market.candles import Candles
from app.store.db.database import Database
from app.store.queries.price_candles import KnownCandles, known_candles, latest_candles
from app.venues.registry import spec_of

# Each is at most 24 kB.
_MOST_KEPT = 512


class HistoryCandles:
    """A share's candles are always the venue's, which follow its sessions and are restated for its splits."""

    def __init__(self, venue_candles: Candles, database: Database, clock: Clock) -> None:
        self._venue_candles = venue_candles
        self._database = database
        self._clock = clock
        self._latest: LRUCache[tuple[str, str], KnownCandles] = LRUCache(_MOST_KEPT)

    async def latest(self, market: str, interval: str, limit: int, reader: str) -> list[Bar]:
        interval_ms = INTERVALS_MS[interval]
        end_ms = floor_ms(self._clock.now_ms(), interval_ms)
        if not _keeps_hours(market) and not self._venue_candles.reaches(market, interval, end_ms):
            known = self._latest.get((market, interval))
            if known is None or not known.spans or known.spans[0][1] != end_ms:
                span = end_ms - MOST_CANDLES * interval_ms, end_ms
                known = await self._database.read(latest_candles, market, interval_ms, *span)
                self._latest[market, interval] = known
            if known.series is not None and len(known.series) >= limit:
                return known.series.between(int(known.series.start_ms[-limit]), end_ms).bars()
        return await self._venue_candles.closed(market, interval, limit, reader)

    async def before(
        self, market: str, interval: str, limit: int, reader: str, end_ms: int, *, is_traded: bool
    ) -> list[Bar]:
        """The closed candles of the last `limit` intervals that begin before `end_ms`.

        The venue is not asked about a market that the league does not trade.
        """
        interval_ms, now_ms = INTERVALS_MS[interval], self._clock.now_ms()
        if _keeps_hours(market):
            span = min(end_ms, now_ms) - limit * interval_ms, end_ms
            return await self._venue_candles.between(market, interval, *span, reader) if is_traded else []
        end_ms = min(end_ms + -end_ms % interval_ms, floor_ms(now_ms, interval_ms))
        start_ms = max(0, end_ms - limit * interval_ms)
        known = await self._database.read(known_candles, market, interval_ms, start_ms, end_ms)
        bars = known.series.bars() if known.series else []
        lacking = [
            at_ms
            for at_ms in range(start_ms, end_ms, interval_ms)
            if not any(from_ms <= at_ms < until_ms for from_ms, until_ms in known.spans)
        ]
        if not lacking or not is_traded:
            return bars
        fetched = await self._venue_candles.between(market, interval, lacking[0], lacking[-1] + 1, reader)
        return [bar for _, bar in sorted({bar.start_ms: bar for bar in (*fetched, *bars)}.items())]


def _keeps_hours(market: str) -> bool:
    return spec_of(split_market(market)[0]).hours is not None
