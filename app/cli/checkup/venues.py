"""Checks of each venue's REST service and socket, and of the clock against them."""

import asyncio
from contextlib import aclosing, suppress

from app.cli.checkup.finding import Finding
from app.cli.venues import live_sources
from app.engine.prices import Print, Quote
from app.engine.rulebook import Rulebook
from app.market.clock import Clock
from app.market.source import Source, SourceError
from app.runtime.listing import busiest
from app.settings import Settings, SetupError

_SYNCHRONISE = "Synchronise it, with chrony or systemd-timesyncd for example."


class _FirstWord:
    """A sink that waits for one quote, or for the reason why none will come."""

    def __init__(self, clock: Clock) -> None:
        self.heard = asyncio.Event()
        # How far the quote's stamp was ahead of the machine's clock.
        self.lead_ms: int | None = None
        self.trouble = "No quote came in time."
        self._clock = clock

    def on_quote(self, quote: Quote) -> None:
        self.lead_ms = quote.at_ms - self._clock.now_ms()
        self.heard.set()

    def on_print(self, trade: Print) -> None:
        pass

    def on_connected(self, venue: str) -> None:
        pass

    def on_disconnected(self, venue: str, reason: str) -> None:
        self.trouble = reason
        self.heard.set()


async def check_venues(settings: Settings, rules: Rulebook) -> list[Finding]:
    clock = Clock()
    try:
        sources = live_sources(settings, rules, clock)
    except SetupError as error:
        return [Finding("FAULT", "venues", str(error))]
    checks = [_VenueCheck(source, rules, clock) for source in sources]
    found = await asyncio.gather(*(check.run() for check in checks))
    return [*(finding for findings in found for finding in findings), _judge_clock(checks, rules)]


class _VenueCheck:
    def __init__(self, source: Source, rules: Rulebook, clock: Clock) -> None:
        self.offset_ms: int | None = None
        self.socket = _FirstWord(clock)
        self._source = source
        self._rules = rules

    async def run(self) -> list[Finding]:
        source, listing = self._source, self._rules.listing
        rest, socket = f"{source.venue} REST", f"{source.venue} socket"
        async with aclosing(source):
            try:
                listed = busiest(await source.offerings(), listing)
            except SourceError as error:
                untried = Finding("note", socket, "Not checked, for want of a market to ask for.")
                return [Finding("FAULT", rest, f"{str(error).rstrip('.')}. {self._remedy('REST')}"), untried]
            if not listed:
                return [Finding("FAULT", rest, f"No market has the rulebook's turnover of ${listing.min_turnover:,}.")]
            with suppress(SourceError):
                self.offset_ms = await source.clock_offset_ms()
            symbol = listed[0].instrument.symbol
            await self._listen(symbol)
        answered = Finding("ok", rest, f"It answers, with {len(listed)} markets to list.")
        if self.socket.lead_ms is None:
            return [answered, Finding("FAULT", socket, f"{self.socket.trouble} {self._remedy('WS')}")]
        return [answered, Finding("ok", socket, f"It sent a quote for {symbol}.")]

    async def _listen(self, symbol: str) -> None:
        self._source.watch({symbol})
        streaming = asyncio.create_task(self._source.stream(self.socket))
        with suppress(TimeoutError):
            await asyncio.wait_for(self.socket.heard.wait(), self._rules.freshness.stale_after_ms / 1000)
        streaming.cancel()
        await asyncio.gather(streaming, return_exceptions=True)

    def _remedy(self, setting: str) -> str:
        return (
            f"Check LEAGUE_{self._source.venue.upper()}_{setting} and the firewall, or leave it out of LEAGUE_VENUES."
        )


def _judge_clock(checks: list[_VenueCheck], rules: Rulebook) -> Finding:
    tolerance_ms = rules.freshness.clock_tolerance_ms
    offset_ms = next((check.offset_ms for check in checks if check.offset_ms is not None), None)
    leads_ms = [check.socket.lead_ms - (offset_ms or 0) for check in checks if check.socket.lead_ms is not None]
    if leads_ms and max(leads_ms) > tolerance_ms:
        text = f"It is slow: quotes are stamped {max(leads_ms)} ms in the future, so entries would be refused."
        return Finding("FAULT", "clock", f"{text} {_SYNCHRONISE}")
    if leads_ms and -max(leads_ms) > rules.freshness.book_wait_ms:
        text = f"It is fast: quotes are stamped {-max(leads_ms)} ms in the past, so commands would wait in vain."
        return Finding("FAULT", "clock", f"{text} {_SYNCHRONISE}")
    if offset_ms is None:
        if not leads_ms:
            return Finding("note", "clock", "Not checked, because no venue answered.")
        return Finding("ok", "clock", "It agrees with the stamps of the quotes.")
    text = f"It is {abs(offset_ms)} ms {'behind' if offset_ms > 0 else 'ahead of'} the venue's time service"
    if abs(offset_ms) > tolerance_ms:
        return Finding(
            "note", "clock", f"{text}. The league corrects that only while the service answers. {_SYNCHRONISE}"
        )
    return Finding("ok", "clock", f"{text}.")
