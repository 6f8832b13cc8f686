"""Checks of each venue's REST service and socket, and of the clock against them."""

import asyncio
from contextlib import aclosing, suppress

from app.cli.checkup.finding import Finding
from app.clock import Clock
from app.engine.rulebook import Rulebook
from app.engine.times import DAY_MS, rfc3339
from app.runtime.listing import chosen
from app.settings import Settings, SetupError
from app.venues.common.priorities import OWED_BARS
from app.venues.first_quote import FirstQuote
from app.venues.live import live_sources
from app.venues.registry import VENUES
from app.venues.source import Source, SourceError

_SYNCHRONISE = "Synchronise it, with chrony or systemd-timesyncd for example."
_AT_ONCE = 4
# Longer than a weekend with a holiday at each end.
_LOOK_BACK_MS = 5 * DAY_MS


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
        self.socket = FirstQuote(clock)
        self._source = source
        self._rules = rules
        self._clock = clock
        wanted = rules.venues[source.venue]
        self._named = (*(wanted.symbols or ()), *wanted.context)
        self.spec = VENUES[source.venue]

    async def run(self) -> list[Finding]:
        source, venue = self._source, self._source.venue
        rest_setting, stream_setting = self.spec.setting_for("_rest"), self.spec.setting_for("_ws")
        rest, stream = f"{venue} REST", f"{venue} {'socket' if stream_setting.endswith('_ws') else 'quotes'}"
        async with aclosing(source):
            try:
                offerings = await source.offerings()
            except SourceError as error:
                untried = Finding("note", stream, "Not checked, for want of a market to ask for.")
                return [self._fault(rest, error, rest_setting), untried]
            if not (listed := [each.instrument.symbol for each in chosen(offerings, self._rules, venue)]):
                turnover = f"No market has the rulebook's turnover of ${self._rules.listing.min_turnover:,}."
                return [
                    Finding("FAULT", rest, "It offers none of the rulebook's markets." if self._named else turnover)
                ]
            findings = await self._check_bars(rest, listed) if self._named else []
            with suppress(SourceError):
                self.offset_ms = await source.clock_offset_ms()
            heard = await self._check_stream(stream, listed[0])
        if all(finding.verdict != "FAULT" for finding in findings):
            findings.insert(0, Finding("ok", rest, f"It answers, with {len(listed)} markets to list."))
        return [*findings, heard]

    async def _check_bars(self, subject: str, listed: list[str]) -> list[Finding]:
        """Fetches bars for each named market. Such a source lists them unchecked, so only this finds a wrong name."""
        now_ms, at_once = self._clock.now_ms(), asyncio.Semaphore(_AT_ONCE)
        troubles = {symbol: "It is not offered." for symbol in self._named if symbol not in listed}

        async def check(symbol: str) -> None:
            try:
                async with at_once:
                    if not await self._source.bars(symbol, "1h", now_ms - _LOOK_BACK_MS, now_ms, priority=OWED_BARS):
                        troubles[symbol] = "It has no recent bars."
            except SourceError as error:
                troubles[symbol] = str(error)

        # If the first few all fail the service is down, and the rest would only wait for it too.
        await asyncio.gather(*map(check, listed[:_AT_ONCE]))
        if troubles.keys() >= set(listed[:_AT_ONCE]):
            return [self._fault(subject, troubles[listed[0]], self.spec.setting_for("_rest"))]
        await asyncio.gather(*map(check, listed[_AT_ONCE:]))
        return [Finding("note", subject, f"{symbol}: {why}") for symbol, why in sorted(troubles.items())]

    async def _check_stream(self, subject: str, symbol: str) -> Finding:
        if (opens_ms := self._source.closed_until_ms(symbol, self._clock.now_ms())) is not None:
            return Finding("note", subject, f"Not checked, because the exchange is closed until {rfc3339(opens_ms)}.")
        self._source.watch({symbol})
        await self.socket.listen(self._source, self._rules.freshness.stale_after_ms / 1000)
        if self.socket.lead_ms is None:
            return self._fault(subject, self.socket.trouble, self.spec.setting_for("_ws"))
        return Finding("ok", subject, f"It sent a quote for {symbol}.")

    def _fault(self, subject: str, cause: object, setting: str) -> Finding:
        remedy = f"Check LEAGUE_{setting.upper()} and the firewall, or leave the venue out of LEAGUE_VENUES."
        return Finding("FAULT", subject, f"{str(cause).rstrip('.')}. {remedy}")


def _judge_clock(checks: list[_VenueCheck], rules: Rulebook) -> Finding:
    tolerance_ms = rules.freshness.clock_tolerance_ms
    offset_ms = next((check.offset_ms for check in checks if check.offset_ms is not None), None)
    heard = {check: check.socket.lead_ms - (offset_ms or 0) for check in checks if check.socket.lead_ms is not None}
    leads_ms = [lead_ms for check, lead_ms in heard.items() if check.spec.stamps_books or lead_ms > tolerance_ms]
    if leads_ms and max(leads_ms) > tolerance_ms:
        text = f"It is slow: quotes are stamped {max(leads_ms)} ms in the future, so entries would be refused."
        return Finding("FAULT", "clock", f"{text} {_SYNCHRONISE}")
    if leads_ms and -max(leads_ms) > rules.freshness.book_wait_ms:
        text = f"It is fast: quotes are stamped {-max(leads_ms)} ms in the past, so commands would wait in vain."
        return Finding("FAULT", "clock", f"{text} {_SYNCHRONISE}")
    if offset_ms is None:
        if not leads_ms:
            return Finding("note", "clock", "Not checked, because no venue told the time.")
        return Finding("ok", "clock", "It agrees with the stamps of the quotes.")
    text = f"It is {abs(offset_ms)} ms {'behind' if offset_ms > 0 else 'ahead of'} the venue's time service"
    if abs(offset_ms) > tolerance_ms:
        return Finding(
            "note", "clock", f"{text}. The league corrects that only while the service answers. {_SYNCHRONISE}"
        )
    return Finding("ok", "clock", f"{text}.")
