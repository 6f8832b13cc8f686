"""Kraken's spot quotes, from its version 2 socket, with Alpaca's bars of the same pairs."""

import asyncio
import logging
import re
from collections.abc import Iterable, Sequence, Set
from contextlib import suppress

import msgspec
from msgspec import Struct
from websockets.exceptions import WebSocketException

from app.clock import Clock
from app.engine.prices import Bar, market_key
from app.engine.times import from_rfc3339
from app.settings import Settings
from app.venues.alpaca import AlpacaBars
from app.venues.common.addresses import address_of
from app.venues.common.frame_watch import CONTROL, DATA, UNKNOWN, FrameKind
from app.venues.common.parsing import UNREADABLE, Number, read_number
from app.venues.common.priorities import READER, Priority
from app.venues.common.rate_limit import RateLimit
from app.venues.common.socket_loop import SocketLoop, SocketSource, Timing
from app.venues.common.spot import FREQUENT_PINGS, NamedMarkets, StandingBooks
from app.venues.source import Offering, Sink, Source, SourceError

log = logging.getLogger(__name__)

VENUE = "kraken"

_QUOTE_CURRENCY = re.compile(r"^([^/]+?)(USD[TC]?)$")
_LOOK_UP_S = 2.0
_ASK_AGAIN_MS = 10_000


class _Ticker(Struct, gc=False):
    symbol: str = ""
    bid: Number = None
    ask: Number = None
    timestamp: str | None = None

    def at_ms(self) -> int | None:
        try:
            return from_rfc3339(self.timestamp or "")
        except (ValueError, TypeError):
            return None


class _Pair(Struct):
    symbol: str = ""
    price_increment: Number = None
    qty_increment: Number = None
    qty_min: Number = None
    cost_min: Number = None


class _Instruments(Struct):
    pairs: tuple[_Pair, ...] = ()


class _Frame(Struct, gc=False):
    channel: str = ""
    data: list[_Ticker] | _Instruments | None = None
    method: str = ""
    error: str | None = None
    symbol: str = ""


_decode = msgspec.json.Decoder(_Frame, strict=False).decode


def _pair(symbol: str) -> str:
    """Kraken and Alpaca write BTCUSD as BTC/USD."""
    return _QUOTE_CURRENCY.sub(r"\1/\2", symbol)


class KrakenFrames:
    """Call `watch`, then `feed` each frame."""

    venue = VENUE
    ping = None
    forbidden = "Kraken refused this server's address (HTTP 403). Its region or network may be blocked."

    def __init__(self, clock: Clock) -> None:
        self.changed = asyncio.Event()
        self._clock = clock
        self._books = StandingBooks(VENUE, clock)
        self._subscribed_ms: dict[str, int] = {}
        self._symbols: dict[str, str] = {}
        self._refused: set[str] = set()

    def watch(self, symbols: Set[str]) -> None:
        self._symbols = {_pair(symbol): symbol for symbol in symbols}
        self._books.watch(symbols)
        self.changed.set()

    def feed(self, frame: bytes | str, sink: Sink) -> FrameKind:
        try:
            message = _decode(frame) if frame else _Frame()
        except UNREADABLE:
            self._books.forget()
            return UNKNOWN
        has_price = False
        if message.channel == "ticker" and isinstance(message.data, list):
            for row in message.data:
                symbol = self._symbols.get(row.symbol, "")
                has_price |= self._books.change(symbol, read_number(row.bid), read_number(row.ask), sink, row.at_ms())
        elif message.method == "subscribe" and message.error:
            symbol = self._symbols.get(message.symbol, "")
            if symbol not in self._refused:
                log.warning("Kraken refused a subscription: %.200r", message.error)
            self._refused.add(symbol)
        self._books.repeat(sink)
        is_control = not frame or message.method or message.channel in ("heartbeat", "status")
        return DATA if has_price else CONTROL if is_control else UNKNOWN

    def requests(self) -> list[str]:
        """Resubscribes to a book that has been quiet too long, which makes Kraken send a snapshot."""
        now_ms, watched = self._clock.now_ms(), self._books.watched
        dropped = sorted(
            symbol
            for symbol, at_ms in self._subscribed_ms.items()
            if symbol not in watched or (self._books.needs_refresh(symbol) and abs(now_ms - at_ms) > _ASK_AGAIN_MS)
        )
        for symbol in dropped:
            del self._subscribed_ms[symbol]
        added = sorted(watched - self._subscribed_ms.keys())
        self._subscribed_ms |= dict.fromkeys(added, now_ms)
        return [
            # Without the trigger, the ticker moves only on trades.
            _request(method, channel="ticker", symbol=list(map(_pair, symbols)), event_trigger="bbo")
            for method, symbols in (("unsubscribe", dropped), ("subscribe", added))
            if symbols
        ]

    def reset(self) -> None:
        self._subscribed_ms = {}
        self._books.forget()


class KrakenSource(SocketSource):
    venue = VENUE

    def __init__(
        self, ws_url: str, alpaca: AlpacaBars, symbols: Iterable[str], clock: Clock, *, timing: Timing = FREQUENT_PINGS
    ) -> None:
        self._alpaca = alpaca
        self._rest = alpaca.rest
        self._markets = NamedMarkets(VENUE, symbols)
        self._frames = KrakenFrames(clock)
        connects, sends = RateLimit("Kraken", 120, 600), RateLimit("Kraken", 20, 1)
        self._socket = SocketLoop(ws_url, self._frames, timing, connects, sends)

    async def offerings(self) -> list[Offering]:
        with suppress(SourceError, OSError, ValueError, WebSocketException, *UNREADABLE):
            async with asyncio.timeout(_LOOK_UP_S):
                await self._look_up()
        return self._markets.offerings()

    def watch(self, symbols: Set[str]) -> None:
        self._frames.watch(symbols)

    async def bars(
        self, symbol: str, interval: str, start_ms: int, end_ms: int, *, priority: Priority = READER
    ) -> list[Bar]:
        return await self._alpaca.crypto(market_key(VENUE, symbol), _pair(symbol), interval, start_ms, end_ms, priority)

    async def _look_up(self) -> None:
        """Reads tick and lot sizes on a separate socket, so that a refusal cannot interrupt the quotes."""
        socket = await self._socket.open()
        try:
            await socket.send(_request("subscribe", channel="instrument"))
            while not (message := _decode(await socket.recv())).error:
                if isinstance(message.data, _Instruments):
                    pairs = {pair.symbol: pair for pair in message.data.pairs}
                    for symbol in self._markets.symbols:
                        if pair := pairs.get(_pair(symbol)):
                            figures = pair.price_increment, pair.qty_increment, pair.qty_min, pair.cost_min
                            self._markets.learn(symbol, *figures)
                    return
        finally:
            socket.transport.abort()


def _request(method: str, **params: object) -> str:
    return msgspec.json.encode({"method": method, "params": params}).decode()


def make_source(settings: Settings, symbols: Sequence[str], clock: Clock) -> Source:
    return KrakenSource(address_of(settings, "kraken_ws"), AlpacaBars(settings, clock), symbols, clock)
