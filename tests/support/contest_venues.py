"""The wire protocols of the contests' sources, for the loopback exchange. Every price here is simulated."""

import json
from math import prod
from urllib.parse import parse_qsl, unquote

from app.engine.times import from_rfc3339, rfc3339
from app.venues.common.trading_hours import US_STOCK_HOURS
from tests.support.exchange_markets import HOUR_MS, MINUTE_MS, Market
from tests.support.exchange_venues import Venue

KEYS = ("loopback-id", "loopback-secret")

_DAY_MS = 24 * HOUR_MS
_UNITS_MS = {"m": MINUTE_MS, "h": HOUR_MS, "d": _DAY_MS, "Min": MINUTE_MS, "Hour": HOUR_MS, "Day": _DAY_MS}


def _span_ms(interval):
    unit = interval.lstrip("0123456789")
    return int(interval.removesuffix(unit)) * _UNITS_MS[unit]


def _markets(*rows):
    return {symbol: Market(symbol, bid, ask, tick, "0.00000001", "0") for symbol, bid, ask, tick in rows}


def _pair(symbol):
    return f"{symbol.removesuffix('USD')}/USD"


class _Quiet(Venue):
    channels = ("book",)

    def on_frame(self, socket, request):
        pass

    def send_book(self, market, at_ms):
        pass

    def send_quote(self, market, at_ms):
        pass

    def send_context(self, market, at_ms):
        pass


class Kraken(_Quiet):
    def __init__(self, *args):
        super().__init__(*args)
        self.markets = _markets(("BTCUSD", "100000", "100000.1", "0.1"), ("ETHUSD", "3000", "3000.01", "0.01"))

    def on_open(self, socket):
        self.send([socket], {"channel": "status", "type": "update", "data": [{"system": "online"}]})

    def on_frame(self, socket, request):
        method, params = request["method"], request.get("params", {})
        if params["channel"] == "instrument":
            pairs = [self._pair(market) for market in self.live_markets()]
            self.send([socket], {"channel": "instrument", "type": "snapshot", "data": {"assets": [], "pairs": pairs}})
        for pair in params.get("symbol", ()):
            symbol = pair.replace("/", "")
            if symbol not in self.markets or pair != _pair(symbol) or params.get("event_trigger") != "bbo":
                error = f"Currency pair not supported {pair}"
                self.send([socket], {"method": method, "success": False, "error": error, "symbol": pair})
                continue
            self.send([socket], {"method": method, "success": True, "result": {"channel": "ticker", "symbol": pair}})
            self.clients[socket].discard(("book", symbol))
            if method == "subscribe":
                self.clients[socket].add(("book", symbol))
                self.send_quote(self.markets[symbol], self.now_ms(), socket)

    def send_quote(self, market, at_ms, only=None):
        bid, ask = float(market.bid or 0), float(market.ask or 0)
        row = {"symbol": _pair(market.symbol), "bid": bid, "ask": ask, "timestamp": rfc3339(at_ms)}
        frame = {"channel": "ticker", "type": "snapshot" if only else "update", "data": [row]}
        self.publish("book", market, lambda: frame, only)

    def send_context(self, market, at_ms):
        self.send(self.clients, {"channel": "heartbeat"})

    def _pair(self, market):
        grid = {"price_increment": float(market.tick), "qty_increment": float(market.step)}
        return {"symbol": _pair(market.symbol), **grid, "qty_min": 0.00005, "cost_min": 0.5}


class Alpaca(_Quiet):
    page_size = 300

    def answer(self, path, query, body):
        query = dict(parse_qsl(query))
        keys = self.headers.get("APCA-API-KEY-ID"), self.headers.get("APCA-API-SECRET-KEY")
        if path == "/v2/stocks/bars" and keys != KEYS:
            return 403, {"message": "forbidden."}
        name, span_ms = query["symbols"], _span_ms(query["timeframe"])
        symbol = name.replace("/", "")
        if symbol not in self.markets or ("crypto" in path and name != _pair(symbol)):
            return 200, {"bars": {}, "next_page_token": None}
        first_ms = int(query.get("page_token", 0)) or from_rfc3339(query["start"])
        starts = self.candle_starts(span_ms, first_ms, from_rfc3339(query["end"]))
        candles = self.markets[symbol].candles
        rows = [
            {"t": rfc3339(at_ms), **dict(zip("ohlcv", map(float, candles.row(at_ms, span_ms)), strict=True))}
            for at_ms in starts[: self.page_size]
        ]
        token = str(starts[self.page_size]) if len(starts) > self.page_size else None
        return 200, {"bars": {name: rows}, "next_page_token": token}


