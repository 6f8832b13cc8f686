"""One venue's feed into the engine: its listing, its stream, and the recovery of its gaps."""

import asyncio
import logging
from collections.abc import Callable
from functools import partial

from app.engine.books import Gap
from app.engine.markets import Market
from app.engine.prices import Bar, Print, Quote, split_market
from app.engine.times import DAY_MS, MINUTE_MS, floor_ms, rfc3339
from app.market.clock import Clock
from app.market.source import Offering, Source, SourceError
from app.runtime.listing import busiest, delisted, relist
from app.runtime.tasks import Errands, repeat
from app.runtime.writer import Writer
from app.store.database import Database
from app.store.gaps import record_gap

log = logging.getLogger(__name__)

_NOT_CONNECTED = "it has not connected yet"
_RECOVERY_PAUSES_S = (0.0, 0.5, 1.5)
_RECOVERY_TIMEOUT_S = 30
_LISTING_RETRY_MS = (1000, 60_000)
# A market in use that stays silent this long while its venue is connected may have been delisted.
_SUSPICIOUS_SILENCE_MS = 15_000


class Feed:
    """It is its source's `Sink`."""

    def __init__(
        self, source: Source, writer: Writer, database: Database, clock: Clock, on_relisted: Callable[[], None]
    ) -> None:
        self.source = source
        self.venue = source.venue
        self.connected = False
        self.listed: list[Offering] = []
        self._writer = writer
        self._database = database
        self._clock = clock
        self._on_relisted = on_relisted
        self._errands = Errands()
        self._stream_trouble: str | None = _NOT_CONNECTED
        self._listing_trouble: str | None = None
        self._watched: set[str] = set()
        self._listed_day_ms = 0
        self._asked_ms = 0
        self._retry_ms = _LISTING_RETRY_MS[0]
        writer.on_loaded.append(self._list_again)

    @property
    def trouble(self) -> str | None:
        return self._listing_trouble or self._stream_trouble

    def markets(self) -> list[Market]:
        return [
            market for market in self._writer.engine.books.markets.values() if market.instrument.venue == self.venue
        ]

    async def run(self) -> None:
        try:
            # The listing comes first, because a venue may drop a socket that asks for a symbol it has delisted.
            await self._keep_listing()
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(repeat(f"The {self.venue} stream", 1, partial(self.source.stream, self)))
                tasks.create_task(repeat(f"The {self.venue} listing", 1, self._keep_listing))
        finally:
            await self._errands.cancel()
            self.connected, self._stream_trouble, self._listed_day_ms = False, _NOT_CONNECTED, 0

    # The sink

    def on_quote(self, quote: Quote) -> None:
        writer = self._writer
        if writer.is_loaded:
            writer.engine.on_quote(quote, self._clock.now_ms())
            if writer.engine.gaps:
                self._start_recoveries()
            writer.wake()

    def on_print(self, trade: Print) -> None:
        writer = self._writer
        if writer.is_loaded:
            writer.engine.on_print(trade, self._clock.now_ms())
            writer.wake()

    def on_connected(self, venue: str) -> None:
        log.info("Connected to %s", venue)
        self.connected, self._stream_trouble = True, None

    def on_disconnected(self, venue: str, reason: str) -> None:
        if reason != self._stream_trouble:
            log.warning("No feed from %s: %s", venue, reason)
        self.connected, self._stream_trouble = False, reason
        for market in self.markets():
            self._writer.engine.interrupt(market.key, self._clock.now_ms())
        self._writer.wake()

    # Listing

    async def _keep_listing(self) -> None:
        now_ms = self._clock.now_ms()
        today_ms = floor_ms(now_ms, DAY_MS)
        is_due = today_ms != self._listed_day_ms
        pause_ms = self._retry_ms if is_due else _LISTING_RETRY_MS[1]
        if (
            self._writer.is_loaded
            and (is_due or self._has_silent_market(now_ms))
            and abs(now_ms - self._asked_ms) >= pause_ms
        ):
            self._asked_ms = now_ms
            await self._ask_for_listing(today_ms)
        self._watch_what_is_in_use()

    async def _ask_for_listing(self, today_ms: int) -> None:
        try:
            offerings = await self.source.offerings()
            if not offerings:
                raise SourceError(f"{self.venue} lists no markets at all")
        except SourceError as error:
            if str(error) != self._listing_trouble:
                log.warning("No listing from %s: %s", self.venue, error)
            self._listing_trouble = str(error)
            self._retry_ms = min(self._retry_ms * 2, _LISTING_RETRY_MS[1])
            return
        self._listing_trouble, self._retry_ms = None, _LISTING_RETRY_MS[0]
        for key in delisted(self._writer.engine, self.venue, offerings):
            await self._settle_delisted(key)
        if today_ms != self._listed_day_ms:
            self._listed_day_ms = today_ms
            self.listed = busiest(offerings, self._writer.engine.rules.listing)
            log.info("Listed %d of the %d markets of %s", len(self.listed), len(offerings), self.venue)
        self._list_again()

    def _list_again(self) -> None:
        if self._listed_day_ms:
            relist(self._writer.engine, self.venue, self.listed, self._clock.now_ms())
            self._writer.wake()
        self._on_relisted()

    async def _settle_delisted(self, key: str) -> None:
        """Stops that the market's last bars reached are honoured first. What is left closes at its last price."""
        log.warning("%s has been delisted by its venue", key)
        self.listed = [offering for offering in self.listed if offering.instrument.market != key]
        engine, now_ms = self._writer.engine, self._clock.now_ms()
        market = engine.books.markets[key]
        if market.triggers.by_agent and market.held is None and market.why_stale(now_ms) is not None:
            await self._recover(Gap(key, market.seen_ms, now_ms))
        if key in self._writer.engine.books.markets:
            self._writer.engine.unlist_market(key, self._clock.now_ms(), delisted=True)

    def _has_silent_market(self, now_ms: int) -> bool:
        return any(
            market.triggers.by_agent and now_ms - market.seen_ms > _SUSPICIOUS_SILENCE_MS for market in self.markets()
        )

    def _watch_what_is_in_use(self) -> None:
        symbols = {market.instrument.symbol for market in self.markets() if market.in_use}
        if symbols != self._watched:
            self._watched = symbols
            self.source.watch(symbols)

    # Recovery

    def _start_recoveries(self) -> None:
        engine = self._writer.engine
        for gap in [gap for gap in engine.gaps if split_market(gap.market)[0] == self.venue]:
            engine.gaps.remove(gap)
            self._errands.start(f"Recovering {gap.market} to {gap.to_ms} in {id(engine)}", partial(self._recover, gap))

    async def _recover(self, gap: Gap) -> None:
        engine = self._writer.engine
        bars, trouble = await self._missed_bars(gap)
        if engine is not self._writer.engine or not self._writer.is_loaded:
            return
        engine.recover(gap, bars, self._clock.now_ms())
        self._start_recoveries()
        self._writer.wake()
        if trouble is not None:
            span = f"{rfc3339(gap.from_ms)} to {rfc3339(gap.to_ms)}"
            log.warning("%s went unwatched from %s: %s", gap.market, span, trouble)
            await self._database.write(record_gap, gap, trouble)

    async def _missed_bars(self, gap: Gap) -> tuple[list[Bar], str | None]:
        symbol, start_ms = split_market(gap.market)[1], floor_ms(gap.from_ms, MINUTE_MS)
        trouble = "the venue did not send its bars in time"
        try:
            async with asyncio.timeout(_RECOVERY_TIMEOUT_S):
                for pause_s in _RECOVERY_PAUSES_S:
                    await asyncio.sleep(pause_s)
                    try:
                        bars = await self.source.bars(symbol, "1m", start_ms, gap.to_ms, urgent=True)
                    except SourceError as error:
                        trouble = str(error)
                    else:
                        is_whole = bool(bars) and bars[0].start_ms <= start_ms + MINUTE_MS
                        return bars, None if is_whole else "the venue has no bars for the start of it"
        except TimeoutError:
            pass
        except Exception:
            log.exception("The bars of %s could not be read", gap.market)
            trouble = "its bars could not be read"
        return [], trouble
