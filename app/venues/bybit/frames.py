"""Bybit's socket protocol, with no socket: frames in, quotes, prints and depth out."""

import asyncio
import logging
from collections.abc import Callable, Set
from decimal import Decimal
from itertools import count

import msgspec
from msgspec import UNSET, Struct, UnsetType

from app.clock import Clock
from app.concurrency import loop_time
from app.engine.money import ZERO
from app.engine.prices import BookSide, Print, Quote, market_key
from app.engine.times import SECOND_MS
from app.venues.bybit.book import LEVELS, BrokenBook, DeepBook
from app.venues.common.books import with_new_best
from app.venues.common.frame_watch import CONTROL, DATA, UNKNOWN, FrameKind
from app.venues.common.funding import PriceTrail
from app.venues.common.parsing import UNREADABLE, Number, read_number, read_optional, read_positive
from app.venues.source import FundingOutlook, Sink

log = logging.getLogger(__name__)

VENUE = "bybit"
FORBIDDEN = (
    "Bybit refused this server's address (HTTP 403). It blocks the United States and mainland China for good: "
    "host the league elsewhere, or leave Bybit out of LEAGUE_VENUES. It also bans an address for ten minutes "
    "or more after too many requests."
)

# A quiet book repeats itself every 3 s, so after this long it has stopped.
_BOOK_SILENCE_MS = 5 * SECOND_MS
_MAX_TOPIC_CHARACTERS = 21_000
_REFUSAL_RETRY_S = 30.0
_LEAST_RENEWAL_GAP_S = 5.0


class _Row(Struct, gc=False):
    """The fields of a book, a ticker and a trade together, so that one pass reads any frame."""

    b: list[list[Number]] | None = None
    a: list[list[Number]] | None = None
    u: int = 0
    bid1Price: Number | UnsetType = UNSET
    ask1Price: Number | UnsetType = UNSET
    bid1Size: Number = None
    ask1Size: Number = None
    markPrice: Number | UnsetType = UNSET
    fundingRate: Number | UnsetType = UNSET
    nextFundingTime: Number | UnsetType = UNSET
    T: int | None = None
    p: Number = None
    BT: bool | None = None
    RPI: bool | None = None


class _Frame(Struct, gc=False):
    topic: str = ""
    type: str = ""
    ts: int = 0
    data: _Row | list[_Row] | None = None
    op: str | None = None
    success: bool | None = None
    ret_msg: str | None = None
    req_id: str | int | None = None


_decode = msgspec.json.Decoder(_Frame, strict=False).decode


