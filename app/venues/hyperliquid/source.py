"""Hyperliquid's main perpetuals market, from its public API."""

from collections.abc import AsyncIterator, Sequence, Set
from contextlib import suppress
from decimal import Decimal

from msgspec import Struct

from app.clock import Clock
from app.concurrency import together
from app.engine.money import ONE, ZERO
from app.engine.prices import Bar, BookSide, Instrument, Settlement, market_key
from app.engine.times import HOUR_MS, floor_ms
from app.settings import Settings
from app.venues.common.addresses import address_of
from app.venues.common.funding import FundingRates, is_retry_due
from app.venues.common.parsing import Candle, Number, interval_ms, read_body, read_optional, read_positive
from app.venues.common.priorities import FUNDING, FUNDING_RETRY, LISTING, OWED_BARS, READER, Priority
from app.venues.common.rate_limit import RateLimit
from app.venues.common.rest import Answer, Blocked, RestClient
from app.venues.common.socket_loop import SocketLoop, SocketSource, Timing
from app.venues.hyperliquid.frames import FORBIDDEN, VENUE, HyperliquidFrames
from app.venues.source import FundingOutlook, Offering, Sink, Source, SourceError, Ticker

_CALL_WEIGHT = 20
_CANDLES_PER_WEIGHT = 60
_RATES_PER_WEIGHT = 20
# Also all that the venue keeps of each interval, so one call reaches every candle there is.
_CANDLE_PAGE = 5000
_FUNDING_PAGE = 500
_MAX_PAGES = 100
_PRICE_DECIMALS = 6
_SIGNIFICANT_FIGURES = 5
_LEAST_ORDER_VALUE = Decimal(10)


class _Coin(Struct, rename="camel"):
    name: str
    sz_decimals: int
    is_delisted: bool | None = None

    def instrument(self) -> Instrument:
        if abs(self.sz_decimals) > 18:
            raise SourceError(f"Hyperliquid lists {self.name!r} with an impossible size step.")
        step = ONE.scaleb(-self.sz_decimals)
        tick = min(ONE, ONE.scaleb(self.sz_decimals - _PRICE_DECIMALS))
        return Instrument(VENUE, self.name, tick, step, step, _LEAST_ORDER_VALUE, _SIGNIFICANT_FIGURES)


class _Meta(Struct):
    universe: list[_Coin]


class _Context(Struct, rename="camel"):
    day_ntl_vlm: Number = None
    mid_px: Number = None
    mark_px: Number = None
    funding: Number = None

    def ticker(self) -> Ticker:
        return Ticker(read_positive(self.mid_px) or read_positive(self.mark_px), read_optional(self.funding))


class _MetaAndContexts(Struct, array_like=True):
    meta: _Meta
    contexts: list[_Context | None]


class _Funding(Struct, rename="camel"):
    time: int
    funding_rate: Number = None
    coin: str | None = None


def _check(answer: Answer) -> None:
    if answer.status == 403:
        raise Blocked(FORBIDDEN)
    if answer.status in (200, 500) and answer.body.strip() == b"null":
        raise SourceError(f"Hyperliquid does not know that coin (HTTP {answer.status} with no content).")


