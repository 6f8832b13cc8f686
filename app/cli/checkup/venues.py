"""Checks of each venue's REST service and socket, and of the clock against them."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from functools import partial

from app.cli.checkup.capture import Capture
from app.cli.checkup.finding import Finding
from app.cli.checkup.listener import Listener
from app.cli.checkup.prices import compare_prices
from app.cli.checkup.soak import soak_findings
from app.clock import Clock
from app.concurrency import end, loop_time, wait_at_most
from app.engine.rulebook import Rulebook
from app.engine.times import DAY_MS, SECOND_MS, rfc3339
from app.runtime.listing import chosen
from app.settings import Settings, SetupError
from app.venues.common.priorities import OWED_BARS
from app.venues.live import live_sources
from app.venues.registry import VENUES
from app.venues.source import Source, SourceError

_SYNCHRONISE = "Synchronise it, with chrony or systemd-timesyncd for example."
_AT_ONCE = 4
_OTHER_QUOTES_S = 4
_LOOK_S = 0.02
_COMPARE_EVERY_S = 60
# Longer than a weekend with a holiday at each end.
_LOOK_BACK_MS = 5 * DAY_MS


async def check_venues(
    settings: Settings, rules: Rulebook, soak_s: float = 0, capture: Capture | None = None
) -> list[Finding]:
    clock = Clock()
    try:
        sources = live_sources(settings, rules, clock)
    except SetupError as error:
        return [Finding("FAULT", "venues", str(error))]
    checks = [_VenueCheck(source, rules, clock, soak_s, capture) for source in sources]
    found = await asyncio.gather(*(check.run() for check in checks))
    return [*(finding for findings in found for finding in findings), _judge_clock(checks, rules)]


class _VenueCheck:
    def __init__(self, source: Source, rules: Rulebook, clock: Clock, soak_s: float, capture: Capture | None) -> None:
        self.offset_ms: int | None = None
        self.heard = Listener(source.venue, clock, rules.freshness.stale_after_ms, capture)
        source.tap(self.heard)
        self._soak_s = soak_s
        self._peaks: dict[str, float] = {}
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
            heard = await self._check_stream(
                stream, listed, is_rest_sound=all(each.verdict != "FAULT" for each in findings)
            )
        if all(finding.verdict != "FAULT" for finding in findings):
            findings.insert(0, Finding("ok", rest, f"It answers, with {len(listed)} markets to list."))
        return [*findings, *heard]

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

    async def _check_stream(self, subject: str, listed: list[str], *, is_rest_sound: bool) -> list[Finding]:
        source, heard, began_ms = self._source, self.heard, self._clock.now_ms()
        if (opens_ms := source.closed_until_ms(listed[0], began_ms)) is not None:
            return [Finding("note", subject, f"Not checked, because the exchange is closed until {rfc3339(opens_ms)}.")]
        # Where quotes are polled, each market costs a request.
        watched = listed if self._soak_s or self.spec.lists_markets else listed[:1]
        source.watch(set(watched))
        heard.begin(watched)
        streaming = asyncio.create_task(source.stream(heard))
        try:
            await wait_at_most(self._rules.freshness.stale_after_ms / SECOND_MS, heard.has_news.wait())
            if heard.lags_ms:
                await wait_at_most(_OTHER_QUOTES_S, self._until_all_are_heard(watched))
            if not heard.quotes:
                cause = heard.disconnections[-1] if heard.disconnections else _why_no_quote(heard)
                return [self._fault(subject, cause, self.spec.setting_for("_ws"))]
            comparing = partial(self._compare, watched) if is_rest_sound else None
            compared = await comparing() if comparing else []
            if self._soak_s:
                compared = await self._soak(compared, comparing)
        finally:
            await end(streaming)
        findings = [Finding("ok", subject, f"It sent quotes for {len(heard.quotes)} of {len(watched)} markets.")]
        if silent := [symbol for symbol in watched if symbol not in heard.quotes]:
            findings.append(Finding("note", subject, f"No quote came for {', '.join(silent)}."))
        if not self._soak_s:
            return findings + compared
        heard.finish()
        span_ms, offset_ms = self._clock.now_ms() - began_ms, self.offset_ms or 0
        soaked = soak_findings(
            source.venue,
            heard,
            self._rules,
            markets=len(watched),
            span_ms=span_ms,
            offset_ms=offset_ms,
            peaks=self._peaks,
        )
        return findings + compared + soaked

    async def _until_all_are_heard(self, symbols: list[str]) -> None:
        def is_heard(symbol: str) -> bool:
            has_rate = not self.spec.funding_interval_ms or self._source.outlook(symbol).rate is not None
            return has_rate and symbol in self.heard.quotes

        while not all(map(is_heard, symbols)):  # noqa: ASYNC110
            await asyncio.sleep(_LOOK_S)

    async def _compare(self, watched: list[str]) -> list[Finding]:
        """A market that has fallen silent is left out: its last quote is old, not wrong."""
        now_ms = self._clock.now_ms()
        fresh = [symbol for symbol in watched if self.heard.is_fresh(symbol)]
        return await compare_prices(self._source, self.heard, fresh, now_ms) if fresh else []

    async def _soak(
        self, worst: list[Finding], compare: Callable[[], Awaitable[list[Finding]]] | None
    ) -> list[Finding]:
        """Compares again each minute. Returns the latest comparison of those with the most faults."""
        ends_s = loop_time() + self._soak_s
        while (left_s := ends_s - loop_time()) > 0:
            self._note_peaks()
            await asyncio.sleep(min(left_s, _COMPARE_EVERY_S))
            if compare is not None and (latest := await compare()) and _faults(latest) >= _faults(worst):
                worst = latest
        self._note_peaks()
        return worst

    def _note_peaks(self) -> None:
        for limit in self._source.rate_limits():
            self._peaks[limit.name] = max(self._peaks.get(limit.name, 0), limit.used_share())

    def _fault(self, subject: str, cause: object, setting: str) -> Finding:
        remedy = f"Check LEAGUE_{setting.upper()} and the firewall, or leave the venue out of LEAGUE_VENUES."
        return Finding("FAULT", subject, f"{str(cause).rstrip('.')}. {remedy}")


def _why_no_quote(heard: Listener) -> str:
    unreadable, sample = heard.unreadable()
    if heard.bad_quotes:
        return "Its quotes lack a readable bid or ask."
    return (
        f"No quote came in time, only frames that cannot be read, such as {sample!a}."
        if unreadable
        else "No quote came in time."
    )


def _faults(findings: list[Finding]) -> int:
    return sum(each.verdict == "FAULT" for each in findings)


def _judge_clock(checks: list[_VenueCheck], rules: Rulebook) -> Finding:
    tolerance_ms = rules.freshness.clock_tolerance_ms
    offset_ms = next((check.offset_ms for check in checks if check.offset_ms is not None), None)
    heard = {check: -min(check.heard.lags_ms) - (offset_ms or 0) for check in checks if check.heard.lags_ms}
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