class _Market:
    """Each handler says whether the row held a price."""

    def __init__(self, symbol: str) -> None:
        self.key = market_key(VENUE, symbol)
        self.marks = PriceTrail()
        self.deep = DeepBook()
        self.forget()

    def forget(self) -> None:
        self.marks.interrupt()
        self.deep.clear()
        self.top = _Row()
        self.book_ms = 0
        self.book_bid = self.book_ask = self.ticker_bid = self.ticker_ask = ZERO
        self.mark: Number = None
        self.rate: Number = None
        self.next_funding_ms: int | None = None

    def on_book(self, frame: _Frame, row: _Row, sink: Sink) -> bool:
        if frame.type == "delta":
            bid, ask = _after_delta(self.book_bid, row.b), _after_delta(self.book_ask, row.a)
        else:
            bid = read_number(row.b[0][0]) if row.b and row.b[0] else ZERO
            ask = read_number(row.a[0][0]) if row.a and row.a[0] else ZERO
        self.book_ms, self.book_bid, self.book_ask, self.top = frame.ts, bid, ask, row
        self.marks.hear(frame.ts)
        sink.on_quote(Quote(self.key, frame.ts, bid, ask, "orderbook"))
        return bid.is_normal() or ask.is_normal()

    def on_depth(self, frame: _Frame, row: _Row, sink: Sink) -> bool:
        return self.deep.take(frame.type == "snapshot", row.u, frame.ts, row.b, row.a)

    def on_ticker(self, frame: _Frame, row: _Row, sink: Sink) -> bool:
        at_ms = frame.ts
        if frame.type == "snapshot":
            self.ticker_bid = self.ticker_ask = ZERO
            self.mark = self.rate = self.next_funding_ms = None
        if row.markPrice is not UNSET:
            self.mark = row.markPrice
        self.marks.record(at_ms, self.mark)
        if row.fundingRate is not UNSET:
            self.rate = row.fundingRate
        if row.nextFundingTime is not UNSET:
            self.next_funding_ms = int(read_positive(row.nextFundingTime) or 0) or None
            if self.next_funding_ms:
                self.marks.announce(self.next_funding_ms, at_ms)
        shows_book = row.bid1Size is not None or row.ask1Size is not None
        if row.bid1Price is not UNSET:
            self.ticker_bid, shows_book = read_number(row.bid1Price), True
        if row.ask1Price is not UNSET:
            self.ticker_ask, shows_book = read_number(row.ask1Price), True
        # A ticker's stamp can be later than the book that it shows, so it only stands in for a missing book.
        if shows_book and at_ms - self.book_ms > _BOOK_SILENCE_MS:
            sink.on_quote(Quote(self.key, at_ms, self.ticker_bid, self.ticker_ask, "tickers"))
        if shows_book and (self.ticker_bid.is_normal() or self.ticker_ask.is_normal()):
            return True
        return row.markPrice is not UNSET and read_number(row.markPrice).is_normal()

    def on_trade(self, frame: _Frame, row: _Row, sink: Sink) -> bool:
        if row.T and not row.BT and not row.RPI and (price := read_positive(row.p)):
            sink.on_print(Print(self.key, row.T, price))
            return True
        return False


def _after_delta(best: Decimal, levels: list[list[Number]] | None) -> Decimal:
    for level in levels or ():
        if len(level) > 1 and read_number(level[1]):
            return read_number(level[0])
    return ZERO if levels else best