class HyperliquidSource(SocketSource):
    venue = VENUE

    def __init__(self, ws_url: str, rest_url: str, clock: Clock, *, timing: Timing | None = None) -> None:
        self._clock = clock
        self._frames = HyperliquidFrames(clock)
        # Each is a little under the venue's own limit.
        self._rest = RestClient("Hyperliquid", rest_url, clock, RateLimit("Hyperliquid", 1180, 60, credit=0), _check)
        self._connects = RateLimit("Hyperliquid's connections", 28, 60, credit=0)
        self._sends = RateLimit("Hyperliquid's messages", 1900, 60, credit=80)
        self._socket = SocketLoop(ws_url, self._frames, timing or Timing(), self._connects, self._sends)
        self._funding = FundingRates(self, "oracle", clock)
        # For each coin: when its funding history was last read, and the hours that were wanted.
        self._asked: dict[str, tuple[int, Set[int]]] = {}
        self._failing: set[str] = set()

    async def offerings(self) -> list[Offering]:
        offerings = [
            Offering(coin.instrument(), read_positive(context.day_ntl_vlm if context else None) or ZERO)
            for coin, context in await self._coins()
            if not coin.is_delisted
        ]
        if not offerings:
            raise SourceError("Hyperliquid sent an empty list of coins, which cannot be right.")
        self._frames.allow({offering.instrument.symbol for offering in offerings})
        return offerings

    async def tickers(self) -> dict[str, Ticker]:
        return {coin.name: context.ticker() for coin, context in await self._coins() if context is not None}

    def watch(self, symbols: Set[str]) -> None:
        self._frames.watch(symbols)

    def watch_depth(self) -> None:
        self._frames.wants_depth = True

    def book(self, symbol: str, sign: int, since_ms: int) -> BookSide | None:
        return self._frames.book(symbol, sign, since_ms)

    async def stream(self, sink: Sink) -> None:
        await together(self._socket.run(sink), self._recheck_names())

    def outlook(self, symbol: str) -> FundingOutlook:
        return self._frames.outlook(symbol)

    def rate_limits(self) -> list[RateLimit]:
        return [self._rest.limit, self._connects, self._sends]

    async def bars(
        self, symbol: str, interval: str, start_ms: int, end_ms: int, *, priority: Priority = READER
    ) -> list[Bar]:
        bars = await self._bars(symbol, interval, start_ms, end_ms, priority)
        if priority == OWED_BARS:
            self._funding.note_bars(symbol, bars)
        return bars

    async def settlements(self, symbol: str, after_ms: int, until_ms: int, known: Set[int]) -> list[Settlement]:
        hours_ms = self.unsettled_ms(symbol, after_ms, until_ms, known)
        missing_ms = {at_ms for at_ms in hours_ms if not self._funding.holds(symbol, at_ms)}
        asked_ms, asked_hours_ms = self._asked.get(symbol, (None, frozenset()))
        now_ms = self._clock.now_ms()
        is_new = not missing_ms <= asked_hours_ms
        failure = None
        if is_new or (missing_ms and is_retry_due(max(missing_ms), asked_ms, now_ms)):
            priority = FUNDING if is_new and symbol not in self._failing else FUNDING_RETRY
            try:
                async for at_ms, rate in self._rates(symbol, min(missing_ms), max(missing_ms), priority):
                    self._funding.add(symbol, at_ms, rate)
                self._asked[symbol] = (now_ms, missing_ms)
                self._failing.discard(symbol)
            except SourceError as error:
                failure = error
                self._failing.add(symbol)
        return await self._funding.settlements(symbol, after_ms, until_ms, known, failure)

    async def funding_rates(self, symbol: str, start_ms: int, end_ms: int, priority: Priority) -> dict[int, Decimal]:
        if not (hours_ms := self.unsettled_ms(symbol, start_ms - 1, end_ms, set())):
            return {}
        return {at_ms: rate async for at_ms, rate in self._rates(symbol, hours_ms[0], hours_ms[-1], priority)}

    def unsettled_ms(self, symbol: str, after_ms: int, until_ms: int, known: Set[int]) -> list[int]:
        hours_ms = range(floor_ms(after_ms, HOUR_MS) + HOUR_MS, until_ms + 1, HOUR_MS)
        return [at_ms for at_ms in hours_ms if at_ms not in known]

    def streamed_price(self, symbol: str, at_ms: int) -> Decimal | None:
        return self._frames.oracle(symbol).price_at(at_ms)

    async def funding_bars(
        self, symbol: str, interval: str, start_ms: int, end_ms: int, priority: Priority
    ) -> list[Bar]:
        return await self._bars(symbol, interval, start_ms, end_ms, priority)

    async def _info(self, request: dict[str, object], priority: Priority, extra_weight: int = 0) -> Answer:
        return await self._rest.request("/info", priority, weight=_CALL_WEIGHT + extra_weight, json=request)

    async def _coins(self) -> list[tuple[_Coin, _Context | None]]:
        answer = await self._info({"type": "metaAndAssetCtxs"}, LISTING)
        reply = read_body(answer.body, _MetaAndContexts, "Hyperliquid's list of coins")
        if len(reply.contexts) < len(reply.meta.universe):
            raise SourceError("Hyperliquid's list of coins is longer than its list of their figures.")
        # Contexts carry no name, so they are paired by position before any coin is left out.
        return list(zip(reply.meta.universe, reply.contexts, strict=False))

    async def _recheck_names(self) -> None:
        while True:
            await self._frames.names_in_doubt.wait()
            self._frames.names_in_doubt.clear()
            with suppress(SourceError):
                await self.offerings()

    async def _bars(self, symbol: str, interval: str, start_ms: int, end_ms: int, priority: Priority) -> list[Bar]:
        span_ms = interval_ms(interval)
        if start_ms > end_ms:
            return []
        first_ms, newest_ms = max(0, floor_ms(start_ms, span_ms)), floor_ms(end_ms, span_ms)
        market = market_key(VENUE, symbol)
        bars: dict[int, Bar] = {}
        for _ in range(_MAX_PAGES):
            expected = min(_CANDLE_PAGE, (newest_ms - first_ms) // span_ms + 1)
            window = {"coin": symbol, "interval": interval, "startTime": first_ms, "endTime": newest_ms + span_ms - 1}
            request: dict[str, object] = {"type": "candleSnapshot", "req": window}
            answer = await self._info(request, priority, expected // _CANDLES_PER_WEIGHT + 1)
            rows = read_body(answer.body, list[Candle], "Hyperliquid's candles")
            for row in rows:
                if first_ms <= row.start_ms <= end_ms:
                    bars[row.start_ms] = row.bar(market, span_ms, answer.sent_ms)
            reached_ms = max(bars, default=newest_ms)
            if len(rows) < _CANDLE_PAGE or not first_ms <= reached_ms < newest_ms:
                return [bars[at_ms] for at_ms in sorted(bars)]
            first_ms = reached_ms + span_ms
        raise SourceError(f"At most {_MAX_PAGES * _CANDLE_PAGE} of Hyperliquid's candles can be read at once.")

    async def _rates(
        self, symbol: str, first_hour_ms: int, last_hour_ms: int, priority: Priority
    ) -> AsyncIterator[tuple[int, Decimal]]:
        # A row is stamped some time after its hour, so the window runs to the end of that hour.
        start_ms, end_ms = first_hour_ms, last_hour_ms + HOUR_MS - 1
        for _ in range(_MAX_PAGES):
            expected = min(_FUNDING_PAGE, (end_ms - start_ms) // HOUR_MS + 1)
            request = {"type": "fundingHistory", "coin": symbol, "startTime": start_ms, "endTime": end_ms}
            answer = await self._info(request, priority, expected // _RATES_PER_WEIGHT + 1)
            rows = read_body(answer.body, list[_Funding], "Hyperliquid's funding history")
            for row in rows:
                if row.coin in (None, symbol) and (rate := read_optional(row.funding_rate)) is not None:
                    yield floor_ms(row.time, HOUR_MS), rate
            reached_ms = max((row.time for row in rows), default=end_ms)
            if len(rows) < _FUNDING_PAGE or not start_ms <= reached_ms < end_ms:
                return
            start_ms = reached_ms + 1
        raise SourceError(f"At most {_MAX_PAGES * _FUNDING_PAGE} of Hyperliquid's rates can be read at once.")


def make_source(settings: Settings, symbols: Sequence[str], clock: Clock) -> Source:
    return HyperliquidSource(address_of(settings, "hyperliquid_ws"), address_of(settings, "hyperliquid_rest"), clock)
