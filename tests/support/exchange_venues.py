"""The two wire protocols of the loopback exchange. Everything here runs on the exchange's own thread."""

import json
from decimal import Decimal
from itertools import count
from math import ceil
from urllib.parse import parse_qsl, quote

from websockets.asyncio.server import broadcast

from tests.support.exchange_limits import Meter
from tests.support.exchange_markets import HOUR_MS, MINUTE_MS, default_markets, is_price, text


class Venue:
    limits = ()  # each is a name, the most weight, and the seconds over which it is counted

    def __init__(self, name, now_ms, markets=None, metered=True):
        self.now_ms = now_ms
        self.markets = default_markets(name, markets)
        self.meters = {limit[0]: Meter(*limit, now_ms) for limit in self.limits if metered}
        self.banned_until_ms = 0
        self.clients = {}  # socket: the (channel, symbol) pairs that it has subscribed to
        self.frozen = set()
        self.refusal = None
        self.override = None
        self.requests = []
        self.received = []
        self.ids = count(1)
        self.deep_books = {}  # symbol: the number, the time and the levels of its last deep book

    def respond(self, target, body):
        """The status and body for a REST request. One that is made to fail still counts against the limit."""
        path, _, query = target.partition("?")
        request = f"{target} {body}".strip()
        self.requests.append(request)
        if self.now_ms() < self.banned_until_ms:
            return self.too_many()
        status, answer = (self.override and self.override(request)) or self.answer(path, query, body)
        return (status, answer) if self.admit("requests", request, self.weigh(body, answer)) else self.too_many()

    def admit(self, limit, what, weight=1):
        return limit not in self.meters or self.meters[limit].admit(weight, what)

    def weigh(self, body, answer):
        return 1

    def send(self, sockets, message):
        frame = message if isinstance(message, str | bytes) else json.dumps(message, separators=(",", ":"))
        broadcast([socket for socket in sockets if socket not in self.frozen], frame)

    def publish(self, channel, market, build, only=None):
        sockets = [socket for socket, topics in self.clients.items() if (channel, market.symbol) in topics]
        if sockets and not market.silent and not market.delisted:
            self.send([only] if only else sockets, build())

    def is_deep_book_due(self, market, at_ms, levels):
        """An unchanged one is sent only every few seconds."""
        _, last_ms, last = self.deep_books.get(market.symbol, (0, 0, None))
        return levels != last or abs(at_ms - last_ms) >= 4000

    def live_markets(self):
        return [market for _, market in sorted(self.markets.items()) if not market.delisted]

    def candle_starts(self, span_ms, start_ms, end_ms):
        return range(start_ms - start_ms % span_ms, min(end_ms, self.now_ms()) + 1, span_ms)


