"""The contests' adapters against recorded messages. What is expected is read from the recordings with plain `json`."""

import json
from contextlib import aclosing
from datetime import datetime
from decimal import Decimal

import pytest

from app.engine.prices import Quote
from app.engine.times import DAY_MS, MINUTE_MS
from app.settings import Settings
from app.venues.alpaca import AlpacaBars
from app.venues.binance.source import BinanceSource
from app.venues.common.socket_loop import Timing
from app.venues.kraken.source import KrakenFrames, KrakenSource
from app.venues.source import SourceError
from app.venues.yahoo.source import YahooSource
from tests.support.contest_exchange import ContestExchange
from tests.support.exchange_clients import Recorder, SetClock, streaming, until

pytestmark = pytest.mark.anyio


@pytest.fixture(scope="module")
def exchange():
    with ContestExchange() as exchange:
        yield exchange


@pytest.fixture
def replay(shared, exchange):
    """Makes a venue answer every request with a recording, and returns it parsed."""

    def start(venue, name, status=200):
        text = (shared / "venues/other" / name).read_text()
        exchange.fail_rest(venue, status, text)
        return json.loads(text, parse_float=Decimal)

    return start


def ms(stamp):
    return int(datetime.fromisoformat(stamp).timestamp() * 1000)


def figures(bars):
    return [(bar.start_ms, bar.open, bar.high, bar.low, bar.close, bar.volume) for bar in bars]


def binance(exchange, symbols, now_ms=0):
    socket = exchange.urls("binance")[0]
    return aclosing(BinanceSource(socket, exchange.rest_url, symbols, SetClock(now_ms), timing=Timing(tick_s=0.05)))


def test_krakens_ticker(shared):
    line = (shared / "venues/other/kraken_ws_ticker.jsonl").read_text().strip()
    (row,) = json.loads(line, parse_float=Decimal)["data"]
    frames, sink = KrakenFrames(SetClock(ms(row["timestamp"]))), Recorder()
    frames.watch({"BTCUSD"})
    for frame in ('{"channel":"heartbeat"}', '{"method":"subscribe","success":true}', line, "[1]"):
        frames.feed(frame, sink)
    assert sink.quotes == [Quote("kraken:BTCUSD", ms(row["timestamp"]), row["bid"], row["ask"])]


async def test_alpacas_bars_even_when_the_same_page_token_comes_again(exchange, replay):
    now_ms = ms("2022-04-01T00:00:00Z")
    alpaca = AlpacaBars(Settings(alpaca_rest=exchange.rest_url), SetClock(now_ms))
    async with aclosing(KrakenSource(exchange.urls("kraken")[0], alpaca, [], SetClock(now_ms))) as source:
        for name, pair, read in [
            ("alpaca_crypto_bars.json", "ETH/USD", source.bars),
            ("alpaca_stock_bars.json", "AAPL", alpaca.stock),
        ]:
            rows = replay("alpaca", name)["bars"][pair]
            bars = await read(pair.replace("/", ""), "1d", now_ms - 90 * DAY_MS, now_ms)
            assert figures(bars) == [(ms(row["t"]), *(row[key] for key in "ohlcv")) for row in rows] != []


async def test_binances_candles_and_its_error(exchange, replay):
    rows = replay("binance", "binance_klines.json")
    now_ms = rows[-1][0] + 20_000
    async with binance(exchange, ["BTCUSDT"], now_ms) as source:
        bars = await source.bars("BTCUSDT", "1m", rows[0][0], now_ms)
        assert figures(bars) == [(row[0], *map(Decimal, row[1:6])) for row in rows]
        assert [bar.last_ms for bar in bars] == [*(row[6] for row in rows[:-1]), now_ms]
        replay("binance", "binance_error_bad_symbol.json", 400)
        with pytest.raises(SourceError, match="does not know that symbol"):
            await source.bars("BTCUSD", "1m", rows[0][0], now_ms)


async def test_binances_books_with_dead_pairs_at_zero(exchange, replay):
    rows = replay("binance", "binance_book_ticker.json")
    expected = {f"binance:{row['symbol']}": (Decimal(row["bidPrice"]), Decimal(row["askPrice"])) for row in rows}
    symbols = [row["symbol"] for row in rows]
    async with binance(exchange, symbols) as source, streaming(source, *symbols) as sink:
        await until(lambda: len(sink.quotes) >= len(rows))
    assert {quote.market: (quote.bid, quote.ask) for quote in sink.quotes} == expected


async def test_yahoos_day_has_seven_bars_and_its_closing_price(exchange, replay):
    (chart,) = replay("yahoo", "yahoo_chart_1h.json")["chart"]["result"]
    times, values = [at_s * 1000 for at_s in chart["timestamp"]], chart["indicators"]["quote"][0]
    close_ms = times.pop()
    async with aclosing(YahooSource(exchange.rest_url, ["NVDA"], SetClock(close_ms + 10_000))) as source:
        bars = await source.bars("NVDA", "1h", times[0], close_ms)
        assert [(bar.start_ms, bar.last_ms + 1) for bar in bars] == list(
            zip(times, [*times[1:], close_ms], strict=True)
        )
        for name in ("open", "high", "low", "close", "volume"):
            assert [getattr(bar, name) for bar in bars] == pytest.approx(values[name][:-1], abs=Decimal("0.0001"))
        async with streaming(source, "NVDA") as sink:
            await until(lambda: sink.quotes)
        price = chart["meta"]["regularMarketPrice"]
        assert sink.quotes[0] == Quote("yahoo:NVDA", close_ms - 1, price, price)
        replay("yahoo", "yahoo_chart_no_bars.json")
        assert await source.bars("AAPL", "1m", close_ms - 5 * MINUTE_MS, close_ms) == []
