"""Bybit's USDT perpetuals, from its public v5 API."""

from collections.abc import AsyncIterator, Sequence, Set
from decimal import Decimal
from typing import Generic, TypeVar
from urllib.parse import quote, urlencode

from msgspec import Struct, field

from app.clock import Clock
from app.engine.money import ZERO
from app.engine.prices import Bar, BookSide, Instrument, Settlement, market_key
from app.engine.times import DAY_MS, MINUTE_MS, floor_ms
from app.settings import Settings
from app.venues.bybit.frames import FORBIDDEN, VENUE, BybitFrames
from app.venues.common.addresses import address_of
from app.venues.common.funding import POLL_MS, FundingRates
from app.venues.common.parsing import CandleArray, Number, interval_ms, read_body, read_optional, read_positive
from app.venues.common.priorities import FUNDING, LISTING, READER, Priority
from app.venues.common.rate_limit import RateLimit
from app.venues.common.rest import Answer, Blocked, Busy, RestClient, TransientError
from app.venues.common.socket_loop import SocketLoop, SocketSource, Timing
from app.venues.source import FundingOutlook, Offering, Source, SourceError, Ticker

_INSTRUMENT_PAGE = 1000
_CANDLE_PAGE = 1000
_FUNDING_PAGE = 200
_MAX_PAGES = 100
_CLOCK_SAMPLES = 3
_BAN_S = 600.0
_LEAST_ORDER_VALUE = Decimal(5)
# Any other `symbolType`, such as stock, commodity or forex, or one that Bybit adds later, is taken as not crypto.
_CRYPTO_TYPES = (None, "", "innovation", "adventure")

T = TypeVar("T")


class _Status(Struct, rename="camel"):
    ret_code: int = 0
    ret_msg: str | None = None


class _Page(Struct, Generic[T], rename="camel"):
    rows: list[T] = field(name="list")
    next_page_cursor: str | None = None


class _Listing(Struct, Generic[T]):
    result: _Page[T]


class _Filter(Struct, frozen=True, rename="camel"):
    tick_size: Number = None
    qty_step: Number = None
    min_order_qty: Number = None
    min_notional_value: Number = None


class _Contract(Struct, rename="camel"):
    symbol: str
    contract_type: str = "LinearPerpetual"
    quote_coin: str = "USDT"
    status: str = "Trading"
    symbol_type: str | None = None
    delivery_time: Number = None
    price_filter: _Filter = _Filter()
    lot_size_filter: _Filter = _Filter()

    def is_traded(self, now_ms: int) -> bool:
        delisted_ms = read_positive(self.delivery_time)
        kind = (self.contract_type, self.quote_coin, self.status)
        return kind == ("LinearPerpetual", "USDT", "Trading") and (delisted_ms is None or delisted_ms > now_ms)

    def offering(self, turnover: Decimal) -> Offering:
        return Offering(self.instrument(), turnover, None if self.symbol_type in _CRYPTO_TYPES else self.symbol_type)

    def instrument(self) -> Instrument:
        lot = self.lot_size_filter
        tick, step = read_positive(self.price_filter.tick_size), read_positive(lot.qty_step)
        if tick is None or step is None:
            raise SourceError(f"Bybit lists {self.symbol!r} with no readable tick or size step.")
        least_value = read_optional(lot.min_notional_value)
        least_value = _LEAST_ORDER_VALUE if least_value is None else least_value
        return Instrument(VENUE, self.symbol, tick, step, read_positive(lot.min_order_qty) or step, least_value)


class _Ticker(Struct):
    symbol: str
    turnover24h: Number = None
    bid1Price: Number = None
    ask1Price: Number = None
    lastPrice: Number = None
    fundingRate: Number = None

    def ticker(self) -> Ticker:
        bid, ask = read_positive(self.bid1Price), read_positive(self.ask1Price)
        price = (bid + ask) / 2 if bid and ask else read_positive(self.lastPrice)
        return Ticker(price, read_optional(self.fundingRate))


class _Funding(Struct, rename="camel"):
    funding_rate_timestamp: int
    funding_rate: Number = None
    symbol: str | None = None


class _Time(Struct, frozen=True, rename="camel"):
    time_nano: Number = None


class _TimeReply(Struct):
    result: _Time = _Time()
    time: int = 0


def _check(answer: Answer) -> None:
    if answer.status == 403:
        raise Blocked(FORBIDDEN, _BAN_S if b"too frequent" in answer.body.lower() else 0.0)
    if answer.status != 200:
        return
    status = read_body(answer.body, _Status, "Bybit's answer")
    failure = f"Bybit answered with code {status.ret_code}: {status.ret_msg!r:.200}."
    if status.ret_code in (10006, 10018):
        raise Busy(f"{failure} This address made too many requests.")
    if status.ret_code == 10009:
        raise Blocked(
            f"{failure} It does not serve this server's region: host the league elsewhere, "
            "or leave Bybit out of LEAGUE_VENUES."
        )
    if status.ret_code:
        # These two are Bybit's own timeout and internal error.
        raise (TransientError if status.ret_code in (10000, 10016) else SourceError)(failure)