class Bybit(Venue):
    book_channel = "orderbook.1"
    channels = ("orderbook.1", "tickers", "publicTrade")
    deep_channel = "orderbook.200"
    page_size = 1000
    limits = (("requests", 600, 5), ("connects", 500, 300))

    def too_many(self):
        if self.now_ms() >= self.banned_until_ms:
            self.banned_until_ms = self.now_ms() + 10 * MINUTE_MS
        return 403, "access too frequent"

    def on_open(self, socket):
        pass

    def on_frame(self, socket, request):
        def reply(success, message=""):
            echo = {"req_id": request.get("req_id", ""), "op": request.get("op")}
            self.send([socket], {"success": success, "ret_msg": message, "conn_id": "loopback", **echo})

        if request.get("op") == "ping":
            return reply(True, "pong")
        topics = [tuple(topic.rsplit(".", 1)) for topic in request.get("args", [])]
        if request.get("op") == "unsubscribe":
            self.clients[socket] -= set(topics)
            return reply(True)
        for channel, symbol in topics:
            is_known = channel in (*self.channels, self.deep_channel)
            if not is_known or symbol not in self.markets or self.markets[symbol].delisted:
                return reply(False, f"error:handler not found,topic:{channel}.{symbol}")
            if (channel, symbol) in self.clients[socket]:
                return reply(False, f"error:already subscribed,topic:{channel}.{symbol}")
        self.clients[socket].update(topics)
        for channel, symbol in topics:
            market = self.markets[symbol]
            if channel == "orderbook.1":
                self.send_book(market, self.now_ms(), socket)
            elif channel == self.deep_channel:
                self._send_deep_book(market, self.now_ms(), is_snapshot=True)
            elif channel == "tickers":
                self._push("tickers", market, self.now_ms(), self._ticker(market), "snapshot", socket)
        return reply(True)

    def send_book(self, market, at_ms, only=None):
        self._send_deep_book(market, at_ms)
        bids, asks = market.levels(1)
        book = {"s": market.symbol, "b": bids, "a": asks, "u": next(self.ids)}
        self._push("orderbook.1", market, at_ms, book, "snapshot", only)

    def send_quote(self, market, at_ms):
        self.send_book(market, at_ms)
        self._send_ticker_delta(market, at_ms, "bid1Price", "ask1Price", "markPrice")

    def send_context(self, market, at_ms):
        self._send_ticker_delta(market, at_ms, "markPrice", "fundingRate", "nextFundingTime")

    def send_trade(self, market, at_ms, price, size, block, rpi):
        trade = {"T": at_ms, "s": market.symbol, "S": "Buy", "v": size, "p": price, "i": str(next(self.ids))}
        self._push("publicTrade", market, self.now_ms(), [{**trade, "BT": block, "RPI": rpi}], "snapshot")

    def answer(self, path, query, body):
        query = dict(parse_qsl(query))
        route = {
            "/v5/market/time": self._time,
            "/v5/market/instruments-info": self._instruments,
            "/v5/market/tickers": lambda _: {"list": [self._ticker(market) for market in self.live_markets()]},
            "/v5/market/kline": lambda query: self._candles(query, marks=False),
            "/v5/market/mark-price-kline": lambda query: self._candles(query, marks=True),
            "/v5/market/funding/history": self._funding,
        }.get(path)
        if route is None:
            return 404, "Not Found"
        try:
            if path != "/v5/market/time" and query["category"] != "linear":
                raise ValueError("category")
            code, message, result = 0, "OK", route(query)
        except (KeyError, ValueError) as error:
            code, message, result = 10001, f"params error: {error} invalid", {}
        return 200, {"retCode": code, "retMsg": message, "result": result, "retExtInfo": {}, "time": self.now_ms()}

    def _push(self, channel, market, at_ms, data, kind, only=None):
        frame = {"topic": f"{channel}.{market.symbol}", "type": kind, "ts": at_ms, "data": data}
        self.publish(channel, market, lambda: frame, only)

    def _send_deep_book(self, market, at_ms, is_snapshot=False):
        """A delta holds the levels that changed, with a size of 0 for those that have gone."""
        sides = [dict(side) for side in market.levels(200)]
        if market.silent or not (is_snapshot or self.is_deep_book_due(market, at_ms, sides)):
            return
        if not all(is_price(price) for side in sides for price in side):
            return
        update, _, before = self.deep_books.get(market.symbol, (1, 0, [{}, {}]))
        self.deep_books[market.symbol] = update + 1, at_ms, sides
        if not is_snapshot:
            sides = [
                {price: new.get(price, "0") for price in old | new if old.get(price) != new.get(price)}
                for old, new in zip(before, sides, strict=True)
            ]
        book = {"s": market.symbol, "b": list(sides[0].items()), "a": list(sides[1].items()), "u": update + 1}
        self._push(self.deep_channel, market, at_ms, book, "snapshot" if is_snapshot else "delta")

    def _send_ticker_delta(self, market, at_ms, *names):
        ticker = self._ticker(market)
        self._push("tickers", market, at_ms, {name: ticker[name] for name in ("symbol", *names)}, "delta")

    def _ticker(self, market):
        now_ms = self.now_ms()
        next_ms = market.next_funding_ms or (now_ms // (8 * HOUR_MS) + 1) * 8 * HOUR_MS
        return {
            "symbol": market.symbol,
            "bid1Price": market.bid or "",
            "ask1Price": market.ask or "",
            "lastPrice": text(market.mid),
            "markPrice": market.mark,
            "turnover24h": market.turnover,
            "fundingRate": market.rate,
            "nextFundingTime": str(next_ms),
            "fundingIntervalHour": "8",
        }

    def _time(self, _):
        now_ms = self.now_ms()
        return {"timeSecond": str(now_ms // 1000), "timeNano": str(now_ms * 1_000_000)}

    def _instruments(self, query):
        # A cursor that was encoded a second time does not match.
        after = dict(parse_qsl(query["cursor"]))["last"] if "cursor" in query else ""
        rest = [market for market in self.live_markets() if market.symbol > after]
        page = rest[: min(int(query.get("limit", 500)), self.page_size)]
        cursor = quote(f"first={page[0].symbol}&last={page[-1].symbol}") if len(rest) > len(page) else ""
        rows = [
            {
                "symbol": market.symbol,
                "contractType": "LinearPerpetual",
                "status": "Trading",
                "symbolType": market.symbol_type,
                "quoteCoin": "USDT",
                "deliveryTime": "0",
                "fundingInterval": 480,
                "priceFilter": {"tickSize": market.tick},
                "lotSizeFilter": {"qtyStep": market.step, "minOrderQty": market.step, "minNotionalValue": "5"},
            }
            for market in page
        ]
        return {"category": "linear", "list": rows, "nextPageCursor": cursor}

    def _candles(self, query, marks):
        market = self.markets[query["symbol"]]
        minutes = {"D": 1440} | {str(n): n for n in (1, 3, 5, 15, 30, 60, 120, 240, 360, 720)}
        span_ms = minutes[query["interval"]] * MINUTE_MS
        starts = self.candle_starts(span_ms, int(query.get("start", 0)), int(query.get("end", self.now_ms())))
        rows = []
        for start_ms in starts[::-1][: min(int(query.get("limit", 200)), 1000)]:
            row = (market.mark_candles if marks else market.candles).row(start_ms, span_ms)
            rows.append([str(start_ms), *(row[:4] if marks else [*row, "0"])])
        return {"category": "linear", "symbol": market.symbol, "list": rows}

    def _funding(self, query):
        market = self.markets[query["symbol"]]
        end_ms = int(query["endTime"]) if "startTime" in query or "endTime" in query else self.now_ms()
        rows = [
            {"symbol": market.symbol, "fundingRate": rate, "fundingRateTimestamp": str(at_ms)}
            for at_ms, rate in sorted(market.settled.items(), reverse=True)
            if int(query.get("startTime", 0)) <= at_ms <= end_ms
        ]
        return {"category": "linear", "list": rows[: min(int(query.get("limit", 200)), 200)]}


class Hyperliquid(Venue):
    book_channel = "l2Book"
    channels = ("l2Book", "bbo", "trades", "activeAssetCtx")
    # Our name for the subscription to l2Book without `fast`.
    deep_channel = "slow l2Book"
    limits = (("requests", 1200, 60), ("connects", 30, 60), ("messages", 2000, 60))

    def too_many(self):
        return 429, "null"

    def weigh(self, body, answer):
        """The venue does not say how it rounds the extra weight, so here it is rounded up."""
        rows_per_weight = 60 if "candleSnapshot" in body else 20 if "fundingHistory" in body else None
        return 20 + (ceil(len(answer) / rows_per_weight) if rows_per_weight and isinstance(answer, list) else 0)

    def on_open(self, socket):
        self.send([socket], "Websocket connection established.")

    def on_frame(self, socket, request):
        method, subscription = request.get("method"), request.get("subscription", {})
        channel, coin = topic = (subscription.get("type"), subscription.get("coin"))
        if channel == "l2Book" and not subscription.get("fast"):
            topic = self.deep_channel, coin
        if method == "ping":
            self.send([socket], {"channel": "pong"})
        elif channel not in self.channels:
            self.send([socket], {"channel": "error", "data": f"Invalid subscription {json.dumps(subscription)}"})
        elif coin not in self.markets:
            socket.transport.abort()
        elif (topic in self.clients[socket]) == (method == "subscribe"):
            self.send([socket], {"channel": "error", "data": f"Already {method}d: {json.dumps(subscription)}"})
        else:
            self.clients[socket] ^= {topic}
            self.send([socket], {"channel": "subscriptionResponse", "data": request})
            if method == "subscribe":
                self._greet(socket, topic[0], self.markets[coin])

    def send_book(self, market, at_ms, only=None):
        self._push("l2Book", market, self._book(market, at_ms, 5) | {"fast": True}, only)
        # The fast book holds all of a short one.
        if market.depth and self.is_deep_book_due(market, at_ms, market.depth):
            self._send_deep_book(market, at_ms)

    def send_quote(self, market, at_ms):
        self._push("bbo", market, {"coin": market.symbol, "time": at_ms, "bbo": self._best(market)})
        self.send_book(market, at_ms)
        self.send_context(market, at_ms)

    def send_context(self, market, at_ms, only=None):
        self._push("activeAssetCtx", market, {"coin": market.symbol, "ctx": self._context(market)}, only)

    def send_trade(self, market, at_ms, price, size, block, rpi):
        trade = {"coin": market.symbol, "side": "B", "px": price, "sz": size, "time": at_ms, "tid": next(self.ids)}
        market.trades = [*market.trades[-29:], trade]
        self._push("trades", market, [trade])

    def answer(self, path, query, body):
        try:
            request = json.loads(body)
            kind = request["type"]
            if kind in ("meta", "metaAndAssetCtxs"):
                meta = {"universe": [self._coin(market) for market in self.markets.values()]}
                return 200, meta if kind == "meta" else [meta, [self._context(each) for each in self.markets.values()]]
            route = {"candleSnapshot": self._candles, "fundingHistory": self._funding}[kind]
            window = request["req"] if kind == "candleSnapshot" else request
            if window["coin"] not in self.markets:
                return 500, "null"
            return 200, route(self.markets[window["coin"]], window)
        except (KeyError, ValueError, TypeError):
            return 422, "Failed to deserialize the JSON body into the target type"

    def _greet(self, socket, channel, market):
        if channel == "l2Book":
            self.send_book(market, self.now_ms(), socket)
        elif channel == self.deep_channel:
            self._send_deep_book(market, self.now_ms())
        elif channel == "activeAssetCtx":
            self.send_context(market, self.now_ms(), socket)
        elif channel == "trades":
            self._push("trades", market, market.trades, socket)

    def _push(self, channel, market, data, only=None):
        self.publish(channel, market, lambda: {"channel": channel, "data": data}, only)

    def _best(self, market):
        return [side[0] if side else None for side in self._book(market, 0, 1)["levels"]]

    def _book(self, market, at_ms, most):
        levels = [[{"px": price, "sz": size, "n": 1} for price, size in side] for side in market.levels(most)]
        return {"coin": market.symbol, "time": at_ms, "levels": levels}

    def _send_deep_book(self, market, at_ms):
        self.deep_books[market.symbol] = 0, at_ms, market.depth
        self.publish(self.deep_channel, market, lambda: {"channel": "l2Book", "data": self._book(market, at_ms, 20)})

    def _coin(self, market):
        coin = {"name": market.symbol, "szDecimals": -Decimal(market.step).adjusted(), "maxLeverage": 20}
        return coin | ({"isDelisted": True} if market.delisted else {})

    def _context(self, market):
        # The mark differs from the oracle, so that funding at the wrong one shows.
        prices = {"oraclePx": market.mark, "markPx": text(Decimal(market.mark) * Decimal("1.0005"))}
        mid = None if market.delisted else text(market.mid)
        return {**prices, "midPx": mid, "funding": market.rate, "dayNtlVlm": market.turnover}

    def _candles(self, market, window):
        interval = window["interval"]
        span_ms = int(interval[:-1]) * {"m": MINUTE_MS, "h": HOUR_MS, "d": 24 * HOUR_MS}[interval[-1]]
        start_ms = max(window["startTime"], self.now_ms() - 4999 * span_ms)
        return [
            {"t": at_ms, "T": at_ms + span_ms - 1, "s": market.symbol, "i": interval, "n": 1}
            | dict(zip("ohlcv", market.candles.row(at_ms, span_ms), strict=True))
            for at_ms in self.candle_starts(span_ms, start_ms, window["endTime"])
        ]

    def _funding(self, market, window):
        rows = [
            {"coin": market.symbol, "fundingRate": rate, "premium": "0", "time": at_ms}
            for at_ms, rate in sorted(market.settled.items())
            if window["startTime"] <= at_ms <= window.get("endTime", self.now_ms())
        ]
        return rows[:500]
