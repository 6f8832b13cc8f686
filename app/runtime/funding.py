"""Charges each settled funding rate once, to whoever held a position at the settlement."""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from sqlmodel import Session

from app.clock import Clock
from app.engine.engine import Engine
from app.engine.prices import Instrument, Settlement
from app.engine.rulebook import Rulebook
from app.engine.state import Changes
from app.engine.times import DAY_MS, HOUR_MS, SECOND_MS, rfc3339
from app.runtime.tasks import NamedTasks, in_slices, repeat
from app.runtime.writer import Writer
from app.store.db.database import Database
from app.store.db.ownership import Deposed, check_epoch
from app.store.queries.funding import FundingProgress, close_funding_through, funding_progress, mark_booked, unfunded
from app.venues.source import Source, SourceError

log = logging.getLogger(__name__)

POLL_S = 3.0
# How long after a settlement its rate is still looked for, while the venue is answering.
_LATEST_RATE_MS = 3 * DAY_MS
_LAST_CHANCE_S = 3600
# A rate is published just after its settlement. Asking sooner would waste a request for every market.
_PUBLISHING_MS = SECOND_MS


class FundingBooker:
    def __init__(self, sources: Mapping[str, Source], writer: Writer, database: Database, clock: Clock) -> None:
        self._sources = sources
        self._writer = writer
        self._database = database
        self._clock = clock
        self._tasks = NamedTasks()
        self._progress: dict[str, FundingProgress] = {}
        self._reading = asyncio.Lock()
        self._last_held_ms: dict[str, int] = {}
        self._saved_ms: dict[str, int] = {}
        self._failing: set[str] = set()
        # By market: the time up to which missing rates are next written off, and since when the venue has answered.
        self._closing: dict[str, tuple[int, float]] = {}
        writer.on_changes.append(self._note_holdings)
        writer.on_loaded.append(self._progress.clear)

    async def run(self) -> None:
        try:
            await repeat("Funding", POLL_S, self._start_polls)
        finally:
            await self._tasks.cancel()

    async def poll(self, key: str) -> None:
        engine = self._writer.engine
        market = engine.state.markets[key]
        if (progress := await self._progress_of(key)) is None:
            return
        # Only as far as stops have been checked: a stop recovered later may close a position before a settlement.
        until_ms = market.seen_ms
        if not market.triggers.by_agent:
            if not await self._is_durable(engine) or market.triggers.by_agent:
                return
            last_held_ms = max(progress.last_held_ms, self._last_held_ms.get(key, 0))
            if last_held_ms <= progress.funded_ms:
                await self._advance(key, progress, until_ms)
                return
            until_ms = last_held_ms
        source = self._sources[market.instrument.venue]
        symbol = market.instrument.symbol
        until_ms = min(until_ms, self._clock.now_ms() - _PUBLISHING_MS)
        settlements = await source.settlements(symbol, progress.funded_ms, until_ms, progress.booked)
        for settlement in settlements:
            # A settlement that waits for a set-aside account must not hold up later rates for everyone else.
            if not _is_charged(engine.rules, settlement.at_ms) or await self._book(engine, settlement):
                progress.booked.add(settlement.at_ms)
        if not settlements and self._writer.engine is engine:
            await self._close_old_span(source, market.instrument, progress, until_ms)

    async def _close_old_span(
        self, source: Source, instrument: Instrument, progress: FundingProgress, until_ms: int
    ) -> None:
        """Writes off rates that are days late, once the venue has said for an hour that it has none."""
        key, now_s = instrument.market, asyncio.get_running_loop().time()
        old_ms = min(until_ms, self._clock.now_ms() - _LATEST_RATE_MS)
        asked_through_ms, since_s = self._closing.setdefault(key, (old_ms, now_s))
        if now_s - since_s < _LAST_CHANCE_S:
            return
        self._closing[key] = old_ms, now_s
        through_ms = min(old_ms, asked_through_ms)
        if lost_ms := source.unsettled_ms(instrument.symbol, progress.funded_ms, through_ms, progress.booked):
            span = f"{rfc3339(lost_ms[0])} to {rfc3339(lost_ms[-1])}"
            log.warning(
                "%d settlements of %s, from %s, are written off: its venue has no rate or no price for them",
                len(lost_ms),
                key,
                span,
            )
        await self._advance(key, progress, through_ms)

    async def _start_polls(self) -> None:
        if self._writer.is_loaded:
            for key, market in self._writer.engine.state.markets.items():
                if market.instrument.venue in self._sources:
                    self._tasks.start(f"Funding in {key}", partial(self._poll_and_report, key))

    async def _poll_and_report(self, key: str) -> None:
        """A venue's failure is logged when it begins and when it ends, not at every poll."""
        try:
            await self.poll(key)
        except SourceError as error:
            if key not in self._failing:
                log.warning("Funding in %s waits until its venue answers: %s", key, error)
            self._failing.add(key)
            self._closing.pop(key, None)
        else:
            if key in self._failing:
                log.info("Funding in %s is no longer held up", key)
            self._failing.discard(key)

    def _note_holdings(self, changes: Changes) -> None:
        for holding in changes.holdings:
            self._last_held_ms[holding.market] = max(holding.to_ms, self._last_held_ms.get(holding.market, 0))

    async def _progress_of(self, key: str) -> FundingProgress | None:
        async with self._reading:
            if key not in self._progress:
                for market, stored in (await self._database.order_path.read(funding_progress)).items():
                    if market not in self._progress:
                        self._progress[market], self._saved_ms[market] = stored, stored.funded_ms
        return self._progress.get(key)

    async def _is_durable(self, engine: Engine) -> bool:
        """Whether this engine's changes are committed. After a reload, a flush says nothing about the old engine."""
        return await self._writer.flush() and self._writer.engine is engine

    async def _book(self, engine: Engine, settlement: Settlement) -> bool:
        """Charges one settlement. Returns False if some accounts remain, which the next poll handles."""
        # Read open positions first, so that one that closes meanwhile is found twice rather than missed.
        still_held = engine.holdings_at(settlement.market, settlement.at_ms)
        # Missed bars may yet close a position before the settlement, or the quotes after them may open one.
        undecided = engine.awaiting_bars(settlement.market, settlement.at_ms)
        if not await self._is_durable(engine):
            return False
        unbooked = await self._database.order_path.read(unfunded, settlement, still_held)
        due = [holding for holding in unbooked if holding.agent not in undecided]
        async for holdings in in_slices(due):
            engine.fund(settlement, holdings, self._clock.now_ms())
            self._writer.wake()
        is_open = undecided or any(holding.agent in engine.state.set_aside for holding in due)
        if not await self._is_durable(engine) or is_open:
            return False
        await self._database.write(mark_booked, [settlement])
        return True

    async def _advance(self, key: str, progress: FundingProgress, funded_ms: int) -> None:
        progress.funded_ms = max(progress.funded_ms, funded_ms)
        if progress.funded_ms - self._saved_ms[key] >= HOUR_MS:
            await self._database.write(_close_as_owner, self._writer.epoch, key, progress.funded_ms)
            self._saved_ms[key] = progress.funded_ms
            progress.booked = {at_ms for at_ms in progress.booked if at_ms > progress.funded_ms}


def _is_charged(rules: Rulebook, at_ms: int) -> bool:
    """By the edition that was in force then."""
    return next((old for old in rules.earlier_editions if at_ms < (old.replaced_ms or 0)), rules).fills.funding


def _close_as_owner(session: Session, epoch: int, market: str, funded_ms: int) -> None:
    """Checks the epoch, because a deposed engine cannot see new positions. Its next commit raises `Deposed`."""
    with suppress(Deposed):
        check_epoch(session, epoch)
        close_funding_through(session, market, funded_ms)
