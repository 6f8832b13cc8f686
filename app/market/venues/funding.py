"""Turns a venue's settled rates into priced settlements, asking it as little as it can."""

from collections import defaultdict
from collections.abc import Set
from decimal import Decimal
from typing import Literal, Protocol

from app.engine.prices import Settlement, market_key
from app.engine.times import HOUR_MS, MINUTE_MS, SECOND_MS, floor_ms
from app.market.clock import Clock
from app.market.rate_budget import REPEAT, URGENT, Priority
from app.market.source import SourceError

POLL_MS = 20 * SECOND_MS


class FundingVenue(Protocol):
    venue: str

    def streamed_price(self, symbol: str, at_ms: int) -> Decimal | None: ...

    async def minute_open(self, symbol: str, minute_ms: int, priority: Priority) -> Decimal | None: ...


def is_retry_due(due_ms: int, asked_ms: int | None, now_ms: int) -> bool:
    """What has just fallen due is asked for every time, and what is long overdue seldom."""
    overdue_ms = now_ms - due_ms
    if asked_ms is None or overdue_ms < MINUTE_MS:
        return True
    return not 0 <= now_ms - asked_ms < (POLL_MS if overdue_ms < 2 * HOUR_MS else 5 * MINUTE_MS)


class _Published:
    __slots__ = ("is_new", "rate", "settlement", "tried_ms")

    def __init__(self, rate: Decimal) -> None:
        self.rate = rate
        self.is_new = True
        self.settlement: Settlement | None = None
        self.tried_ms: int | None = None


class FundingDesk:
    """Holds each published rate for as long as it is in the caller's window, so none is fetched or priced twice."""

    def __init__(self, venue: FundingVenue, basis: Literal["mark", "oracle"], clock: Clock) -> None:
        self._venue = venue
        self._basis = basis
        self._clock = clock
        self._published: defaultdict[str, dict[int, _Published]] = defaultdict(dict)

    def holds(self, symbol: str, at_ms: int) -> bool:
        return at_ms in self._published[symbol]

    def add(self, symbol: str, at_ms: int, rate: Decimal) -> None:
        self._published[symbol].setdefault(at_ms, _Published(rate))

    async def settlements(
        self, symbol: str, after_ms: int, until_ms: int, known: Set[int], failure: SourceError | None
    ) -> list[Settlement]:
        """A `failure` to fetch more rates is raised only if there is nothing else to deliver."""
        held = self._published[symbol] = {
            at_ms: row for at_ms, row in self._published[symbol].items() if at_ms > after_ms
        }
        # Newest first, and only the newest is urgent: a backlog must not use up the budget of a rate due now.
        wanted_ms = sorted((at_ms for at_ms in held if at_ms <= until_ms and at_ms not in known), reverse=True)
        ready = []
        for at_ms in wanted_ms:
            row = held[at_ms]
            if row.settlement is None:
                priority = URGENT if at_ms == wanted_ms[0] and row.is_new else REPEAT
                row.is_new = False
                row.settlement = await self._price(symbol, at_ms, row, priority)
            if row.settlement is not None:
                ready.append(row.settlement)
        if failure is not None and not ready:
            raise failure
        return ready[::-1]

    async def _price(self, symbol: str, at_ms: int, row: _Published, priority: Priority) -> Settlement | None:
        market = market_key(self._venue.venue, symbol)
        if price := self._venue.streamed_price(symbol, at_ms):
            return Settlement(market, at_ms, row.rate, price, self._basis)
        now_ms = self._clock.now_ms()
        if not is_retry_due(at_ms, row.tried_ms, now_ms):
            return None
        try:
            price = await self._venue.minute_open(symbol, floor_ms(at_ms, MINUTE_MS), priority)
        except SourceError:
            return None
        row.tried_ms = now_ms
        return Settlement(market, at_ms, row.rate, price, "open") if price else None
