"""Decides when to fix each cycle's prices, and when to end a contest."""

import asyncio
import logging
from collections.abc import Sequence

from app.clock import Clock
from app.concurrency import together
from app.engine.markets import Market
from app.engine.times import MINUTE_MS, SECOND_MS, floor_ms, rfc3339
from app.runtime.feeds import Feed
from app.runtime.writer import Writer

log = logging.getLogger(__name__)

# How long to wait for stale markets after the last one became fresh, and how long in all. A market that misses
# this is priced when it can be, but is not tradable from the snapshot.
_STALE_PATIENCE_MS = 2 * SECOND_MS
_STARTING_PATIENCE_MS = 7 * SECOND_MS
_WHOLE_PATIENCE_MS = 30 * SECOND_MS
# A wait for quotes from before the end that are still in transit.
_SETTLE_MS = SECOND_MS
_BARS_PATIENCE_MS = 60 * MINUTE_MS
_FUNDING_PATIENCE_S = 60


class CycleKeeper:
    def __init__(self, writer: Writer, feeds: Sequence[Feed], clock: Clock) -> None:
        self._writer = writer
        self._feeds = feeds
        self._clock = clock
        # For the pending cycle: the peak count of fresh markets, and when that count first and last rose.
        self._start_ms = self._most_fresh = self._first_ms = self._last_ms = 0

    async def fix_when_ready(self) -> None:
        """Fixes the cycle's prices once the markets are fresh, which is usually as the cycle begins."""
        engine, now_ms = self._writer.engine, self._clock.now_ms()
        if not self._writer.is_loaded or engine.rules.dates.is_over(now_ms):
            return
        is_due = engine.state.is_cycle_fixed(now_ms) or self._has_waited_enough(now_ms, engine.rules.cycle_ms)
        if is_due and engine.fix_cycle(now_ms):
            self._writer.wake()

    def _has_waited_enough(self, now_ms: int, cycle_ms: int) -> bool:
        listed = [market for feed in self._feeds for market in feed.markets() if market.in_use]
        opened = [market for market in listed if market.closed_until_ms(now_ms) is None]
        stale = [market.key for market in opened if market.why_stale(now_ms) is not None]
        if not stale and all(feed.markets() for feed in self._feeds):
            return True
        if (start_ms := floor_ms(now_ms, cycle_ms)) != self._start_ms:
            self._start_ms, self._most_fresh = start_ms, 0
        if not (fresh := len(opened) - len(stale)):
            return False
        if fresh > self._most_fresh:
            self._first_ms = self._first_ms if self._most_fresh else now_ms
            self._most_fresh, self._last_ms = fresh, now_ms
        is_starting = any(feed.is_starting(now_ms) for feed in self._feeds)
        due_ms = self._last_ms + (_STARTING_PATIENCE_MS if is_starting else _STALE_PATIENCE_MS)
        if now_ms < min(due_ms, self._first_ms + min(_WHOLE_PATIENCE_MS, cycle_ms // 10)):
            return False
        if stale:
            log.warning("This cycle's snapshot has no price for %s", ", ".join(stale))
        return True


async def end_when_due(writer: Writer, feeds: Sequence[Feed], clock: Clock) -> None:
    """Closes every position once the contest is over. Safe to repeat after a failure or a restart."""
    engine, end_ms = writer.engine, writer.engine.rules.dates.end_ms
    if end_ms is None or clock.now_ms() < end_ms + _SETTLE_MS or not writer.is_loaded or engine.state.has_ended:
        return

    async def close_out(market: Market) -> None:
        feed = next((each for each in feeds if each.venue == market.instrument.venue), None)
        if feed is not None:
            await feed.recovery.catch_up(market, end_ms - 1, _BARS_PATIENCE_MS)
        if engine is writer.engine:
            engine.close_out(market.key)
            writer.wake()

    await together(*(close_out(market) for market in engine.state.markets.values() if market.in_use))
    if engine.rules.fills.funding:
        await asyncio.sleep(_FUNDING_PATIENCE_S)
    engine.end()
    if engine.state.has_ended and await writer.flush() and engine is writer.engine:
        log.info("The contest ended at %s, and every position is closed", rfc3339(end_ms))
