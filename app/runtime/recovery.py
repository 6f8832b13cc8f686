"""Fetching what one venue's markets missed, in an outage or overnight, and handing it to the engine."""

import asyncio
import logging
from functools import partial

from msgspec import Struct

from app.engine.engine import Engine
from app.engine.markets import Gap, Market
from app.engine.prices import Bar, Split, split_market
from app.engine.times import MINUTE_MS, floor_ms, rfc3339
from app.market.clock import Clock
from app.market.source import Source, SourceError
from app.runtime.tasks import Errands
from app.runtime.writer import Writer
from app.store.database import Database
from app.store.gaps import record_gap

log = logging.getLogger(__name__)

# Before each try at a gap's bars.
_PAUSES_S = (0.0, 0.5, 1.5)
_TIMEOUT_S = 30
# The first pause after failing to learn of splits, and the longest.
_SPLITS_RETRY_S = (0.5, 30)


class _Missed(Struct, frozen=True):
    """`trouble` says why the bars are not whole."""

    splits: list[Split]
    bars: list[Bar]
    trouble: str | None
    has_answer: bool = True


class Recovery:
    def __init__(self, source: Source, writer: Writer, database: Database, clock: Clock) -> None:
        self.errands = Errands()
        self._source = source
        self._writer = writer
        self._database = database
        self._clock = clock

    def start(self) -> None:
        """Takes on the gaps that the engine has found at this venue."""
        engine = self._writer.engine
        for gap in [gap for gap in engine.gaps if split_market(gap.market)[0] == self._source.venue]:
            engine.gaps.remove(gap)
            name = f"Recovering {gap.market} to {gap.to_ms} in {id(engine)}"
            self.errands.start(name, partial(self._recover, engine, gap))

    async def catch_up(self, market: Market, until_ms: int, *, may_do_without: bool) -> bool:
        """For a market that no further quote will bring up to date. False means that it is worth trying again."""
        if market.held is not None:
            return may_do_without
        if market.seen_ms >= until_ms or market.quote is None or not market.has_gap_before(until_ms):
            return True
        engine, gap = self._writer.engine, market.gap_until(until_ms)
        try:
            missed = await self._missed(gap)
        except SourceError as error:
            missed = _Missed([], [], str(error), has_answer=False)
        # A quote that came meanwhile has begun a recovery of its own, or finished one.
        if market.held is not None or market.seen_ms != gap.from_ms:
            return False
        if not missed.has_answer and gap.is_outage and not may_do_without:
            log.warning("%s is waiting for its last bars: %s", gap.market, missed.trouble)
            return False
        await self._apply(engine, gap, missed)
        return True

    async def _recover(self, engine: Engine, gap: Gap) -> None:
        """Until it is known whether the shares have split, no new price can be believed, and the market stays held."""
        pause_s, longest_s = _SPLITS_RETRY_S
        while engine is self._writer.engine:
            try:
                missed = await self._missed(gap)
            except SourceError as error:
                log.warning("%s stands still until its splits are known: %s", gap.market, error)
                await asyncio.sleep(pause_s)
                pause_s = min(2 * pause_s, longest_s)
            else:
                await self._apply(engine, gap, missed)
                return

    async def _apply(self, engine: Engine, gap: Gap, missed: _Missed) -> None:
        if engine is not self._writer.engine or not self._writer.is_loaded:
            return
        was_held = bool(engine.books.markets[gap.market].triggers.by_agent)
        engine.recover(gap, missed.bars, self._clock.now_ms(), missed.splits)
        self.start()
        self._writer.wake()
        if missed.trouble is not None and gap.is_outage and was_held:
            span = f"{rfc3339(gap.from_ms)} to {rfc3339(gap.to_ms)}"
            log.warning("%s went unwatched from %s: %s", gap.market, span, missed.trouble)
            await self._database.write(record_gap, gap, missed.trouble)

    async def _missed(self, gap: Gap) -> _Missed:
        """Raises `SourceError` only if the splits cannot be had."""
        source, symbol, start_ms = self._source, split_market(gap.market)[1], floor_ms(gap.from_ms, MINUTE_MS)
        splits = await source.splits(symbol, gap.from_ms, gap.to_ms)
        second_bar_ms = (source.closed_until_ms(symbol, start_ms + MINUTE_MS) or start_ms) + MINUTE_MS
        trouble = "the venue did not send its bars in time"
        try:
            async with asyncio.timeout(_TIMEOUT_S):
                for pause_s in _PAUSES_S:
                    await asyncio.sleep(pause_s)
                    try:
                        bars = await source.bars(symbol, "1m", start_ms, gap.to_ms, urgent=True)
                    except SourceError as error:
                        trouble = str(error)
                    else:
                        is_whole = bool(bars) and bars[0].start_ms <= second_bar_ms
                        return _Missed(splits, bars, None if is_whole else "the venue has no bars for the start of it")
        except TimeoutError:
            pass
        except Exception:
            log.exception("The bars of %s could not be read", gap.market)
            trouble = "its bars could not be read"
        return _Missed(splits, [], trouble, has_answer=False)
