"""Runs the engine together with its writer, feeds, funding and clock checks."""

import asyncio
from collections.abc import Coroutine, Mapping, Sequence
from decimal import Decimal
from functools import partial
from typing import Any

from app.clock import Clock
from app.concurrency import end, uninterrupted, wait_at_most
from app.engine.prices import Bar, Instrument
from app.engine.times import MINUTE_MS, floor_ms
from app.market.candles import Candles
from app.runtime.clock_sync import ClockSync
from app.runtime.command_gateway import MarketStatus, VenueStatus
from app.runtime.contest import CycleKeeper, end_when_due
from app.runtime.feeds import Feed
from app.runtime.funding import FundingBooker
from app.runtime.history.candles import HistoryCandles
from app.runtime.history.keeper import HistoryKeeper
from app.runtime.spending import resume_spending
from app.runtime.tasks import in_slices, repeat
from app.runtime.writer import Writer
from app.store.db.database import Database
from app.store.db.ownership import raise_epoch
from app.store.identity import Identity
from app.venues.source import FundingOutlook, Source

_TICK_S = 0.1
_END_CHECK_S = 0.5
_LAST_FLUSH_S = 5


class EngineService:
    """Its writer accepts commands (`CommandGateway`); this class serves prices (`MarketData`)."""

    def __init__(
        self, database: Database, identity: Identity, sources: Sequence[Source], clock: Clock, history_days: int = 0
    ) -> None:
        self.writer = Writer(database, identity, clock)
        self._sources = {source.venue: source for source in sources}
        self._clock = clock
        self._feeds = [Feed(source, self.writer, database, clock, self._relisted) for source in sources]
        self._funding = FundingBooker(self._sources, self.writer, database, clock)
        self._candles = Candles(self._sources, clock)
        self._readers_candles = HistoryCandles(self._candles, database, clock)
        self._history_keepers = [
            HistoryKeeper(feed, self._candles, database, clock, identity.prices, history_days)
            for feed in self._feeds
            if history_days
        ]
        self._instruments: dict[str, Instrument] = {}
        self._reviewed_minute_ms = 0
        self._database = database
        self._clock_sync = ClockSync(clock, sources, identity, self.clock_is_slow)

    async def start(self) -> None:
        epoch = await self._database.write(raise_epoch)
        await resume_spending(self._sources.values(), self._database, epoch, self._clock.machine)
        await self._clock_sync.start(self._database)
        await self.writer.start(epoch)

    async def run(self) -> None:
        """Runs until cancelled, then commits what is left. It can run again. Raises `Deposed` after a takeover."""
        committing = asyncio.create_task(self.writer.run())
        working = [
            asyncio.create_task(work)
            for work in (
                repeat("The engine's clock", _TICK_S, self._tick),
                repeat("The review of accounts", _TICK_S, self._review_each_minute),
                repeat("The check of the clock", 0.5, self._clock_sync.check),
                *self._rulebook_work(),
                *(feed.run() for feed in self._feeds),
                *(keeper.run() for keeper in self._history_keepers),
            )
        ]
        try:
            done, _ = await asyncio.wait([committing, *working], return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            await uninterrupted(self._close(working, committing))

    async def _close(self, working: Sequence[asyncio.Task[None]], committing: asyncio.Task[None]) -> None:
        await end(*working)
        await wait_at_most(_LAST_FLUSH_S, self.writer.flush())
        await end(committing)

    def _rulebook_work(self) -> list[Coroutine[Any, Any, None]]:
        rules, parts = self.writer.engine.rules, (self.writer, self._feeds, self._clock)
        work = [self._funding.run()] if rules.fills.funding else []
        if rules.fills.price == "cycle":
            work.append(repeat("Fixing the cycle's prices", _TICK_S, CycleKeeper(*parts).fix_when_ready))
        if rules.dates.end is not None:
            work.append(repeat("Ending the contest", _END_CHECK_S, partial(end_when_due, *parts)))
        return work

    def held_markets(self) -> list[str]:
        return [key for key, market in self.writer.engine.state.markets.items() if market.triggers.by_agent]

    # MarketData

    def instruments(self) -> Mapping[str, Instrument]:
        return self._instruments

    def mids(self) -> Mapping[str, Decimal]:
        return self.writer.engine.state.mids

    def market(self, key: str) -> MarketStatus | None:
        if (market := self.writer.engine.state.markets.get(key)) is None:
            return None
        source = self._sources.get(market.instrument.venue)
        outlook = FundingOutlook() if source is None else source.outlook(market.instrument.symbol)
        state, now_ms = self.writer.engine.state, self._clock.now_ms()
        return MarketStatus(
            market.instrument,
            market.listed,
            market.quote,
            market.why_stale(now_ms),
            outlook,
            market.closed_until_ms(now_ms),
            state.cycle_price(key, now_ms),
            market.split_ms,
        )

    def venues(self) -> list[VenueStatus]:
        now_ms = self._clock.now_ms()
        is_over = self.writer.engine.rules.dates.is_over(now_ms)
        statuses = []
        for feed in self._feeds:
            listed = [market for market in feed.markets() if market.listed]
            tradable = sum(market.why_stale(now_ms) is None for market in listed)
            closed = sum(is_over or market.closed_until_ms(now_ms) is not None for market in listed)
            trouble = feed.trouble or feed.source.stream_trouble()
            owed = sum(bool(market.debts) for market in feed.markets())
            statuses.append(VenueStatus(feed.venue, feed.connected, trouble, len(listed), tradable, closed, owed))
        return statuses

    def clock_is_slow(self) -> bool:
        return self.writer.engine.clock_is_slow(self._clock.now_ms())

    def writes_are_failing(self) -> bool:
        return self.writer.health.is_failing()

    def accounts_set_aside(self) -> int:
        return len(self.writer.engine.state.set_aside)

    async def candles(
        self, key: str, interval: str, limit: int, reader: str | None = None, end_ms: int | None = None
    ) -> list[Bar]:
        if end_ms is not None:
            is_traded = key in self._instruments
            return await self._readers_candles.before(key, interval, limit, reader or "", end_ms, is_traded=is_traded)
        if reader is None:
            return await self._candles.closed(key, interval, limit)
        return await self._readers_candles.latest(key, interval, limit, reader)

    def _relisted(self) -> None:
        instruments = {}
        for feed in self._feeds:
            # Until the venue has answered, keep the listing from before the restart.
            stored = (market.instrument for market in feed.markets() if market.listed)
            for instrument in [offering.instrument for offering in feed.listed] or stored:
                instruments[instrument.market] = instrument
        self._instruments = instruments

    # Time

    async def _tick(self) -> None:
        self.writer.tick()

    async def _review_each_minute(self) -> None:
        minute_ms = floor_ms(self._clock.now_ms(), MINUTE_MS)
        if minute_ms != self._reviewed_minute_ms and self.writer.is_loaded:
            self._reviewed_minute_ms = minute_ms
            engine = self.writer.engine
            async for agents in in_slices(engine.exposed_agents()):
                engine.review(agents, self._clock.now_ms())
            self.writer.wake()
