"""A loopback exchange that speaks Bybit's and Hyperliquid's wire protocols, with simulated prices.

    with Exchange() as exchange:
        start_server(env=exchange.env)
        exchange.wait_subscribed("bybit", "BTCUSDT")
        exchange.quote("bybit", "BTCUSDT", "98000", "98000.1")

It runs on a thread of its own, or with `world` on that world's loop and time.
Each method may be called from any thread and returns once its frames are written.
A venue is "bybit" or "hyperliquid"; prices are strings, numbers or Decimals.

Markets, busiest first, with their first bids (the ask is one tick higher): BTC 100000, ETH 3000, SOL 100, XRP 2,
DOGE 0.2, BNB 600, ADA 0.5, AVAX 25, LINK 15, HYPE 30, PEPE 0.01 and THIN 1, whose turnover is too small to be listed.
Bybit calls them BTCUSDT ... 1000PEPEUSDT, Hyperliquid BTC ... kPEPE. `Exchange(markets=40)` has 40 liquid markets a
venue, the further ones being SIM12 to SIM40 at 100; `symbols` names them.

Both venues' rate limits are enforced unless `metered` is false. Hyperliquid answers 429; Bybit answers 403 and bans
for ten minutes, or until `restore`. A socket that sends too many messages is cut. See `excesses` and `peak_weight`.

Every `heartbeat_s` each book is sent again with a new stamp. Set it at any time; None stops it. Candles follow the
mid and the trades whether or not anyone is connected, and are flat at the first mid before the exchange began.
"""

import asyncio
import functools
import itertools
import json
import logging
import threading
import time
from contextlib import closing, suppress
from decimal import Decimal
from http.client import parse_headers
from io import BytesIO

from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed

from tests.support.exchange_markets import HOUR_MS, MINUTE_MS, Market, text
from tests.support.exchange_venues import Bybit, Hyperliquid
from tests.support.waiting import wait_for

_SOCKET_PATHS = {"/v5/public/linear": "bybit", "/ws": "hyperliquid"}
_QUIET = logging.Logger("loopback exchange", logging.CRITICAL)


def on_loop(method):
    @functools.wraps(method)
    def call(self, *args, **kwargs):
        if self.world is not None:
            return self.world.run(lambda: method(self, *args, **kwargs))

        async def run():
            return method(self, *args, **kwargs)

        return asyncio.run_coroutine_threadsafe(run(), self._loop).result(30)

    return call


