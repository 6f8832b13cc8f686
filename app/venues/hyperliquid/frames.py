"""Hyperliquid's socket protocol, with no socket: frames in, quotes, prints and depth out."""

import asyncio
import logging
from collections import OrderedDict
from collections.abc import Set

import msgspec
from msgspec import Struct

from app.clock import Clock
from app.engine.money import ZERO
from app.engine.prices import BookSide, Print, Quote, market_key
from app.engine.times import HOUR_MS, floor_ms
from app.venues.common.frame_watch import CONTROL, DATA, UNKNOWN, FrameKind
from app.venues.common.funding import PriceTrail
from app.venues.common.parsing import UNREADABLE, Number, read_number, read_optional, read_positive
from app.venues.hyperliquid.book import FAST_LEVELS, SideOfBook, WireLevel
from app.venues.source import FundingOutlook, Sink

log = logging.getLogger(__name__)

VENUE = "hyperliquid"
FORBIDDEN = (
    "Hyperliquid refused this server's address (HTTP 403). Its region or network may be blocked: "
    "host the league elsewhere, or leave Hyperliquid out of LEAGUE_VENUES."
)

_Channel = dict[str, object]

# The default book can lag by seconds, so quotes need the fast one. That has 5 levels, and the default one 20.
_CHANNELS: tuple[_Channel, ...] = (
    {"type": "l2Book", "fast": True},
    {"type": "bbo"},
    {"type": "trades"},
    {"type": "activeAssetCtx"},
)
_DEEP_BOOK: _Channel = {"type": "l2Book"}
_CONTROL_CHANNELS = ("pong", "subscriptionResponse", "error")
_GREETING = "Websocket connection established."
_MAX_SUBSCRIPTIONS = 1000
# Each new subscription replays the last 30 trades, which must not fill an order a second time.
_REMEMBERED_TRADES = 256


class _Context(Struct, gc=False):
    oraclePx: Number = None
    funding: Number = None


class _Subscription(Struct, gc=False):
    type: str = ""
    coin: str = ""


class _Row(Struct, gc=False):
    """The fields of every channel together, so that one pass reads any frame."""

    coin: str = ""
    time: int = 0
    bbo: list[WireLevel | None] | None = None
    levels: list[list[WireLevel | None] | None] | None = None
    ctx: _Context | None = None
    px: Number = None
    tid: Number = None
    subscription: _Subscription | None = None


class _Frame(Struct, gc=False):
    channel: str = ""
    data: _Row | list[_Row] | str | None = None


_decode = msgspec.json.Decoder(_Frame, strict=False).decode


class _Market:
    def __init__(self, coin: str) -> None:
        self.key = market_key(VENUE, coin)
        self.oracle = PriceTrail()
        self.bids, self.asks = SideOfBook(-1), SideOfBook(1)
        self.quoted_ms = 0
        self.rate: Number = None
        self.trades: OrderedDict[tuple[int, Number, Number], None] = OrderedDict()

    def forget(self) -> None:
        self.oracle.interrupt()
        self.bids.clear()
        self.asks.clear()
        self.rate = None

    def on_trade(self, row: _Row, sink: Sink) -> bool:
        """Whether it was a new trade."""
        identity = (row.time, row.tid, row.px)
        if identity in self.trades or row.time <= 0 or not (price := read_positive(row.px)):
            return False
        self.trades[identity] = None
        if len(self.trades) > _REMEMBERED_TRADES:
            self.trades.popitem(last=False)
        sink.on_print(Print(self.key, row.time, price))
        return True


