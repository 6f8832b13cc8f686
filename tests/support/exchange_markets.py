"""The markets of the loopback exchange. Every price here is simulated."""

from dataclasses import dataclass, field
from decimal import Decimal

from sortedcontainers import SortedDict

MINUTE_MS = 60_000
HOUR_MS = 60 * MINUTE_MS
# The size at the best prices, unless a test sets a book: more than any order.
_ENDLESS = "1000000000000000000"

# Coin, bid, Bybit's tick and size step, Hyperliquid's size decimals. The ask is one tick higher.
_COINS = [
    ("BTC", "100000", "0.1", "0.001", 5),
    ("ETH", "3000", "0.01", "0.01", 4),
    ("SOL", "100", "0.01", "0.1", 2),
    ("XRP", "2", "0.0001", "0.1", 0),
    ("DOGE", "0.2", "0.00001", "1", 0),
    ("BNB", "600", "0.1", "0.01", 3),
    ("ADA", "0.5", "0.0001", "1", 0),
    ("AVAX", "25", "0.001", "0.1", 2),
    ("LINK", "15", "0.001", "0.1", 1),
    ("HYPE", "30", "0.001", "0.01", 2),
    ("PEPE", "0.01", "0.000001", "100", 0),
    ("THIN", "1", "0.0001", "1", 0),
]


class Candles:
    """One-minute rows of open, high, low, close and volume. A minute without a row is flat at the last close."""

    def __init__(self, price):
        self.first_price = price
        self.minutes = SortedDict()

    def close_before(self, at_ms):
        index = self.minutes.bisect_left(at_ms)
        return self.minutes.peekitem(index - 1)[1][3] if index else self.first_price

    def touch(self, at_ms, price, volume=0):
        start_ms = at_ms - at_ms % MINUTE_MS
        open_, high, low, _, traded = self.minutes.get(start_ms) or (*[self.close_before(start_ms)] * 4, 0)
        self.minutes[start_ms] = (open_, max(high, price), min(low, price), price, traded + volume)

    def row(self, start_ms, span_ms):
        # Every server asks for thousands of these as it starts.
        if not self.minutes or start_ms + span_ms <= self.minutes.peekitem(0)[0]:
            return [text(self.first_price)] * 4 + ["0"]
        rows = [self.minutes[at_ms] for at_ms in self.minutes.irange(start_ms, start_ms + span_ms - 1)]
        if start_ms not in self.minutes:
            rows.insert(0, (*[self.close_before(start_ms)] * 4, 0))
        opens, highs, lows, closes, volumes = zip(*rows, strict=True)
        return [text(value) for value in (opens[0], max(highs), min(lows), closes[-1], sum(volumes))]


@dataclass
class Market:
    symbol: str
    bid: str | None
    ask: str | None
    tick: str
    step: str
    turnover: str
    symbol_type: str = ""
    fixed_mark: str | None = None
    rate: str = "0.0001"
    next_funding_ms: int | None = None
    silent: bool = False
    delisted: bool = False
    settled: dict = field(default_factory=dict)
    trades: list = field(default_factory=list)
    # The bids and the asks as [price, size], best first, where a test has set them.
    depth: tuple | None = None

    def __post_init__(self):
        self.mid = (Decimal(self.bid) + Decimal(self.ask)) / 2
        self.candles = Candles(self.mid)
        self.mark_candles = Candles(self.mid)

    @property
    def mark(self):
        return self.fixed_mark or text(self.mid)

    def levels(self, most):
        sides = self.depth or ([] if price is None else [[price, _ENDLESS]] for price in (self.bid, self.ask))
        return [side[:most] for side in sides]

    def set_quote(self, at_ms, bid, ask, depth=None):
        self.bid, self.ask, self.depth = text(bid), text(ask), depth
        if is_price(self.bid) and is_price(self.ask) and Decimal(self.bid) <= Decimal(self.ask):
            self.mid = (Decimal(self.bid) + Decimal(self.ask)) / 2
            self.candles.touch(at_ms, self.mid)
            self.mark_candles.touch(at_ms, Decimal(self.mark))


def is_price(value):
    try:
        return 0 < Decimal(value) < Decimal("Infinity")
    except (TypeError, ArithmeticError):
        return False


def text(value):
    if value is None or isinstance(value, str):
        return value
    return format(Decimal(str(value)), "f")


def default_markets(venue, liquid=None):
    """With `liquid`, that many markets besides THIN: the usual ones, and then SIM12, SIM13 and so on."""
    *coins, thin = _COINS
    if liquid is not None:
        coins = coins[:liquid] + [(f"SIM{n}", "100", "0.01", "0.1", 2) for n in range(len(coins) + 1, liquid + 1)]
    markets = []
    for rank, (coin, bid, tick, step, size_decimals) in enumerate([*coins, thin]):
        turnover = "50000" if coin == "THIN" else str(2_000_000_000 // (rank + 1))
        if venue == "bybit":
            symbol = "1000PEPEUSDT" if coin == "PEPE" else f"{coin}USDT"
        else:
            symbol = "kPEPE" if coin == "PEPE" else coin
            step = text(Decimal(1).scaleb(-size_decimals))
            tick = text(min(1, Decimal(1).scaleb(max(size_decimals - 6, Decimal(bid).adjusted() - 4))))
        markets.append(Market(symbol, bid, text(Decimal(bid) + Decimal(tick)), tick, step, turnover))
    return {market.symbol: market for market in markets}