class Binance(_Quiet):
    def on_open(self, socket):
        streams = socket.request.path.partition("?streams=")[2].split("/")
        self.clients[socket] = {("book", name) for name in self.markets if f"{name.lower()}@bookTicker" in streams}

    def send_quote(self, market, at_ms):
        book = {"u": next(self.ids), "s": market.symbol, "b": market.bid, "B": "7", "a": market.ask, "A": "8"}
        self.publish("book", market, lambda: {"stream": f"{market.symbol.lower()}@bookTicker", "data": book})

    def answer(self, path, query, body):
        query = dict(parse_qsl(query))
        symbols = json.loads(query["symbols"]) if "symbols" in query else [query.get("symbol")]
        if not self.markets.keys() >= set(symbols):
            return 400, {"code": -1121, "msg": "Invalid symbol."}
        market = self.markets[symbols[0]]
        if path == "/api/v3/exchangeInfo":
            return 200, {"symbols": [self._pair(self.markets[symbol]) for symbol in symbols]}
        if path == "/api/v3/ticker/bookTicker":
            bid, ask = ("0.00000000",) * 2 if market.delisted else (market.bid, market.ask)
            return 200, {"symbol": market.symbol, "bidPrice": bid, "bidQty": "7", "askPrice": ask, "askQty": "8"}
        span_ms = _span_ms(query["interval"])
        starts = self.candle_starts(span_ms, int(query["startTime"]), int(query["endTime"]))[: int(query["limit"])]
        return 200, [[at_ms, *market.candles.row(at_ms, span_ms), at_ms + span_ms - 1, "0", 1] for at_ms in starts]

    def _pair(self, market):
        filters = [
            {"filterType": "PRICE_FILTER", "tickSize": f"{float(market.tick):.8f}"},
            {"filterType": "LOT_SIZE", "stepSize": market.step, "minQty": market.step},
            {"filterType": "NOTIONAL", "minNotional": "5.00000000"},
        ]
        return {"symbol": market.symbol, "status": "TRADING", "filters": filters}


class Yahoo(_Quiet):
    def __init__(self, *args):
        super().__init__(*args)
        prices = {"AAPL": "200", "MSFT": "400", "NVDA": "100", "SPY": "500"}
        self.markets = _markets(*((symbol, price, price, "0.01") for symbol, price in prices.items()))
        self.splits = {}

    def answer(self, path, query, body):
        query, now_ms = dict(parse_qsl(query)), self.now_ms()
        market = self.markets.get(unquote(path.rpartition("/")[2]))
        if market is None or market.delisted:
            error = {"code": "Not Found", "description": "No data found, symbol may be delisted"}
            return 404, {"chart": {"result": None, "error": error}}
        latest = US_STOCK_HOURS.sessions_between(now_ms - 7 * _DAY_MS, now_ms)[-1]
        if "range" in query:
            from_ms, to_ms = latest.open_ms if query["range"] == "1d" else now_ms - 90 * _DAY_MS, now_ms
        else:
            from_ms, to_ms = int(query["period1"]) * 1000, min(now_ms, int(query["period2"]) * 1000 - 1)
        if query["interval"] == "1m" and to_ms - from_ms > 8 * _DAY_MS:
            return 422, {"chart": {"result": None, "error": {"description": "Only 8 days of 1m data at once."}}}
        splits = [split for split in self.splits.get(market.symbol, ()) if split[0] <= now_ms]
        rows = list(self._rows(market, splits, _span_ms(query["interval"]), from_ms, to_ms))
        last_ms = min(now_ms, latest.close_ms)
        price = float(market.candles.close_before(min(now_ms + 1, latest.close_ms)))
        result = {"meta": {"regularMarketPrice": price, "regularMarketTime": last_ms // 1000}}
        if rows and to_ms == now_ms and last_ms // 1000 != rows[-1][0]:
            rows.append((last_ms // 1000, price, price, price, price, 0))
        result["indicators"] = {"quote": [{}]}
        if rows:
            result["timestamp"], *columns = zip(*rows, strict=True)
            result["indicators"]["quote"] = [
                dict(zip(("open", "high", "low", "close", "volume"), columns, strict=True))
            ]
        events = {
            str(at_ms // 1000): {"date": at_ms // 1000, "numerator": float(new), "denominator": float(old)}
            for at_ms, new, old, _ in splits
            if from_ms <= at_ms <= to_ms
        }
        if events and "splits" in query.get("events", ""):
            result["events"] = {"splits": events}
        return 200, {"chart": {"result": [result], "error": None}}

    def _rows(self, market, splits, span_ms, from_ms, to_ms):
        for open_ms, close_ms in US_STOCK_HOURS.sessions_between(from_ms, to_ms):
            for at_ms in range(open_ms, min(close_ms, to_ms + 1), span_ms):
                if at_ms >= from_ms:
                    ratio = prod(new / old for split_ms, new, old, adjusted in splits if adjusted and at_ms < split_ms)
                    *prices, volume = map(float, market.candles.row(at_ms, min(span_ms, close_ms - at_ms)))
                    yield at_ms // 1000, *(price / ratio for price in prices), volume * ratio