class HyperliquidFrames:
    """Call `watch`, then `feed` each frame. Unreadable frames and unwatched coins are passed over."""

    venue = VENUE
    ping = '{"method":"ping"}'
    forbidden = FORBIDDEN

    def __init__(self, clock: Clock) -> None:
        self.changed = asyncio.Event()
        # Set when a connection ends in the middle of subscribing, which is how the venue refuses an unknown coin.
        self.names_in_doubt = asyncio.Event()
        self.wants_depth = False
        self._clock = clock
        # A market that is no longer watched keeps its oracle prices, for a rate that comes late.
        self._markets: dict[str, _Market] = {}
        self._watched: dict[str, _Market] = {}
        self._traded: Set[str] | None = None
        self._subscribed: set[str] = set()
        self._unanswered: set[str] = set()

    def watch(self, symbols: Set[str]) -> None:
        for coin in self._watched.keys() - symbols:
            self._watched[coin].forget()
        most = _MAX_SUBSCRIPTIONS // len(self._channels())
        if len(symbols) > most:
            log.error("Hyperliquid's subscriptions have no room for %d of the markets", len(symbols) - most)
        self._watched = {coin: self._markets.get(coin) or _Market(coin) for coin in sorted(symbols)[:most]}
        self._markets.update(self._watched)
        self.changed.set()

    def allow(self, coins: Set[str]) -> None:
        """Sets the names that may be subscribed to. The venue closes a socket that names any other."""
        self._traded = coins
        self.changed.set()

    def feed(self, frame: bytes | str, sink: Sink) -> FrameKind:
        try:
            message = _decode(frame)
        except UNREADABLE:
            return CONTROL if frame in (_GREETING, _GREETING.encode()) else UNKNOWN
        channel, data, has_price = message.channel, message.data, False
        if isinstance(data, _Row):
            if market := self._watched.get(data.coin):
                has_price = self._on_update(channel, data, market, sink)
            elif data.subscription:
                self._unanswered.discard(data.subscription.coin)
        elif isinstance(data, list):
            if channel == "trades":
                for row in data:
                    if market := self._watched.get(row.coin):
                        has_price |= market.on_trade(row, sink)
        elif channel == "error" and data and not data.startswith("Already"):
            log.warning("Hyperliquid refused a request: %.200r", data)
        return DATA if has_price else CONTROL if channel in _CONTROL_CHANNELS else UNKNOWN

    def requests(self) -> list[str]:
        wanted = {coin for coin in self._watched if self._traded is None or coin in self._traded}
        dropped, added = self._subscribed - wanted, wanted - self._subscribed
        self._subscribed = wanted
        self._unanswered = (self._unanswered | added) & wanted
        return [
            _request(method, channel, coin)
            for method, coins in (("unsubscribe", dropped), ("subscribe", added))
            for coin in sorted(coins)
            for channel in self._channels()
        ]

    def reset(self) -> None:
        if self._unanswered:
            self.names_in_doubt.set()
        self._subscribed, self._unanswered = set(), set()
        for market in self._watched.values():
            market.forget()

    def outlook(self, symbol: str) -> FundingOutlook:
        market = self._watched.get(symbol)
        next_ms = floor_ms(self._clock.now_ms(), HOUR_MS) + HOUR_MS
        return FundingOutlook(read_optional(market.rate) if market else None, next_ms)

    def oracle(self, symbol: str) -> PriceTrail:
        market = self._markets.get(symbol)
        return market.oracle if market else PriceTrail()

    def book(self, symbol: str, sign: int, since_ms: int) -> BookSide | None:
        market = self._watched.get(symbol)
        return None if market is None else (market.asks if sign > 0 else market.bids).read(since_ms)

    def _channels(self) -> tuple[_Channel, ...]:
        return (*_CHANNELS, _DEEP_BOOK) if self.wants_depth else _CHANNELS

    def _on_update(self, channel: str, row: _Row, market: _Market, sink: Sink) -> bool:
        """Whether it held a price."""
        if channel == "bbo" and row.bbo is not None:
            bid, ask, *_ = *row.bbo, None, None
            market.bids.take_best(row.time, bid)
            market.asks.take_best(row.time, ask)
        elif channel == "l2Book" and row.levels is not None:
            bids, asks, *_ = *row.levels, None, None
            bid, ask = bids[0] if bids else None, asks[0] if asks else None
            market.bids.take_levels(row.time, bids or ())
            market.asks.take_levels(row.time, asks or ())
            if row.time < market.quoted_ms and max(len(bids or ()), len(asks or ())) > FAST_LEVELS:
                # The deep book lags, so its stamp is no evidence of the time.
                return True
            market.oracle.hear(self._clock.now_ms())
        elif channel == "activeAssetCtx" and row.ctx:
            # This channel has no stamp of its own.
            market.oracle.record(self._clock.now_ms(), row.ctx.oraclePx)
            market.rate = row.ctx.funding
            return read_number(row.ctx.oraclePx).is_normal()
        else:
            return False
        if row.time <= 0:
            return False
        market.quoted_ms = row.time
        self._clock.note_stamp(VENUE, row.time)
        bid_price, ask_price = read_number(bid.px) if bid else ZERO, read_number(ask.px) if ask else ZERO
        sink.on_quote(Quote(market.key, row.time, bid_price, ask_price, channel))
        return bid_price.is_normal() or ask_price.is_normal()


def _request(method: str, channel: _Channel, coin: str) -> str:
    return msgspec.json.encode({"method": method, "subscription": channel | {"coin": coin}}).decode()
