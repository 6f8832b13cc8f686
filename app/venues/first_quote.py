"""Listens to a source until its first quote."""

import asyncio

from app.clock import Clock
from app.concurrency import end, wait_at_most
from app.engine.prices import Print, Quote
from app.venues.source import Source


class FirstQuote:
    """A sink that waits for one quote, or for the reason why none will come."""

    def __init__(self, clock: Clock) -> None:
        # How far the quote's stamp was ahead of the clock. None if no quote came.
        self.lead_ms: int | None = None
        self.trouble = "No quote came in time."
        self._clock = clock
        self._heard = asyncio.Event()

    async def listen(self, source: Source, timeout_s: float) -> None:
        streaming = asyncio.create_task(source.stream(self))
        try:
            await wait_at_most(timeout_s, self._heard.wait())
        finally:
            await end(streaming)

    def on_quote(self, quote: Quote) -> None:
        self.lead_ms = quote.at_ms - self._clock.now_ms()
        self._heard.set()

    def on_print(self, trade: Print) -> None:
        """Ignored: a trade that is sent on subscribing may be old."""

    def on_connected(self, venue: str) -> None:
        """Ignored: the first quote is still to come."""

    def on_disconnected(self, venue: str, reason: str) -> None:
        self.trouble = reason
        self._heard.set()
