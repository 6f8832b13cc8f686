"""US equities from Yahoo's chart API: polled while the market is open, with the last price as both bid and ask."""

import asyncio
import logging
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass
from decimal import Decimal
from math import inf
from urllib.parse import urlencode

from app.clock import Clock
from app.concurrency import end
from app.engine.money import ONE, ZERO
from app.engine.prices import Bar, Instrument, Quote, market_key
from app.engine.times import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS
from app.settings import Settings
from app.venues.common.addresses import address_of
from app.venues.common.parsing import interval_ms
from app.venues.common.priorities import OWED_BARS, POLL, READER, Priority
from app.venues.common.rate_limit import RateLimit
from app.venues.common.rest import RestClient
from app.venues.common.trading_hours import US_STOCK_HOURS, Session
from app.venues.source import Offering, Sink, Source, SourceError, Split, Tap
from app.venues.yahoo.charts import HEADERS, VENUE, Result, chart_path, exact, read_chart
from app.venues.yahoo.history import Point, last_price, points_of, restated, splits_of

log = logging.getLogger(__name__)

_TICK, _STEP = Decimal("0.01"), Decimal("0.000001")
_PERIOD_A_SYMBOL_S = 0.6
_AT_ONCE = 4
_LOOK_S = 0.1
# The closing price is published a little after the close, and the first bar a little after the open.
_AFTER_CLOSE_MS = MINUTE_MS
_FIRST_BAR_MS = 2 * MINUTE_MS
# Yahoo's intervals, longest first: the name, the span, how far back it reaches, and how much one request may cover.
_NATIVE = (
    ("1h", HOUR_MS, 725 * DAY_MS, 730 * DAY_MS),
    ("15m", 15 * MINUTE_MS, 58 * DAY_MS, 60 * DAY_MS),
    ("5m", 5 * MINUTE_MS, 58 * DAY_MS, 60 * DAY_MS),
    ("1m", MINUTE_MS, 29 * DAY_MS, 7 * DAY_MS),
)


@dataclass
class _Reading:
    """A poll's reply holds the session's minutes and splits up to its quote."""

    from_ms: int
    until_ms: int
    read_ms: int
    points: list[Point]


@dataclass
class _Poll:
    asked_s: float = -inf
    answered_s: float = -inf
    is_running: bool = False
    failure: str | None = None
    reading: _Reading | None = None


