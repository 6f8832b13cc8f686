"""Turns a venue's settled rates into priced settlements, asking it as little as it can."""

from collections import defaultdict
from collections.abc import Iterable, Set
from decimal import Decimal
from typing import Literal, Protocol

from app.clock import Clock
from app.engine.prices import Bar, Settlement, market_key
from app.engine.times import HOUR_MS, MINUTE_MS, SECOND_MS, floor_ms
from app.venues.common.priorities import FUNDING, FUNDING_RETRY, Priority
from app.venues.source import SourceError

POLL_MS = 20 * SECOND_MS


class FundingVenue(Protocol):
    venue: str

    def streamed_price(self, symbol: str, at_ms: int) -> Decimal | None: ...

    async def funding_bars(
        self, symbol: str, interval: str, start_ms: int, end_ms: int, priority: Priority
    ) -> list[Bar]:
        """The candles whose opens stand in for a price that was not streamed."""


def is_retry_due(due_ms: int, asked_ms: int | None, now_ms: int) -> bool:
    """What has just fallen due is asked for every time, and what is long overdue seldom."""
    overdue_ms = now_ms - due_ms
    if asked_ms is None or overdue_ms < MINUTE_MS:
        return True
    return not 0 <= now_ms - asked_ms < (POLL_MS if overdue_ms < 2 * HOUR_MS else 5 * MINUTE_MS)


class _Published:
    __slots__ = ("answered_ms", "is_new", "rate", "settlement")

    def __init__(self, rate: Decimal) -> None:
        self.rate = rate
        self.is_new = True
        self.settlement: Settlement | None = None
        # When the venue last said that it has no candle for it.
        self.answered_ms: int | None = None


class FundingRates:
    """Holds each published rate for as long as it is in the caller's window, so none is fetched or priced twice."""

    def __init__(self, venue: FundingVenue, basis: Literal["mark", "oracle"], clock: Clock) -> None:
        self._venue = venue
        self._basis = basis
        self._clock = clock
        self._published: defaultdict[str, dict[int, _Published]] = defaultdict(dict)
        self._opens: dict[str, dict[int, Decimal]] = {}

    def holds(self, symbol: str, at_ms: int) -> bool:
        return at_ms in self._published[symbol]

    def times_ms(self, symbol: str) -> Set[int]:
        return self._published[symbol].keys()

    def add(self, symbol: str, at_ms: int, rate: Decimal) -> None:
        self._published[symbol].setdefault(at_ms, _Published(rate))

    def note_bars(self, symbol: str, bars: Iterable[Bar]) -> None:
        """The bars of an outage also price the settlements that fell in it, which saves a request."""
        if opens := {bar.start_ms: bar.open for bar in bars if bar.start_ms % HOUR_MS == 0}:
            self._opens[symbol] = opens

    async def settlements(
        self, symbol: str, after_ms: int, until_ms: int, known: Set[int], failure: SourceError | None
    ) -> list[Settlement]:
        """A `failure` to fetch more rates, or one to fetch prices, is raised only if there is nothing to deliver."""
        held = self._published[symbol] = {
            at_ms: row for at_ms, row in self._published[symbol].items() if at_ms > after_ms
        }
        wanted = {at_ms: held[at_ms] for at_ms in sorted(held) if at_ms <= until_ms and at_ms not in known}
        try:
            await self._price(symbol, {at_ms: row for at_ms, row in wanted.items() if row.settlement is None})
        except SourceError as error:
            failure = failure or error
        ready = [row.settlement for row in wanted.values() if row.settlement is not None]
        if failure is not None and not ready:
            raise failure
        return ready

    async def _price(self, symbol: str, rows: dict[int, _Published]) -> None:
        market, now_ms = market_key(self._venue.venue, symbol), self._clock.now_ms()
        for at_ms, row in rows.items():
            if price := self._venue.streamed_price(symbol, at_ms):
                row.settlement = Settlement(market, at_ms, row.rate, price, self._basis)
            elif price := self._opens.get(symbol, {}).get(at_ms):
                row.settlement = Settlement(market, at_ms, row.rate, price, "open")
        due = [
            at_ms for at_ms, row in rows.items() if not row.settlement and is_retry_due(at_ms, row.answered_ms, now_ms)
        ]
        # A whole backlog is priced from one run of hourly candles, which also reach much further back than minutes.
        on_the_hour = [at_ms for at_ms in due if at_ms % HOUR_MS == 0]
        batches = [[at_ms] for at_ms in due if at_ms % HOUR_MS]
        for batch in [on_the_hour, *batches] if on_the_hour else batches:
            priority = FUNDING if any(rows[at_ms].is_new for at_ms in batch) else FUNDING_RETRY
            for at_ms in batch:
                rows[at_ms].is_new = False
            opens = await self._fetch_opens(symbol, batch, priority)
            for at_ms in batch:
                rows[at_ms].answered_ms = now_ms
                if price := opens.get(floor_ms(at_ms, MINUTE_MS)):
                    rows[at_ms].settlement = Settlement(market, at_ms, rows[at_ms].rate, price, "open")

    async def _fetch_opens(self, symbol: str, times_ms: list[int], priority: Priority) -> dict[int, Decimal]:
        first_ms, last_ms = times_ms[0], times_ms[-1]
        bars = await self._venue.funding_bars(symbol, "1m", first_ms, last_ms, priority) if len(times_ms) == 1 else []
        if not bars and first_ms % HOUR_MS == 0:
            bars = await self._venue.funding_bars(symbol, "1h", first_ms, last_ms, priority)
        return {bar.start_ms: bar.open for bar in bars}
