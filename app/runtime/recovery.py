"""Fetches the bars that one venue's feed missed, retrying until they come or the venue no longer has them."""

import asyncio
import logging
from collections.abc import Sequence
from functools import partial

from tenacity import retry_if_exception_type

from app.backoff import Backoff
from app.clock import Clock
from app.engine.debts import Gap
from app.engine.engine import Engine
from app.engine.markets import Market
from app.engine.prices import Bar, split_market
from app.engine.times import MINUTE_MS, SECOND_MS, floor_ms, rfc3339
from app.runtime.tasks import NamedTasks, attempt
from app.runtime.writer import Writer
from app.store.db.database import Database
from app.store.queries.gaps import record_gap
from app.venues.common.priorities import OWED_BARS
from app.venues.source import Source, SourceError

log = logging.getLogger(__name__)

_AT_ONCE = 8
_BACKOFF = Backoff(0.5, 8)
_LOOK_AGAIN_S = 0.5
# An empty or short answer may mean that the bars are not published yet. Retry after each of these pauses.
_INCOMPLETE_PAUSES_S = (1, 4, 10)
# How long a venue that publishes only finished bars may take after the minute's end.
_PUBLISHING_MS = 5 * SECOND_MS
_LONGEST_REQUEST_MS = 50_000 * MINUTE_MS