class BybitSource(SocketSource):
    venue = VENUE

    def __init__(self, ws_url: str, rest_url: str, clock: Clock, *, timing: Timing | None = None) -> None:
        self._clock = clock
        self._frames = BybitFrames(clock)
        # Each is a little under the venue's own limit.
        self._rest = RestClient("Bybit", rest_url, clock, RateLimit("Bybit", 500, 5), _check)
        connects, sends = RateLimit("Bybit", 450, 300), RateLimit("Bybit", 1000, 1)
        self._socket = SocketLoop(ws_url, self._frames, timing or Timing(), connects, sends)
        self._funding = FundingRates(self, "mark", clock)
        # For each symbol: when its funding history was last read, and back to when.
        self._asked_ms: dict[str, tuple[int, int]] = {}

    async def offerings(self) -> list[Offering]:
        contracts = await self._contracts()
        tickers, _ = await self._page("tickers", _Listing[_Ticker], LISTING)
        turnovers = {ticker.symbol: read_positive(ticker.turnover24h) for ticker in tickers.rows}
        now_ms = self._clock.now_ms()
        offerings = [
            contract.offering(turnovers.get(contract.symbol) or ZERO)
            for contract in contracts
            if contract.is_traded(now_ms)
        ]
        if not offerings or not turnovers:
            raise SourceError("Bybit sent an empty list of instruments or tickers, which cannot be right.")
        return offerings

    async def tickers(self) -> dict[str, Ticker]:
        page, _ = await self._page("tickers", _Listing[_Ticker], LISTING)
        return {row.symbol: row.ticker() for row in page.rows}

    def watch(self, symbols: Set[str]) -> None:
        self._frames.watch(symbols)

    def watch_depth(self) -> None:
        self._frames.wants_depth = True

    def book(self, symbol: str, sign: int, since_ms: int) -> BookSide | None:
        return self._frames.book(symbol, sign, since_ms)

    def outlook(self, symbol: str) -> FundingOutlook:
        return self._frames.outlook(symbol)

    async def bars(
        self, symbol: str, interval: str, start_ms: int, end_ms: int, *, priority: Priority = READER
    ) -> list[Bar]:
        return await self._bars("kline", symbol, interval_ms(interval), start_ms, end_ms, priority)

    async def settlements(self, symbol: str, after_ms: int, until_ms: int, known: Set[int]) -> list[Settlement]:
        failure = None
        if after_ms < until_ms and self._may_have_news(symbol, after_ms, until_ms, known):
            try:
                await self._fetch_rates(symbol, after_ms, until_ms)
            except SourceError as error:
                failure = error
        return await self._funding.settlements(symbol, after_ms, until_ms, known, failure)

    async def funding_rates(self, symbol: str, start_ms: int, end_ms: int, priority: Priority) -> dict[int, Decimal]:
        return {at_ms: rate async for at_ms, rate in self._rates(symbol, start_ms - 1, end_ms, priority)}

    def unsettled_ms(self, symbol: str, after_ms: int, until_ms: int, known: Set[int]) -> list[int]:
        times_ms = {*self._funding.times_ms(symbol), *self._frames.marks(symbol).announced_ms}
        return sorted(at_ms for at_ms in times_ms if after_ms < at_ms <= until_ms and at_ms not in known)

    async def clock_offset_ms(self) -> int:
        answers = [await self._rest.request("/v5/market/time", LISTING) for _ in range(_CLOCK_SAMPLES)]
        best = min(answers, key=lambda answer: answer.round_trip_ns)
        reply = read_body(best.body, _TimeReply, "Bybit's time")
        venue_ns = int(read_positive(reply.result.time_nano) or reply.time * 1_000_000)
        if venue_ns <= 0:
            raise SourceError("Bybit's time service gave no time.")
        return round((venue_ns - best.sent_ns - best.round_trip_ns // 2) / 1_000_000)

    def streamed_price(self, symbol: str, at_ms: int) -> Decimal | None:
        return self._frames.marks(symbol).price_at(at_ms)

    async def funding_bars(
        self, symbol: str, interval: str, start_ms: int, end_ms: int, priority: Priority
    ) -> list[Bar]:
        """The mark's candles, and the trades' if there are none of those."""
        window = symbol, interval_ms(interval), start_ms, end_ms, priority
        try:
            bars = await self._bars("mark-price-kline", *window)
        except SourceError:
            bars = []
        return bars or await self._bars("kline", *window)

    async def _page(
        self, path: str, shape: type[_Listing[T]], priority: Priority, cursor: str = "", **query: str | int
    ) -> tuple[_Page[T], Answer]:
        target = f"/v5/market/{path}?{urlencode({'category': 'linear', **query})}"
        if cursor:
            # It comes percent-encoded already, and goes back as it came.
            target += f"&cursor={quote(cursor, safe='%')}"
        answer = await self._rest.request(target, priority)
        return read_body(answer.body, shape, f"Bybit's {path}").result, answer

    async def _contracts(self) -> list[_Contract]:
        contracts: dict[str, _Contract] = {}
        cursor = ""
        followed: set[str] = set()
        while cursor not in followed and len(followed) < _MAX_PAGES:
            followed.add(cursor)
            page, _ = await self._page("instruments-info", _Listing[_Contract], LISTING, cursor, limit=_INSTRUMENT_PAGE)
            contracts.update((contract.symbol, contract) for contract in page.rows)
            if not page.rows or not page.next_page_cursor:
                return list(contracts.values())
            cursor = page.next_page_cursor
        raise SourceError("Bybit's list of instruments never ends: its cursor goes round in a loop.")

    async def _bars(
        self, path: str, symbol: str, span_ms: int, start_ms: int, end_ms: int, priority: Priority
    ) -> list[Bar]:
        if start_ms > end_ms:
            return []
        first_ms = max(0, floor_ms(start_ms, span_ms))
        if end_ms - first_ms >= _MAX_PAGES * _CANDLE_PAGE * span_ms:
            raise SourceError(f"At most {_MAX_PAGES * _CANDLE_PAGE} of Bybit's candles can be read at once.")
        market = market_key(VENUE, symbol)
        interval = "D" if span_ms == DAY_MS else span_ms // MINUTE_MS
        bars: dict[int, Bar] = {}
        while end_ms >= first_ms:
            newest_ms = floor_ms(end_ms, span_ms)
            from_ms = max(first_ms, newest_ms - (_CANDLE_PAGE - 1) * span_ms)
            page, answer = await self._page(
                path,
                _Listing[CandleArray],
                priority,
                symbol=symbol,
                interval=interval,
                start=from_ms,
                end=newest_ms + span_ms - 1,
                limit=_CANDLE_PAGE,
            )
            rows = [row for row in page.rows if from_ms <= row.start_ms <= end_ms]
            for row in rows:
                bars[row.start_ms] = row.bar(market, span_ms, answer.sent_ms)
            end_ms = min((row.start_ms for row in rows), default=from_ms) - 1
        return [bars[at_ms] for at_ms in sorted(bars)]

    def _may_have_news(self, symbol: str, after_ms: int, until_ms: int, known: Set[int]) -> bool:
        if symbol not in self._asked_ms:
            return True
        asked_ms, reached_ms = self._asked_ms[symbol]
        if after_ms < reached_ms or not 0 <= self._clock.now_ms() - asked_ms < POLL_MS:
            return True
        return any(
            after_ms < at_ms <= until_ms and at_ms not in known and not self._funding.holds(symbol, at_ms)
            for at_ms in self._frames.marks(symbol).announced_ms
        )

    async def _fetch_rates(self, symbol: str, after_ms: int, until_ms: int) -> None:
        asked_ms = self._clock.now_ms()
        async for at_ms, rate in self._rates(symbol, after_ms, until_ms, FUNDING):
            self._funding.add(symbol, at_ms, rate)
        self._asked_ms[symbol] = (asked_ms, after_ms)

    async def _rates(
        self, symbol: str, after_ms: int, end_ms: int, priority: Priority
    ) -> AsyncIterator[tuple[int, Decimal]]:
        for _ in range(_MAX_PAGES):
            page, _answer = await self._page(
                "funding/history",
                _Listing[_Funding],
                priority,
                symbol=symbol,
                startTime=after_ms + 1,
                endTime=end_ms,
                limit=_FUNDING_PAGE,
            )
            for row in page.rows:
                if row.symbol in (None, symbol) and (rate := read_optional(row.funding_rate)) is not None:
                    yield row.funding_rate_timestamp, rate
            oldest_ms = min((row.funding_rate_timestamp for row in page.rows), default=after_ms)
            if len(page.rows) < _FUNDING_PAGE or not after_ms + 1 < oldest_ms <= end_ms:
                break
            end_ms = oldest_ms - 1


def make_source(settings: Settings, symbols: Sequence[str], clock: Clock) -> Source:
    return BybitSource(address_of(settings, "bybit_ws"), address_of(settings, "bybit_rest"), clock)
