"""Checks the league's clock against the venues: before the engine starts, and whenever it is in doubt."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress

from app.clock import SMALL_STEP_MS, Clock, describe_step
from app.engine.times import MINUTE_MS
from app.store.db.database import Database
from app.store.identity import LIVE_PRICES, Identity
from app.store.queries.trading import latest_seen_ms
from app.venues.first_quote import FirstQuote
from app.venues.registry import spec_of
from app.venues.source import Source, SourceError

log = logging.getLogger(__name__)

_TIMEOUT_S = 3
_CHECK_MS = 5 * MINUTE_MS
_CHECK_IN_DOUBT_MS = 2000
# A start this soon after the store's latest price is a restart, and its clock is taken to be right.
_RESTART_MS = MINUTE_MS


class ClockSync:
    def __init__(
        self, clock: Clock, sources: Sequence[Source], identity: Identity, is_slow: Callable[[], bool]
    ) -> None:
        self._clock = clock
        self._machine = clock.machine
        self._sources = sources
        is_live = identity.prices == LIVE_PRICES
        self._stamping = [each for each in sources if is_live and spec_of(each.venue).stamps_books]
        self._is_slow = is_slow
        self._has_started = False
        self._checked_ms = 0
        self._checked_epoch_ms = 0
        self._was_slow = self._was_disputed = False

    async def start(self, database: Database) -> None:
        """Loading the engine depends on the time, so an unconfirmed clock is first checked against a quote."""
        clock = self._clock
        clock.guard(needs_evidence=bool(self._stamping))
        await self._ask_time_service()
        if self._has_started:
            return
        self._has_started = True
        is_restart = 0 <= clock.now_ms() - await database.read(latest_seen_ms) < _RESTART_MS
        if clock.disputed_correction_ms() or not (clock.is_confirmed or is_restart):
            for source in self._stamping:
                if await _wait_for_quote(source, clock):
                    break
        if not clock.is_confirmed:
            clock.trust_time_service()

    async def check(self) -> None:
        clock, is_slow, disputed_ms = self._clock, self._is_slow(), self._clock.disputed_correction_ms()
        if is_slow and not self._was_slow:
            log.error(
                "The clock is slow: a venue's messages are stamped in the future, so entries are refused. "
                "Synchronise this machine's clock, with chrony or systemd-timesyncd for example."
            )
        if disputed_ms and not self._was_disputed:
            log.warning(
                "The venue's time service asks for a step of the clock, %s. The league keeps its own time until the "
                "venues' messages agree.",
                describe_step(disputed_ms),
            )
        self._was_slow, self._was_disputed = is_slow, bool(disputed_ms)
        is_in_doubt = is_slow or disputed_ms or clock.step_ms or clock.disagrees_with_stamps()
        has_stepped = abs(self._machine.epoch_ms() - self._checked_epoch_ms) > SMALL_STEP_MS // 10
        period_ms = _CHECK_IN_DOUBT_MS if is_in_doubt else _CHECK_MS
        if has_stepped or self._machine.monotonic_ms() - self._checked_ms >= period_ms:
            await self._ask_time_service()

    async def _ask_time_service(self) -> None:
        self._checked_epoch_ms = epoch_ms = self._machine.epoch_ms()
        for source in self._sources:
            with suppress(SourceError, TimeoutError):
                async with asyncio.timeout(_TIMEOUT_S):
                    offset_ms = await source.clock_offset_ms()
                if offset_ms is not None:
                    # The offset is from the machine's clock, so it means nothing if that stepped meanwhile.
                    if abs(self._machine.epoch_ms() - epoch_ms) <= SMALL_STEP_MS // 10:
                        self._clock.note_time_service(epoch_ms + offset_ms)
                    break
        self._checked_ms = self._machine.monotonic_ms()


async def _wait_for_quote(source: Source, clock: Clock) -> bool:
    """Streams the busiest market until its first quote, whose timestamp the source passes to the clock."""
    sink = FirstQuote(clock)
    with suppress(SourceError, TimeoutError):
        async with asyncio.timeout(_TIMEOUT_S):
            offerings = await source.offerings()
        source.watch({each.instrument.symbol for each in sorted(offerings, key=lambda each: each.turnover)[-1:]})
        try:
            await sink.listen(source, _TIMEOUT_S)
        finally:
            source.watch(set())
    return sink.lead_ms is not None