class YahooSource(Source):
    venue = VENUE

    def __init__(self, rest_url: str, symbols: Iterable[str], clock: Clock, *, least_period_s: float = 2.0) -> None:
        """Make it before the event loop starts: it loads the calendar."""
        US_STOCK_HOURS.load()
        self._symbols = tuple(symbols)
        self._clock = clock
        self._least_period_s = least_period_s
        # Yahoo publishes no limit. Polls take 100 a minute, and the rest is room for the burst of bars at a start.
        self._rest = RestClient("Yahoo", rest_url, clock, RateLimit("Yahoo", 720, 60), lambda _: None, HEADERS)
        self._polls: dict[str, _Poll] = {}
        # By symbol and session, because replies may stamp one split differently, or leave it out.
        self._splits: dict[str, dict[Session, Split]] = {}
        self._is_connected = False

    async def offerings(self) -> list[Offering]:
        return [Offering(Instrument(VENUE, symbol, _TICK, _STEP, _STEP, ONE), ZERO) for symbol in self._symbols]

    def watch(self, symbols: Set[str]) -> None:
        self._polls = {symbol: self._polls.get(symbol) or _Poll() for symbol in sorted(symbols)}

    async def stream(self, sink: Sink) -> None:
        self._is_connected, self._polls = False, {symbol: _Poll() for symbol in self._polls}
        now_s = asyncio.get_running_loop().time
        polling: set[asyncio.Task[None]] = set()
        try:
            while True:
                now_ms = self._clock.now_ms()
                session = US_STOCK_HOURS.session_from(now_ms - _AFTER_CLOSE_MS)
                if now_ms < session.open_ms:
                    self._connect(sink)
                else:
                    for symbol, poll in self._due(now_s()):
                        poll.asked_s, poll.is_running = now_s(), True
                        polling.add(asyncio.create_task(self._poll(symbol, poll, session, sink)))
                await asyncio.sleep(_LOOK_S)
                for task in [task for task in polling if task.done()]:
                    polling.remove(task)
                    task.result()
        finally:
            await end(*polling)

    async def bars(
        self, symbol: str, interval: str, start_ms: int, end_ms: int, *, priority: Priority = READER
    ) -> list[Bar]:
        span_ms, read_ms = interval_ms(interval), self._clock.now_ms()
        name, native_ms, reach_ms, page_ms = next(each for each in _NATIVE if span_ms % each[1] == 0)
        sessions = US_STOCK_HOURS.sessions_between(max(start_ms, read_ms - reach_ms), min(end_ms, read_ms))
        if start_ms > end_ms or not sessions:
            return []
        if native_ms == MINUTE_MS and (reading := self._reading(symbol, start_ms, end_ms)):
            points, read_ms = reading.points, reading.read_ms
        else:
            points = []
            # Always up to now: only the prices after a split show whether those before it have been adjusted.
            for from_ms in range(sessions[0].open_ms, read_ms + 1, page_ms):
                window = _window(from_ms, min(from_ms + page_ms, read_ms + MINUTE_MS))
                result = await self._chart(symbol, name, window, priority)
                points += points_of(result, symbol, native_ms)
        splits = [split for split in self._splits.get(symbol, {}).values() if split.at_ms <= read_ms]
        bars = restated(market_key(VENUE, symbol), points, splits, start_ms - span_ms, end_ms, span_ms)
        joined = US_STOCK_HOURS.session_bars(bars, span_ms, read_ms)
        return [bar for bar in joined if start_ms <= bar.last_ms and bar.start_ms <= end_ms]

    async def splits(self, symbol: str, after_ms: int, until_ms: int) -> list[Split]:
        if after_ms >= until_ms:
            return []
        if not self._reading(symbol, after_ms, until_ms):
            await self._chart(symbol, "1d", _window(after_ms - DAY_MS, until_ms + DAY_MS), OWED_BARS)
        known = sorted(self._splits.get(symbol, {}).items())
        return [split for _, split in known if after_ms < split.at_ms <= until_ms]

    def tap(self, tap: Tap) -> None:
        self._rest.tap = tap

    async def aclose(self) -> None:
        await self._rest.aclose()

    async def _chart(self, symbol: str, interval: str, window: dict[str, str], priority: Priority) -> Result:
        query = urlencode({"interval": interval, **window, "includePrePost": "false", "events": "splits"})
        answer = await self._rest.request(f"{chart_path(symbol)}?{query}", priority)
        result = read_chart(answer.status, answer.body, symbol)
        for split in splits_of(result, symbol):
            self._splits.setdefault(symbol, {}).setdefault(US_STOCK_HOURS.session_from(split.at_ms), split)
        return result

    def _reading(self, symbol: str, start_ms: int, end_ms: int) -> _Reading | None:
        reading = self._polls[symbol].reading if symbol in self._polls else None
        return reading if reading and reading.from_ms <= start_ms and end_ms <= reading.until_ms else None

    def _due(self, now_s: float) -> list[tuple[str, _Poll]]:
        """Those longest without an answer go first, so that a rate limit does not always cut off the same ones."""
        period_s = max(self._least_period_s, _PERIOD_A_SYMBOL_S * len(self._polls))
        idle = [(symbol, poll) for symbol, poll in self._polls.items() if not poll.is_running]
        due = [(symbol, poll) for symbol, poll in idle if now_s - poll.asked_s >= period_s]
        return sorted(due, key=lambda each: each[1].answered_s)[: max(0, _AT_ONCE - len(self._polls) + len(idle))]

    async def _poll(self, symbol: str, poll: _Poll, session: Session, sink: Sink) -> None:
        try:
            quote = await self._read(symbol, poll, session)
        except SourceError as error:
            if poll.failure is None:
                log.warning("No price of %s: %s", symbol, error)
            poll.failure = str(error)
            if all(each.failure for each in self._polls.values()):
                self._is_connected = False
                sink.on_disconnected(VENUE, poll.failure)
        else:
            poll.failure, poll.answered_s = None, poll.asked_s
            self._connect(sink)
            if quote:
                sink.on_quote(quote)
        finally:
            poll.is_running = False

    async def _read(self, symbol: str, poll: _Poll, session: Session) -> Quote | None:
        read_ms = self._clock.now_ms()
        result = await self._chart(symbol, "1m", {"range": "1d"}, POLL)
        points = [point for point in points_of(result, symbol, MINUTE_MS) if point.at_ms >= session.open_ms]
        if (latest := last_price(result, symbol, self._clock.now_ms())) is None:
            return None
        at_s, price = latest
        # Until the first trade Yahoo shows the last close. And a gapped stop needs the first bar, to fill at its open.
        if at_s * SECOND_MS < session.open_ms or (not points and read_ms < session.open_ms + _FIRST_BAR_MS):
            return None
        at_ms = min(at_s * SECOND_MS, session.close_ms - 1)
        poll.reading = _Reading(session.open_ms, at_ms, max(read_ms, at_ms), points)
        return Quote(market_key(VENUE, symbol), at_ms, exact(price), exact(price))

    def _connect(self, sink: Sink) -> None:
        if not self._is_connected:
            self._is_connected = True
            sink.on_connected(VENUE)


def _window(from_ms: int, to_ms: int) -> dict[str, str]:
    return {"period1": str(max(0, from_ms) // SECOND_MS), "period2": str(to_ms // SECOND_MS)}


def make_source(settings: Settings, symbols: Sequence[str], clock: Clock) -> Source:
    return YahooSource(address_of(settings, "yahoo_rest"), symbols, clock)
