"""Turns a venue's settled rates into priced settlements, asking it as little as it can."""

from bisect import bisect_left, insort
from collections import defaultdict, deque
from collections.abc import Iterable, Set
from decimal import Decimal
from typing import Literal, Protocol

from app.clock import Clock
from app.engine.money import ONE
from app.engine.prices import Bar, Settlement, market_key
from app.engine.times import HOUR_MS, MINUTE_MS, SECOND_MS, floor_ms
from app.venues.common.parsing import Number, read_positive
from app.venues.common.priorities import FUNDING, FUNDING_RETRY, Priority
from app.venues.source import SourceError

POLL_MS = 20 * SECOND_MS
_SILENCE_MS = 10 * SECOND_MS
_RECENT_CHANGES = 600
_FUNDING_TIMES = 128


class PriceTrail:
    """A market's streamed mark or oracle price, which funding histories lack: recent changes, and funding times."""

    def __init__(self) -> None:
        self.announced_ms: list[int] = []
        # Each price stands from its time until the next one's. None is a stretch that we did not see.
        self._changes: deque[tuple[int, Number]] = deque()
        self._pinned: deque[tuple[int, int, Number]] = deque(maxlen=_FUNDING_TIMES)
        self._price: Number = None
        self._heard_ms = 0

    def hear(self, at_ms: int) -> None:
        """Notes a message on the market. The last price is still valid, unless a long silence came first."""
        if at_ms - self._heard_ms > _SILENCE_MS and self._price is not None:
            self._append(self._heard_ms + _SILENCE_MS, None)
            self._price = None
        self._heard_ms = at_ms

    def record(self, at_ms: int, price: Number) -> None:
        self.hear(at_ms)
        if price != self._price:
            self._price = price
            self._append(at_ms, price)

    def interrupt(self) -> None:
        self.record(self._heard_ms + 1, None)

    def announce(self, funding_ms: int, now_ms: int) -> None:
        """Notes the next funding time. It replaces any announced time that is still in the future."""
        times_ms = [at_ms for at_ms in self.announced_ms if at_ms != funding_ms and at_ms <= now_ms + _SILENCE_MS]
        insort(times_ms, funding_ms)
        self.announced_ms = times_ms[-_FUNDING_TIMES:]

    def price_at(self, at_ms: int) -> Decimal | None:
        if at_ms - self._heard_ms > _SILENCE_MS:
            return None
        for since_ms, price in reversed(self._changes):
            if since_ms <= at_ms:
                return read_positive(price)
        for since_ms, until_ms, price in self._pinned:
            if since_ms <= at_ms < until_ms:
                return read_positive(price)
        return None

    def _append(self, at_ms: int, price: Number) -> None:
        changes = self._changes
        changes.append((at_ms, price))
        if len(changes) > _RECENT_CHANGES:
            since_ms, old_price = changes.popleft()
            until_ms = changes[0][0]
            on_hour = (since_ms - 1) // HOUR_MS != (until_ms - 1) // HOUR_MS
            if on_hour or bisect_left(self.announced_ms, since_ms) != bisect_left(self.announced_ms, until_ms):
                self._pinned.append((since_ms, until_ms, old_price))


class FundingVenue(Protocol):
    venue: str
    prices_funding: bool

    def streamed_price(self, symbol: str, at_ms: int) -> Decimal | None: ...

    async def funding_bars(
        self, symbol: str, interval: str, start_ms: int, end_ms: int, priority: Priority
    ) -> list[Bar]:
        """Candles whose opens are used when the funding price was not streamed."""


def is_retry_due(due_ms: int, asked_ms: int | None, now_ms: int) -> bool:
    """Retries at once in the first minute, every 20 s for two hours, and then every five minutes."""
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
            if price := self._venue.streamed_price(symbol, at_ms) if self._venue.prices_funding else ONE:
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