class Exchange:
    _socket_paths = _SOCKET_PATHS

    def __init__(self, heartbeat_s=..., instruments_per_page=..., *, markets=None, metered=True, world=None):
        self.world = world
        # An order waits for the next book, which in virtual time costs nothing.
        self.heartbeat_s = (0.5 if world else 0.05) if heartbeat_s is ... else heartbeat_s
        self._shift_ms = 0
        self._venues = {
            name: kind(name, self.now_ms, markets, metered)
            for name, kind in {"bybit": Bybit, "hyperliquid": Hyperliquid}.items()
        }
        self._venues["bybit"].page_size = (
            (1000 if world else 5) if instruments_per_page is ... else instruments_per_page
        )

    def __enter__(self):
        self._ready = threading.Event()
        if self.world:
            self._running = self.world.run(lambda: asyncio.create_task(self._run()))
        else:
            self._running = threading.Thread(target=lambda: asyncio.run(self._run()), daemon=True)
            self._running.start()
        assert self._ready.wait(30), "the exchange did not start"
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stopping.set)
        if self.world:
            self.world.run(asyncio.wait, [self._running])
        else:
            self._running.join(30)

    @property
    def env(self):
        """The settings that point a league at this exchange. Its price history is off: it takes long to fill."""
        env = {"LEAGUE_HISTORY_DAYS": "0"}
        for venue in self._venues:
            env[f"LEAGUE_{venue.upper()}_WS"], env[f"LEAGUE_{venue.upper()}_REST"] = self.urls(venue)
        return env

    def urls(self, venue):
        """The socket's address and the REST base."""
        path = next(path for path, name in self._socket_paths.items() if name == venue)
        return f"ws://127.0.0.1:{self._socket_port}{path}", f"http://127.0.0.1:{self._rest_port}"

    def now_ms(self):
        return self.true_ms() + self._shift_ms

    def true_ms(self):
        return self.world.now_ms() if self.world else time.time_ns() // 1_000_000

    def shift_clock(self, offset_ms):
        """Puts the stamps of both venues and Bybit's time service this far ahead of the machine."""
        self._shift_ms = offset_ms

    # Prices

    @on_loop
    def quote(self, venue, symbol, bid, ask, *, at_ms=None):
        """Moves the book and returns the stamp. None is an empty side; a string goes out as it is."""
        venue, market = self._find(venue, symbol)
        at_ms = at_ms or self.now_ms()
        market.set_quote(at_ms, bid, ask)
        venue.send_quote(market, at_ms)
        return at_ms

    @on_loop
    def book(self, venue, symbol, bids, asks):
        """Like `quote`, with each side's (price, size), best first. After a `quote` the best sizes are endless."""
        venue, market = self._find(venue, symbol)
        depth = tuple([[text(price), text(size)] for price, size in side] for side in (bids, asks))
        market.set_quote(self.now_ms(), bids[0][0], asks[0][0], depth)
        venue.send_quote(market, self.now_ms())

    @on_loop
    def trade(self, venue, symbol, price, size="1", *, at_ms=None, block=False, rpi=False):
        """Prints a trade and returns the stamp. Only Bybit has `block` and `rpi`."""
        venue, market = self._find(venue, symbol)
        at_ms = at_ms or self.now_ms()
        if not block and not rpi:
            market.candles.touch(at_ms, Decimal(text(price)), Decimal(text(size)))
        venue.send_trade(market, at_ms, text(price), text(size), block, rpi)
        return at_ms

    @on_loop
    def mark(self, venue, symbol, price):
        """Fixes Bybit's mark or Hyperliquid's oracle price. Until then, or after None, it is the mid."""
        venue, market = self._find(venue, symbol)
        market.fixed_mark = text(price)
        market.mark_candles.touch(self.now_ms(), Decimal(market.mark))
        venue.send_context(market, self.now_ms())

    @on_loop
    def set_candle(self, venue, symbol, at_ms, open, high, low, close, volume="1"):
        """Replaces the one-minute candle that holds `at_ms`. Longer candles are made of these."""
        row = tuple(Decimal(text(value)) for value in (open, high, low, close, volume))
        self._find(venue, symbol)[1].candles.minutes[at_ms - at_ms % MINUTE_MS] = row

    # Funding

    @on_loop
    def announce_funding(self, venue, symbol, at_ms=None, rate="0.0001"):
        """Streams an estimate. Bybit announces any instant; Hyperliquid announces no time."""
        venue, market = self._find(venue, symbol)
        market.next_funding_ms, market.rate = at_ms, text(rate)
        venue.send_context(market, self.now_ms())
        if at_ms:
            self._loop.call_later((at_ms - self.now_ms()) / 1000, self._end_announcement, market, at_ms)

    @on_loop
    def settle_funding(self, venue, symbol, at_ms, rate):
        """Publishes a settled rate. Hyperliquid stamps a whole hour's row a little late."""
        late_ms = 37 if venue == "hyperliquid" and at_ms % HOUR_MS == 0 else 0
        self._find(venue, symbol)[1].settled[at_ms + late_ms] = text(rate)

    # Listings

    @on_loop
    def symbols(self, venue):
        """The markets that are traded, busiest first, without THIN."""
        markets = sorted(self._venues[venue].live_markets(), key=lambda market: -Decimal(market.turnover))
        return [market.symbol for market in markets if not market.symbol.startswith("THIN")]

    @on_loop
    def add_market(self, venue, symbol, bid, ask, *, tick="0.01", step="0.01", turnover="100000000", symbol_type=""):
        market = Market(symbol, *map(text, (bid, ask, tick, step, turnover)), symbol_type)
        self._venues[venue].markets[symbol] = market

    @on_loop
    def set_turnover(self, venue, symbol, dollars):
        self._find(venue, symbol)[1].turnover = text(dollars)

    @on_loop
    def delist(self, venue, symbol, *, forget=False):
        """Ends the market. With `forget` even its name becomes unknown."""
        venue, market = self._find(venue, symbol)
        market.delisted = True
        if forget:
            del venue.markets[symbol]

    # Faults

    @on_loop
    def silence(self, venue, symbol, silent=True):
        """Sends nothing for this symbol on a healthy socket. Its prices and candles still move."""
        self._find(venue, symbol)[1].silent = silent

    @on_loop
    def drop(self, venue, *, clean=False):
        """Cuts the venue's open sockets, or closes them with code 1000."""
        for socket in list(self._venues[venue].clients):
            self._venues[venue].clients[socket] = set()
            if clean:
                self._tasks.create_task(socket.close(1000, "Expired"))
            else:
                socket.transport.abort()

    @on_loop
    def freeze(self, venue):
        """The open sockets stay open but send nothing more, not even pongs. New ones work."""
        self._venues[venue].frozen.update(self._venues[venue].clients)

    def refuse(self, venue, status=503):
        """Cuts the venue's sockets and answers new ones with this HTTP status, until `restore`."""
        self._venues[venue].refusal = status
        self.drop(venue)

    def fail_rest(self, venue, status=403, body="<html>Request blocked.</html>", *, only="", times=float("inf")):
        """Answers so, until `restore` or for `times` requests, those whose address or body contains `only`."""
        failed = itertools.count()
        self.answer_with(venue, lambda request: (status, body) if only in request and next(failed) < times else None)

    def answer_with(self, venue, answer):
        """Until `restore`, `answer(request)` gives the status and body, or None for the usual ones."""
        self._venues[venue].override = answer

    def restore(self, venue):
        self._venues[venue].refusal = self._venues[venue].override = None
        self._venues[venue].banned_until_ms = 0

    @on_loop
    def send_raw(self, venue, *frames):
        """Sends text, bytes or JSON values to the venue's sockets. `silence` a symbol to replay a recording of it."""
        for frame in frames:
            self._venues[venue].send(self._venues[venue].clients, frame)

    # What clients did

    @on_loop
    def requests(self, venue, containing=""):
        """The REST requests so far, each as its address followed by its body."""
        return [request for request in self._venues[venue].requests if containing in request]

    @on_loop
    def excesses(self, venue):
        """An `Excess` for each request, connection or message that went over one of the venue's limits."""
        return [excess for meter in self._venues[venue].meters.values() for excess in meter.excesses]

    @on_loop
    def peak_weight(self, venue):
        """The most REST weight that any one window has been asked to hold."""
        return self._venues[venue].meters["requests"].peak

    @on_loop
    def received(self, venue):
        """The frames that clients have sent, parsed."""
        return list(self._venues[venue].received)

    @on_loop
    def subscribed(self, venue):
        """The symbols for which some socket has every channel."""
        venue = self._venues[venue]
        return {
            symbol
            for topics in venue.clients.values()
            for _, symbol in topics
            if all((channel, symbol) in topics for channel in venue.channels)
        }

    def wait_subscribed(self, venue, *symbols, timeout_s=30):
        wait_for(
            lambda: set(symbols) <= self.subscribed(venue), f"{symbols} to be subscribed on {venue}", timeout_s, 0.02
        )

    def _find(self, venue, symbol):
        return self._venues[venue], self._venues[venue].markets[symbol]

    def _end_announcement(self, market, at_ms):
        if market.next_funding_ms == at_ms:
            market.next_funding_ms = None

    async def _run(self):
        self._loop, self._stopping = asyncio.get_running_loop(), asyncio.Event()
        options = {"process_request": self._admit, "compression": None, "ping_interval": None, "close_timeout": 0.2}
        async with (
            await asyncio.start_server(self._answer, "127.0.0.1", 0, backlog=128) as rest,
            serve(self._talk, "127.0.0.1", 0, logger=_QUIET, **options) as server,
            asyncio.TaskGroup() as tasks,
        ):
            self._rest_port = rest.sockets[0].getsockname()[1]
            self._tasks, self._socket_port = tasks, server.sockets[0].getsockname()[1]
            heartbeat = tasks.create_task(self._beat())
            self._ready.set()
            await self._stopping.wait()
            heartbeat.cancel()

    async def _beat(self):
        context_second = 0
        while True:
            await asyncio.sleep(self.heartbeat_s or 0.05)
            if self.heartbeat_s is None:
                continue
            second = int(self._loop.time())
            for venue in self._venues.values():
                for market in venue.live_markets() if venue.clients else ():
                    venue.send_book(market, self.now_ms())
                    if second != context_second:
                        venue.send_context(market, self.now_ms())
            context_second = second

    def _admit(self, socket, request):
        venue = self._venues.get(self._socket_paths.get(request.path.partition("?")[0]))
        status = 404 if venue is None else venue.refusal if venue.admit("connects", request.path) else 429
        return socket.respond(status, "Refused.\n") if status else None

    async def _talk(self, socket):
        venue = self._venues[self._socket_paths[socket.request.path.partition("?")[0]]]
        if venue.refusal:
            return
        venue.clients[socket] = set()
        try:
            venue.on_open(socket)
            async for frame in socket:
                venue.received.append(json.loads(frame))
                if not venue.admit("messages", frame):
                    socket.transport.abort()
                if not socket.transport.is_closing():
                    venue.on_frame(socket, venue.received[-1])
        except ConnectionClosed:
            pass
        finally:
            del venue.clients[socket]

    def _rest_venue(self, path):
        return "hyperliquid" if path == "/info" else "bybit"

    async def _answer(self, reader, writer):
        """One HTTP request a connection."""
        with closing(writer), suppress(ConnectionError, asyncio.IncompleteReadError, asyncio.CancelledError):
            first_line, _, head = (await reader.readuntil(b"\r\n\r\n")).partition(b"\r\n")
            target, headers = first_line.decode().split()[1], parse_headers(BytesIO(head))
            sent = (await reader.readexactly(int(headers.get("Content-Length", 0)))).decode()
            venue = self._venues[self._rest_venue(target.partition("?")[0])]
            venue.headers = headers
            status, body = venue.respond(target, sent if headers.get("Content-Type") == "application/json" else "")
            content = (body if isinstance(body, str) else json.dumps(body)).encode()
            writer.write(b"HTTP/1.0 %d -\r\nContent-Length: %d\r\n\r\n%b" % (status, len(content), content))
            await writer.drain()
