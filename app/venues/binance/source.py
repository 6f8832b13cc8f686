"""Binance's spot market, from its public API."""

import asyncio
from collections.abc import Iterable, Sequence, Set
from contextlib import suppress
from urllib.parse import quote, urlencode

import msgspec
from msgspec import Struct

from app.clock import Clock
from app.concurrency import together
from app.engine.prices import Bar, market_key
from app.engine.times import floor_ms
from app.settings import Settings
from app.venues.common.addresses import address_of
from app.venues.common.frame_watch import CONTROL, DATA, UNKNOWN, FrameKind
from app.venues.common.parsing import UNREADABLE, CandleArray, Number, interval_ms, read_body, read_number
from app.venues.common.priorities import LISTING, POLL, READER, Priority
from app.venues.common.rate_limit import RateLimit
from app.venues.common.rest import Answer, Blocked, RestClient
from app.venues.common.socket_loop import SocketLoop, SocketSource, Timing
from app.venues.common.spot import FREQUENT_PINGS, NamedMarkets, StandingBooks
from app.venues.source import Offering, Sink, Source, SourceError

VENUE = "binance"

_FORBIDDEN = (
    "Binance refused this server's address (HTTP 403 or 451). Its region or network may be blocked: "
    "use its hosts for market data alone, host the league elsewhere, or leave Binance out of LEAGUE_VENUES."
)
_BOOK_WEIGHT, _CANDLES_WEIGHT, _INFO_WEIGHT = 2, 2, 20
_CANDLE_PAGE = 1000
_MAX_PAGES = 50
_ASK_AGAIN_S = 5.0


class _Ticker(Struct, gc=False):
    s: str = ""
    b: Number = None
    a: Number = None


class _Frame(Struct, gc=False):
    data: _Ticker | None = None


class _Book(Struct, rename="camel"):
    bid_price: Number
    ask_price: Number
    symbol: str = ""


class _Filter(Struct, rename="camel"):
    filter_type: str = ""
    tick_size: Number = None
    step_size: Number = None
    min_qty: Number = None
    min_notional: Number = None


class _Pair(Struct):
    symbol: str
    filters: tuple[_Filter, ...] = ()


class _Info(Struct):
    symbols: list[_Pair]


class _UnknownSymbol(SourceError):
    pass


_decode = msgspec.json.Decoder(_Frame, strict=False).decode


def _check(answer: Answer) -> None:
    if answer.status in (403, 451):
        raise Blocked(_FORBIDDEN)
    if answer.status == 418:
        raise Blocked("Binance has banned this address for a while (HTTP 418).", answer.retry_after_s)
    if answer.status == 400 and b"-1121" in answer.body:
        raise _UnknownSymbol("Binance does not know that symbol. Its symbols are written like BTCUSDT.")


class BinanceFrames:
    """Call `books.watch`, then `feed` each frame. The streams are named in the socket's address."""

    venue = VENUE
    ping = None
    forbidden = _FORBIDDEN

    def __init__(self, clock: Clock) -> None:
        self.changed = asyncio.Event()
        self.books = StandingBooks(VENUE, clock)
        # A token that is new for each connection, and None between connections.
        self.connection: object | None = None

    def feed(self, frame: bytes | str, sink: Sink) -> FrameKind:
        try:
            ticker = _decode(frame).data if frame else None
        except UNREADABLE:
            self.books.forget()
            return UNKNOWN
        has_price = ticker and self.books.change(ticker.s, read_number(ticker.b), read_number(ticker.a), sink)
        self.books.repeat(sink)
        return DATA if has_price else UNKNOWN if frame else CONTROL

    def requests(self) -> list[str]:
        self.connection = self.connection or object()
        return []

    def reset(self) -> None:
        self.connection = None
        self.books.forget()


