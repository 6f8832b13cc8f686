"""The loopback exchange with the contests' sources too: "kraken", "alpaca", "binance" and "yahoo".

    with ContestExchange() as exchange:
        exchange.set_clock("2026-03-02T15:00:00Z")
        start_server(env=exchange.env)
        exchange.quote("kraken", "BTCUSD", "98000", "98000.1")
        exchange.price("yahoo", "AAPL", "201")

Kraken has BTCUSD 100000 and ETHUSD 3000; Binance has Bybit's markets; Yahoo has AAPL 200, MSFT 400, NVDA 100 and
SPY 500. `add_market` adds more. Alpaca serves the bars of Kraken's and Yahoo's markets, the latter only with `KEYS`.
Kraken and Binance send a book only when it changes. Yahoo's chart holds only regular hours.

`fail_rest` takes "alpaca", "binance" or "yahoo"; `refuse`, `drop` and `freeze` take "kraken" or "binance".
"""

from collections import ChainMap
from decimal import Decimal

from app.engine.times import from_rfc3339
from app.venues.common.trading_hours import US_STOCK_HOURS
from tests.support.contest_venues import KEYS, Alpaca, Binance, Kraken, Yahoo
from tests.support.exchange import Exchange, on_loop
from tests.support.exchange_markets import MINUTE_MS, text

_REST_PATHS = {"/v8/": "yahoo", "/api/v3/": "binance", "/v1beta3/": "alpaca", "/v2/": "alpaca"}


class ContestExchange(Exchange):
    _socket_paths = Exchange._socket_paths | {"/v2": "kraken", "/stream": "binance"}

    def __init__(self, **options):
        super().__init__(**options)
        for name, kind in {"kraken": Kraken, "binance": Binance, "yahoo": Yahoo, "alpaca": Alpaca}.items():
            self._venues[name] = kind("bybit", self.now_ms)
        self._venues["alpaca"].markets = ChainMap(self._venues["kraken"].markets, self._venues["yahoo"].markets)

    @property
    def env(self):
        env = {f"LEAGUE_{venue.upper()}_WS": self.urls(venue)[0] for venue in self._socket_paths.values()}
        env |= {f"LEAGUE_{venue.upper()}_REST": self.rest_url for venue in self._venues if venue != "kraken"}
        return env | {"LEAGUE_HISTORY_DAYS": "0", "LEAGUE_ALPACA_KEY_ID": KEYS[0], "LEAGUE_ALPACA_SECRET_KEY": KEYS[1]}

    @property
    def rest_url(self):
        return self.urls("bybit")[1]

    def set_clock(self, at):
        """Moves the clock to epoch milliseconds or an RFC 3339 time, from which it runs on."""
        self.shift_clock(self._shift_ms + (from_rfc3339(at) if isinstance(at, str) else at) - self.now_ms())

    def price(self, venue, symbol, price):
        return self.quote(venue, symbol, price, price)

    def open_at(self, symbol, price):
        """Makes the running session, or else the next, open at this price. It holds until another is set."""
        open_ms = US_STOCK_HOURS.session_from(self.now_ms()).open_ms
        self.set_candle("yahoo", symbol, open_ms, price, price, price, price)
        return open_ms

    @on_loop
    def split(self, symbol, numerator, denominator, *, at_ms=None, adjusted=True):
        """Splits at a whole minute: by default the open of the running session, or else the next. Returns the time.

        Prices from then on are divided. Yahoo's earlier bars are too, unless `adjusted` is false.
        """
        yahoo, market = self._find("yahoo", symbol)
        at_ms = at_ms or US_STOCK_HOURS.session_from(self.now_ms()).open_ms
        assert at_ms % MINUTE_MS == 0
        minutes = market.candles.minutes
        minutes.setdefault(at_ms, (*[market.candles.close_before(at_ms)] * 4, 0))
        for start_ms in list(minutes.irange(at_ms)):
            *prices, volume = minutes[start_ms]
            minutes[start_ms] = (*(price * Decimal(text(denominator)) / numerator for price in prices), volume)
        yahoo.splits.setdefault(symbol, []).append((at_ms, numerator, denominator, adjusted))
        return at_ms

    @on_loop
    def freeze(self, venue):
        sockets = self._venues[venue].clients
        self._venues[venue].frozen.update(sockets)
        # These are pinged in the protocol, which the library answers for as long as it reads.
        for socket in sockets if venue in ("kraken", "binance") else ():
            socket.transport.pause_reading()

    def _rest_venue(self, path):
        named = (venue for start, venue in _REST_PATHS.items() if path.startswith(start))
        return next(named, super()._rest_venue(path))