class BybitFrames:
    """Call `watch`, then `feed` each frame. Unreadable frames and unwatched symbols are passed over."""

    venue = VENUE
    ping = '{"op":"ping"}'
    forbidden = FORBIDDEN

    def __init__(self, clock: Clock) -> None:
        self.changed = asyncio.Event()
        self.wants_depth = False
        self._clock = clock
        # A market that is no longer watched keeps its marks, for a rate that comes late.
        self._markets: dict[str, _Market] = {}
        self._watched: list[str] = []
        self._routes: dict[str, Callable[[_Frame, _Row, Sink], bool]] = {}
        self._subscribed: set[str] = set()
        self._lapsed: set[str] = set()
        self._unanswered: dict[str, list[str]] = {}
        self._retry_at_s: dict[str, float] = {}
        self._next_renewal_s: dict[str, float] = {}
        self._request_ids = count(1)

    def watch(self, symbols: Set[str]) -> None:
        for symbol in set(self._watched) - symbols:
            self._markets[symbol].forget()
        self._watched, self._routes = [], {}
        room = _MAX_TOPIC_CHARACTERS
        for symbol in sorted(symbols):
            topics = self._topics(symbol)
            room -= sum(len(topic) + 3 for topic in topics)
            if room < 0:
                log.error("One Bybit socket has no room for %d of the markets", len(symbols) - len(self._watched))
                break
            market = self._markets[symbol] = self._markets.get(symbol) or _Market(symbol)
            self._watched.append(symbol)
            handlers = market.on_book, market.on_ticker, market.on_trade, market.on_depth
            self._routes.update(zip(topics, handlers, strict=False))
        # These are unsubscribed even if watched again at once: only a new subscription brings a new snapshot.
        self._lapsed |= self._subscribed - self._routes.keys()
        self.changed.set()

    def feed(self, frame: bytes | str, sink: Sink) -> FrameKind:
        try:
            message = _decode(frame)
        except UNREADABLE:
            return UNKNOWN
        handle = self._routes.get(message.topic)
        if handle is None:
            if message.op == "subscribe":
                self._on_reply(message)
            return CONTROL if message.op in ("subscribe", "unsubscribe", "ping", "pong") else UNKNOWN
        if message.ts <= 0:
            return UNKNOWN
        self._clock.note_stamp(VENUE, message.ts)
        has_price = False
        try:
            if isinstance(message.data, _Row):
                has_price = handle(message, message.data, sink)
            elif message.data:
                for row in message.data:
                    has_price |= handle(message, row, sink)
        except BrokenBook as error:
            self._renew(message.topic, error)
        return DATA if has_price else UNKNOWN

    def requests(self) -> list[str]:
        frames = [_request("unsubscribe", [topic], "") for topic in sorted(self._lapsed)]
        self._subscribed -= self._lapsed
        self._lapsed = set()
        now_s = loop_time()
        for symbol in self._watched:
            topics = [topic for topic in self._topics(symbol) if topic not in self._subscribed]
            if fresh := [topic for topic in topics if topic not in self._retry_at_s]:
                frames.append(self._subscribe(fresh))
            frames += [self._subscribe([topic]) for topic in topics if self._retry_at_s.get(topic, now_s + 1) <= now_s]
        return frames

    def reset(self) -> None:
        for state in (self._subscribed, self._lapsed, self._unanswered, self._retry_at_s):
            state.clear()
        for symbol in self._watched:
            self._markets[symbol].forget()

    def outlook(self, symbol: str) -> FundingOutlook:
        market = self._markets.get(symbol)
        return FundingOutlook(read_optional(market.rate), market.next_funding_ms) if market else FundingOutlook()

    def marks(self, symbol: str) -> PriceTrail:
        market = self._markets.get(symbol)
        return market.marks if market else PriceTrail()

    def book(self, symbol: str, sign: int, since_ms: int) -> BookSide | None:
        market = self._markets.get(symbol)
        if market is None or market.deep.at_ms < since_ms:
            return None
        rows = market.top.a if sign > 0 else market.top.b
        best = (rows[0][0], rows[0][1]) if rows and len(rows[0]) > 1 and market.book_ms >= market.deep.at_ms else None
        return BookSide(market.deep.at_ms, with_new_best(best, market.deep.levels(sign), sign))

    def _topics(self, symbol: str) -> list[str]:
        deep = [f"orderbook.{LEVELS}.{symbol}"] if self.wants_depth else []
        return [f"orderbook.1.{symbol}", f"tickers.{symbol}", f"publicTrade.{symbol}", *deep]

    def _renew(self, topic: str, cause: BrokenBook) -> None:
        """Subscribes again, for a new snapshot. A book that keeps breaking waits for the socket's next ping."""
        log.warning("Bybit's %s is dropped until its next snapshot: %s", topic, cause)
        self._lapsed.add(topic)
        self._retry_at_s[topic] = at_s = max(loop_time(), self._next_renewal_s.get(topic, 0.0))
        self._next_renewal_s[topic] = at_s + _LEAST_RENEWAL_GAP_S
        self.changed.set()

    def _subscribe(self, topics: list[str]) -> str:
        request_id = str(next(self._request_ids))
        self._unanswered[request_id] = topics
        self._subscribed.update(topics)
        return _request("subscribe", topics, request_id)

    def _on_reply(self, reply: _Frame) -> None:
        # Replies come in order, so one that names no request answers the oldest.
        topics = self._unanswered.pop(str(reply.req_id or next(iter(self._unanswered), "")), None)
        if topics is None or reply.success is not False:
            return
        if len(topics) > 1:
            # One bad or repeated topic can sink the whole request, so each is now asked for alone.
            retry_at_s = 0.0
            self.changed.set()
        elif "already subscribed" in (reply.ret_msg or ""):
            return
        else:
            log.warning("Bybit refused the subscription to %s: %.200r", topics[0], reply.ret_msg)
            retry_at_s = loop_time() + _REFUSAL_RETRY_S
        self._subscribed.difference_update(topics)
        self._retry_at_s.update(dict.fromkeys(topics, retry_at_s))


def _request(operation: str, topics: list[str], request_id: str) -> str:
    return msgspec.json.encode({"op": operation, "req_id": request_id, "args": topics}).decode()
