"""One venue's feed into the engine: its listing, its stream, and the recovery of its gaps."""

import logging
from collections.abc import Callable
from functools import partial

from app.backoff import Backoff
from app.clock import Clock
from app.concurrency import together
from app.engine.markets import Market
from app.engine.prices import Print, Quote
from app.engine.times import DAY_MS, SECOND_MS, floor_ms
from app.runtime.listing import chosen, delisted, relist
from app.runtime.recovery import Recovery
from app.runtime.tasks import repeat
from app.runtime.writer import Writer
from app.store.db.database import Database
from app.venues.source import Offering, Source, SourceError

log = logging.getLogger(__name__)

_NOT_CONNECTED = "it has not connected yet"
# The retry pauses for a listing that is due. A suspected delisting is checked at the longest of them.
_LISTING_BACKOFF = Backoff(1, 60)
# A market in use that stays silent this long after going stale, while its venue is connected, may have been delisted.
_SUSPICIOUS_SILENCE_MS = 5000
# A venue may never answer for a market that it has delisted.
_LAST_BARS_PATIENCE_MS = 10_000


class Feed:
    """Receives one source's quotes and trades as its `Sink`, and passes them to the engine."""

    def __init__(
        self, source: Source, writer: Writer, database: Database, clock: Clock, on_relisted: Callable[[], None]
    ) -> None:
        self.source = source
        self.venue = source.venue
        self.connected = False
        self.listed: list[Offering] = []
        self.recovery = Recovery(source, writer, database, clock)
        self._writer = writer
        self._clock = clock
        self._on_relisted = on_relisted
        self._stream_trouble: str | None = _NOT_CONNECTED
        self._listing_trouble: str | None = None
        self._watched: set[str] = set()
        self._listed_day_ms = 0
        self._asked_ms = 0
        self._listing_failures = 0
        writer.on_loaded.append(self._list_again)
        rules = writer.engine.rules
        if any(edition.depth.walk for edition in (rules, *rules.earlier_editions)):
            source.watch_depth()

    @property
    def trouble(self) -> str | None:
        return self._listing_trouble or self._stream_trouble

    def is_starting(self, now_ms: int) -> bool:
        """Whether the feed is still waiting for its first quote, with a market open and no failure so far."""
        markets = self.markets()
        is_due = not markets or any(market.closed_until_ms(now_ms) is None for market in markets)
        return is_due and self.trouble in (None, _NOT_CONNECTED) and not any(market.fresh_ms for market in markets)

    def markets(self) -> list[Market]:
        return [
            market for market in self._writer.engine.state.markets.values() if market.instrument.venue == self.venue
        ]

    async def run(self) -> None:
        try:
            # The listing comes first, because a venue may drop a socket that asks for a symbol it has delisted.
            await self._keep_listing()
            await together(
                repeat(f"The {self.venue} stream", 1, partial(self.source.stream, self)),
                repeat(f"The {self.venue} listing", 1, self._keep_listing),
            )
        finally:
            self.connected, self._stream_trouble, self._listed_day_ms = False, _NOT_CONNECTED, 0
            await self.recovery.tasks.cancel()

    # Sink

    def on_quote(self, quote: Quote) -> None:
        writer = self._writer
        if writer.is_loaded:
            writer.engine.on_quote(quote, self._clock.now_ms())
            if writer.engine.gaps:
                self.recovery.start()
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
        pause_s = _LISTING_BACKOFF.pause_s(self._listing_failures + 1) if is_due else _LISTING_BACKOFF.max
        if (
            self._writer.is_loaded
            # The listing no longer changes after a contest's end.
            and not self._writer.engine.rules.dates.is_over(now_ms)
            and (is_due or self._has_silent_market(now_ms))
            and abs(now_ms - self._asked_ms) >= pause_s * SECOND_MS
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
            self._listing_failures += 1
            return
        self._listing_trouble, self._listing_failures = None, 0
        for key in delisted(self._writer.engine, self.venue, offerings):
            await self._settle_delisted(key)
        if today_ms != self._listed_day_ms:
            self._listed_day_ms = today_ms
            self.listed = chosen(offerings, self._writer.engine.rules, self.venue)
            log.info("Listed %d of the %d markets of %s", len(self.listed), len(offerings), self.venue)
        self._list_again()

    def _list_again(self) -> None:
        if self._listed_day_ms:
            relist(self._writer.engine, self.venue, self.listed, self._clock.now_ms())
            self._writer.wake()
        for market in self.markets():
            market.closed_until_ms = partial(self.source.closed_until_ms, market.instrument.symbol)
            market.read_book = partial(self.source.book, market.instrument.symbol)
        self._on_relisted()

    async def _settle_delisted(self, key: str) -> None:
        """Fills the stops that the market's last bars reached, and closes the rest at its last price."""
        log.warning("%s has been delisted by its venue", key)
        self.listed = [offering for offering in self.listed if offering.instrument.market != key]
        engine, now_ms = self._writer.engine, self._clock.now_ms()
        market = engine.state.markets[key]
        if market.triggers.by_agent:
            await self.recovery.catch_up(market, now_ms, _LAST_BARS_PATIENCE_MS)
        if key in self._writer.engine.state.markets:
            self._writer.engine.unlist_market(key, self._clock.now_ms(), delisted=True)

    def _has_silent_market(self, now_ms: int) -> bool:
        silence_ms = self._writer.engine.rules.stale_after_ms(self.venue) + _SUSPICIOUS_SILENCE_MS
        return any(
            market.triggers.by_agent
            and now_ms - market.seen_ms > silence_ms
            and market.closed_until_ms(now_ms) is None
            and market.closed_until_ms(now_ms - silence_ms) is None
            for market in self.markets()
        )

    def _watch_what_is_in_use(self) -> None:
        symbols = {market.instrument.symbol for market in self.markets() if market.in_use}
        if symbols != self._watched:
            self._watched = symbols
            self.source.watch(symbols)