class Recovery:
    def __init__(self, source: Source, writer: Writer, database: Database, clock: Clock) -> None:
        self.tasks = NamedTasks()
        self._source = source
        self._writer = writer
        self._database = database
        self._clock = clock
        self._requests = asyncio.Semaphore(_AT_ONCE)
        self._retrying = asyncio.Lock()
        self._pause_s = 0.0
        # Why each market's last request failed.
        self._failures: dict[str, str] = {}

    def start(self) -> None:
        """Starts recovering the gaps that the engine has found at this venue."""
        engine = self._writer.engine
        for gap in [gap for gap in engine.gaps if split_market(gap.market)[0] == self._source.venue]:
            engine.gaps.remove(gap)
            name = f"Resuming {gap.market} at {gap.to_ms} in {id(engine)}"
            self.tasks.start(name, partial(self._resume, engine, gap))

    async def catch_up(self, market: Market, until_ms: int, patience_ms: int) -> None:
        """Recovers a market that will get no more quotes. Gives up on bars that take longer than `patience_ms`."""
        engine, give_up_ms = self._writer.engine, self._clock.now_ms() + patience_ms
        while self._is_current(engine) and not await self._try_to_catch_up(engine, market, until_ms):
            if not market.triggers.by_agent or self._clock.now_ms() >= give_up_ms:
                if market.held is None and (gap := _gap_until(market, until_ms)):
                    engine.resume(gap, self._clock.now_ms())
                if span := engine.owed_span(market.key):
                    await self._settle(engine, market, span, [])
                return
            await asyncio.sleep(_LOOK_AGAIN_S)

    async def _try_to_catch_up(self, engine: Engine, market: Market, until_ms: int) -> bool:
        if market.held is not None:
            return False
        gap, span = _gap_until(market, until_ms), engine.owed_span(market.key)
        if gap is not None:
            span = gap.from_ms if span is None else span[0], gap.to_ms
        if span is None:
            return True
        try:
            splits = [] if gap is None else await self._source.splits(market.instrument.symbol, gap.from_ms, gap.to_ms)
        except SourceError:
            return gap is not None and not gap.is_outage
        async with self._requests:
            await self._wait_after_failure(engine)
            bars = await self._fetch(market, span)
        # A quote may have arrived meanwhile, and started or finished a recovery of its own.
        if not self._is_current(engine) or market.held is not None or _gap_until(market, until_ms) != gap:
            return False
        if bars is None and (gap is None or gap.is_outage):
            return False
        if gap is not None:
            engine.resume(gap, self._clock.now_ms(), splits)
        await self._settle(engine, market, span, bars or [])
        return True

    async def _resume(self, engine: Engine, gap: Gap) -> None:
        """Keeps the market paused until the gap's splits are known, since new prices cannot be read without them."""
        async for retried in _BACKOFF.attempts(retry=retry_if_exception_type(SourceError)):
            with retried:
                try:
                    splits = await self._source.splits(split_market(gap.market)[1], gap.from_ms, gap.to_ms)
                except SourceError as error:
                    if not self._is_current(engine):
                        return
                    log.warning("%s stands still until its splits are known: %s", gap.market, error)
                    raise
        if self._is_current(engine):
            engine.resume(gap, self._clock.now_ms(), splits)
            self.start()
            self._writer.wake()
            collect = partial(self._collect, engine, engine.state.markets[gap.market])
            self.tasks.start(f"Fetching the bars of {gap.market} in {id(engine)}", collect)

    async def _collect(self, engine: Engine, market: Market) -> None:
        incomplete = 0
        while True:
            async with self._requests:
                await self._wait_after_failure(engine)
                # Read the span after the wait, so that one request also covers the gaps that appeared meanwhile.
                if not self._is_current(engine) or (span := engine.owed_span(market.key)) is None:
                    self._failures.pop(market.key, None)
                    return
                bars = await self._fetch(market, span)
            if bars is None:
                continue
            if pause_s := self._pause_for_more(market, span, bars, incomplete):
                incomplete += 1
                await asyncio.sleep(pause_s)
            elif self._is_current(engine):
                incomplete = 0
                await self._settle(engine, market, span, bars)

    async def _wait_after_failure(self, engine: Engine) -> None:
        """While the venue fails, its markets retry one at a time, so that failures do not use up its rate limit."""
        if self._pause_s:
            async with self._retrying:
                # A replaced engine's task makes no request, so its turn would only hold up the others.
                await asyncio.sleep(self._pause_s if self._is_current(engine) else 0)

    async def _fetch(self, market: Market, span: tuple[int, int]) -> list[Bar] | None:
        """The span's one-minute bars, or None if the request failed."""
        symbol, bars = market.instrument.symbol, []
        try:
            for start_ms in range(floor_ms(span[0], MINUTE_MS), span[1] + 1, _LONGEST_REQUEST_MS):
                end_ms = min(span[1], start_ms + _LONGEST_REQUEST_MS - 1)
                bars += await self._source.bars(symbol, "1m", start_ms, end_ms, priority=OWED_BARS)
        except Exception as error:
            if market.key not in self._failures:
                is_foreseen = isinstance(error, SourceError)
                log.warning("%s is still owed its missed bars: %s", market.key, error, exc_info=not is_foreseen)
            self._failures[market.key] = str(error)
            self._pause_s = _BACKOFF.next_pause_s(self._pause_s)
            return None
        self._pause_s = 0.0
        if self._failures.pop(market.key, None) is not None:
            log.info("The missed bars of %s have come", market.key)
        return bars

    def _pause_for_more(self, market: Market, span: tuple[int, int], bars: Sequence[Bar], tries: int) -> float:
        """Seconds to wait before asking for more bars, or zero to accept these as final."""
        is_complete = _reaches(bars, span[1]) or (bars and market.closed_until_ms(span[1]) is not None)
        if is_complete or tries >= len(_INCOMPLETE_PAUSES_S) or not market.gap_between(*span).is_outage:
            return 0
        published_ms = floor_ms(span[1], MINUTE_MS) + MINUTE_MS + _PUBLISHING_MS
        is_last = bool(bars) and tries == len(_INCOMPLETE_PAUSES_S) - 1
        return max(_INCOMPLETE_PAUSES_S[tries], (published_ms - self._clock.now_ms()) / SECOND_MS if is_last else 0)

    async def _settle(self, engine: Engine, market: Market, span: tuple[int, int], bars: Sequence[Bar]) -> None:
        unwatched = engine.settle(market.key, span, bars, self._clock.now_ms(), partial(_covers, market, bars))
        self._writer.wake()
        reason = self._failures.pop(market.key, "the venue has no bars for some of it")
        for gap in unwatched:
            times = f"{rfc3339(gap.from_ms)} to {rfc3339(gap.to_ms)}"
            log.warning("%s went unwatched from %s: %s", market.key, times, reason)
            await attempt("Recording a gap", self._database.write(record_gap, gap, reason))

    def _is_current(self, engine: Engine) -> bool:
        return engine is self._writer.engine and self._writer.is_loaded


def _gap_until(market: Market, until_ms: int) -> Gap | None:
    is_behind = market.seen_ms < until_ms and market.quote is not None and market.has_gap_before(until_ms)
    return market.gap_until(until_ms) if is_behind else None


def _reaches(bars: Sequence[Bar], at_ms: int) -> bool:
    return bool(bars) and bars[-1].start_ms >= floor_ms(at_ms, MINUTE_MS)


def _covers(market: Market, bars: Sequence[Bar], gap: Gap) -> bool:
    """Whether the bars cover the gap. One may be missing at either end: a minute without trades may have none."""
    second_ms = floor_ms(gap.from_ms, MINUTE_MS) + MINUTE_MS
    if not bars or bars[0].start_ms > (market.closed_until_ms(second_ms) or second_ms - MINUTE_MS) + MINUTE_MS:
        return False
    return _reaches(bars, gap.to_ms - MINUTE_MS) or market.closed_until_ms(bars[-1].start_ms + MINUTE_MS) is not None