class BinanceSource(SocketSource):
    venue = VENUE

    def __init__(
        self, ws_url: str, rest_url: str, symbols: Iterable[str], clock: Clock, *, timing: Timing = FREQUENT_PINGS
    ) -> None:
        self._markets = NamedMarkets(VENUE, symbols)
        self._frames = BinanceFrames(clock)
        self._tick_s = timing.tick_s
        self._rest = RestClient("Binance", rest_url, clock, RateLimit("Binance", 5500, 60, credit=100), _check)
        streams = "/".join(f"{quote(symbol.lower(), safe='')}@bookTicker" for symbol in self._markets.symbols)
        address = ws_url and f"{ws_url.removesuffix('/stream')}/stream?streams={streams}"
        connects, sends = RateLimit("Binance", 250, 300), RateLimit("Binance", 3, 1)
        self._socket = SocketLoop(address, self._frames, timing, connects, sends)

    async def offerings(self) -> list[Offering]:
        with suppress(SourceError):
            try:
                await self._look_up(self._markets.symbols)
            except _UnknownSymbol:
                # One unknown name fails the whole request.
                for symbol in self._markets.symbols:
                    with suppress(_UnknownSymbol):
                        await self._look_up([symbol])
        return self._markets.offerings()

    def watch(self, symbols: Set[str]) -> None:
        self._frames.books.watch(symbols & set(self._markets.symbols))

    async def stream(self, sink: Sink) -> None:
        await together(self._socket.run(sink), self._refresh_quiet_books(sink))

    async def bars(
        self, symbol: str, interval: str, start_ms: int, end_ms: int, *, priority: Priority = READER
    ) -> list[Bar]:
        span_ms = interval_ms(interval)
        if start_ms > end_ms:
            return []
        first_ms, market = max(0, floor_ms(start_ms, span_ms)), market_key(VENUE, symbol)
        bars: dict[int, Bar] = {}
        for _ in range(_MAX_PAGES):
            window = {"startTime": first_ms, "endTime": end_ms, "limit": _CANDLE_PAGE}
            target = f"/api/v3/klines?{urlencode({'symbol': symbol, 'interval': interval, **window})}"
            answer = await self._rest.request(target, priority, weight=_CANDLES_WEIGHT)
            rows = read_body(answer.body, list[CandleArray], f"Binance's candles of {symbol}")
            for row in rows:
                if first_ms <= row.start_ms <= end_ms:
                    bars[row.start_ms] = row.bar(market, span_ms, answer.sent_ms)
            next_ms = max(bars, default=end_ms) + span_ms
            if len(rows) < _CANDLE_PAGE or not first_ms < next_ms <= end_ms:
                return [bars[at_ms] for at_ms in sorted(bars)]
            first_ms = next_ms
        raise SourceError(f"At most {_MAX_PAGES * _CANDLE_PAGE} of Binance's candles can be read at once.")

    async def _look_up(self, symbols: list[str]) -> None:
        query = urlencode({"symbols": msgspec.json.encode(symbols)})
        answer = await self._rest.request(f"/api/v3/exchangeInfo?{query}", LISTING, weight=_INFO_WEIGHT)
        for pair in read_body(answer.body, _Info, "Binance's list of pairs").symbols:
            filters = {each.filter_type: each for each in pair.filters}
            price, lot = filters.get("PRICE_FILTER", _Filter()), filters.get("LOT_SIZE", _Filter())
            value = filters.get("NOTIONAL") or filters.get("MIN_NOTIONAL", _Filter())
            self._markets.learn(pair.symbol, price.tick_size, lot.step_size, lot.min_qty, value.min_notional)

    async def _refresh_quiet_books(self, sink: Sink) -> None:
        """The socket sends no snapshot, so a book that it has not shown lately is read over REST."""
        frames, books, now_s = self._frames, self._frames.books, asyncio.get_running_loop().time
        # For each symbol, on which connection it was last asked for, and when.
        asked: dict[str, tuple[object, float]] = {}
        while True:
            await asyncio.sleep(self._tick_s)
            for symbol in sorted(books.watched):
                connection, (asked_on, asked_s) = frames.connection, asked.get(symbol, (None, 0))
                is_due = asked_on is not connection or now_s() - asked_s >= _ASK_AGAIN_S
                if connection and is_due and books.needs_refresh(symbol):
                    asked[symbol] = connection, now_s()
                    with suppress(SourceError):
                        book = await self._book(symbol)
                        # What the socket has sent meanwhile is newer.
                        if frames.connection is connection and books.needs_refresh(symbol):
                            books.change(symbol, read_number(book.bid_price), read_number(book.ask_price), sink)

    async def _book(self, symbol: str) -> _Book:
        target = f"/api/v3/ticker/bookTicker?{urlencode({'symbol': symbol})}"
        answer = await self._rest.request(target, POLL, weight=_BOOK_WEIGHT)
        what = f"Binance's book of {symbol}"
        if not answer.body.lstrip().startswith(b"["):
            return read_body(answer.body, _Book, what)
        # The form with every pair, in which a dead one is quoted at zero.
        books = read_body(answer.body, list[_Book], what)
        return next((book for book in books if book.symbol == symbol), _Book(None, None))


def make_source(settings: Settings, symbols: Sequence[str], clock: Clock) -> Source:
    return BinanceSource(address_of(settings, "binance_ws"), address_of(settings, "binance_rest"), symbols, clock)
