"""The adapters against recorded messages. What is expected is read from the recordings with plain `json`."""

import json
from decimal import Decimal

import pytest

from app.engine.prices import Instrument, Print, Quote
from app.engine.times import HOUR_MS, MINUTE_MS
from app.venues.bybit.frames import BybitFrames
from app.venues.hyperliquid.frames import HyperliquidFrames
from app.venues.source import FundingOutlook, SourceError
from tests.support.exchange_clients import Recorder, SetClock, connected, streaming, until

pytestmark = pytest.mark.anyio

BYBIT_SYMBOLS = {"BTCUSDT", "DOGEUSDT"}


@pytest.fixture
def recorded(shared):
    return lambda name: (shared / "venues" / name).read_text()


def expected_of_bybit(lines):
    quotes, prints, tickers = [], [], {}
    for frame in map(json.loads, lines):
        channel, _, symbol = frame.get("topic", "").rpartition(".")
        market, data = f"bybit:{symbol}", frame.get("data")
        if channel == "tickers":
            ticker = tickers[symbol] = tickers.get(symbol, {}) | data
            if any(name.startswith(("bid1", "ask1")) for name in data):
                bid, ask = Decimal(ticker["bid1Price"]), Decimal(ticker["ask1Price"])
                quotes.append(Quote(market, frame["ts"], bid, ask, "tickers"))
        elif channel == "orderbook.1":
            quotes.append(Quote(market, frame["ts"], Decimal(data["b"][0][0]), Decimal(data["a"][0][0]), "orderbook"))
        elif channel == "publicTrade":
            prints += [Print(market, row["T"], Decimal(row["p"])) for row in data if not row["BT"] and not row["RPI"]]
    return quotes, prints


def expected_of_hyperliquid(lines):
    quotes, prints = [], []
    for frame in map(json.loads, lines):
        channel, data = frame["channel"], frame.get("data")
        if channel in ("bbo", "l2Book"):
            best = data["bbo"] if channel == "bbo" else [side and side[0] for side in data["levels"]]
            bid, ask = (Decimal(level["px"] if level else 0) for level in best)
            quotes.append(Quote(f"hyperliquid:{data['coin']}", data["time"], bid, ask, channel))
        elif channel == "trades":
            prints += [Print(f"hyperliquid:{row['coin']}", row["time"], Decimal(row["px"])) for row in data]
    return quotes, prints


@pytest.mark.parametrize(
    ("venue", "frames", "symbols", "expected_of"),
    [
        ("bybit", lambda: BybitFrames(SetClock(1)), BYBIT_SYMBOLS, expected_of_bybit),
        ("hyperliquid", lambda: HyperliquidFrames(SetClock(1)), {"HYPE", "BTC", "SHIA"}, expected_of_hyperliquid),
    ],
)
def test_every_recorded_frame(shared, venue, frames, symbols, expected_of):
    quotes = prints = 0
    for path in sorted((shared / "venues" / venue).glob("ws_*.jsonl")):
        lines = path.read_bytes().splitlines()
        parser, sink = frames(), Recorder()
        parser.watch(symbols)
        for line in lines:
            parser.feed(line, sink)
        assert (sink.quotes, sink.prints) == expected_of(lines), path.name
        quotes, prints = quotes + len(sink.quotes), prints + len(sink.prints)
    assert quotes >= 4
    assert prints >= 31


async def test_the_bybit_stream_through_a_socket(exchange, recorded):
    lines = recorded("bybit/ws_stream_mixed.jsonl").splitlines()
    quotes, prints = expected_of_bybit(lines)
    for symbol in BYBIT_SYMBOLS:
        exchange.silence("bybit", symbol)
    async with connected(exchange, "bybit") as source, streaming(source, *BYBIT_SYMBOLS) as sink:
        await until(lambda: exchange.subscribed("bybit") == BYBIT_SYMBOLS)
        exchange.send_raw("bybit", *lines)
        await until(lambda: len(sink.quotes) >= len(quotes) and len(sink.prints) >= len(prints))
        assert (sink.quotes, sink.prints) == (quotes, prints)
        assert source.outlook("BTCUSDT") == FundingOutlook(Decimal("0.0001"), 1786320000000)


def test_hyperliquid_context(recorded):
    frame = recorded("hyperliquid/ws_active_asset_ctx.jsonl")
    context = json.loads(frame)["data"]["ctx"]
    parser = HyperliquidFrames(SetClock(5 * HOUR_MS + 7))
    parser.watch({"MOODENG"})
    parser.feed(frame, Recorder())
    assert parser.outlook("MOODENG") == FundingOutlook(Decimal(context["funding"]), 6 * HOUR_MS)
    assert parser.oracle("MOODENG").price_at(5 * HOUR_MS + 7) == Decimal(context["oraclePx"])


def serve(exchange, venue, bodies):
    """Answers each request with the first recording whose key it contains."""
    exchange.answer_with(venue, lambda request: (200, next(body for key, body in bodies.items() if key in request)))


async def test_bybit_instruments(exchange, recorded):
    first, tickers = recorded("bybit/rest_instruments_page1.json"), recorded("bybit/rest_tickers.json")
    prelaunch = recorded("bybit/rest_instruments_prelaunch.json")
    cursors = ["cursor=" + json.loads(page)["result"]["nextPageCursor"] for page in (first, prelaunch)]
    last = recorded("bybit/rest_instruments_last_page.json")
    serve(exchange, "bybit", {cursors[0]: prelaunch, cursors[1]: last, "instruments": first, "tickers": tickers})
    async with connected(exchange, "bybit", SetClock(json.loads(first)["time"])) as source:
        offerings = {offering.instrument.symbol: offering for offering in await source.offerings()}
    rows = json.loads(first)["result"]["list"]
    perpetuals = {row["symbol"] for row in rows if row["symbol"].endswith("USDT") and row["fundingInterval"]}
    # The pages are of different days: the second shows BIOUSDT before its launch.
    assert set(offerings) == (perpetuals | {"BTCUSDT"}) - {"BIOUSDT"}
    assert len(perpetuals) < len(rows)
    tick, step = Decimal("0.1"), Decimal("0.001")
    assert offerings["BTCUSDT"].instrument == Instrument("bybit", "BTCUSDT", tick, step, step, Decimal(5))
    assert offerings["BTCUSDT"].turnover == Decimal(json.loads(tickers)["result"]["list"][0]["turnover24h"])


async def test_hyperliquid_coins(exchange, recorded):
    body = recorded("hyperliquid/rest_meta_and_asset_ctxs.json")
    meta, contexts = json.loads(body)
    serve(exchange, "hyperliquid", {"": body})
    async with connected(exchange, "hyperliquid") as source:
        offerings = {offering.instrument.symbol: offering for offering in await source.offerings()}
        assert len(offerings) == 228 - 38
        for coin, context in zip(meta["universe"], contexts, strict=True):
            if "isDelisted" not in coin:
                assert offerings[coin["name"]].turnover == Decimal(context["dayNtlVlm"])
        btc = offerings["BTC"].instrument
        assert (btc.step, btc.min_notional) == (Decimal("0.00001"), 10)
        assert [btc.tick_at(Decimal(price)) for price in (104321, 80459, 9000)] == [1, 1, Decimal("0.1")]
        assert offerings["kPEPE"].instrument.tick_at(Decimal("0.004")) == Decimal("0.000001")

        # The later list was recorded without contexts, so it is given empty ones.
        meta = json.loads(recorded("hyperliquid/rest_meta.json"))
        serve(exchange, "hyperliquid", {"": [meta, [{}] * len(meta["universe"])]})
        assert len(await source.offerings()) == 232 - 55


@pytest.mark.parametrize("venue", ["bybit", "hyperliquid"])
async def test_candles(exchange, recorded, venue):
    if venue == "bybit":
        body = recorded("bybit/rest_kline.json")
        rows, read_ms = [row[:6] for row in json.loads(body)["result"]["list"][::-1]], json.loads(body)["time"]
    else:
        body = recorded("hyperliquid/rest_candle_snapshot.json")
        rows, read_ms = [[row[name] for name in "tohlcv"] for row in json.loads(body)], 1781993754010
    serve(exchange, venue, {"": body})
    async with connected(exchange, venue, SetClock(read_ms)) as source:
        bars = await source.bars("BTC", "1m", int(rows[1][0]) + 1, read_ms)
    read = [[bar.start_ms, bar.open, bar.high, bar.low, bar.close, bar.volume] for bar in bars]
    assert read == [[Decimal(value) for value in row] for row in rows[1:]]
    assert [bar.last_ms for bar in bars] == [bar.start_ms + MINUTE_MS - 1 for bar in bars[:-1]] + [read_ms]


async def test_bybit_funding_and_mark_candles(exchange, recorded):
    history, marks = recorded("bybit/rest_funding_history.json"), recorded("bybit/rest_mark_price_kline.json")
    rows = json.loads(history)["result"]["list"][::-1]
    exchange.fail_rest("bybit", 200, history, only="funding")
    async with connected(exchange, "bybit") as source:
        settlements = await source.settlements("BTCUSDT", 0, json.loads(history)["time"], set())
        assert [(each.at_ms, each.rate) for each in settlements] == [
            (int(row["fundingRateTimestamp"]), Decimal(row["fundingRate"])) for row in rows
        ]
        start, open_, *_ = json.loads(marks)["result"]["list"][1]
        exchange.settle_funding("bybit", "ETHUSDT", int(start), "0.0001")
        exchange.fail_rest("bybit", 200, marks, only="mark-price-kline")
        [settlement] = await source.settlements("ETHUSDT", 0, int(start), set())
        assert (settlement.price, settlement.price_basis) == (Decimal(open_), "open")


@pytest.mark.parametrize("name", ["rest_funding_history.json", "rest_funding_history_2023.json"])
async def test_hyperliquid_funding(exchange, recorded, name):
    rows = json.loads(recorded(f"hyperliquid/{name}"))
    expected = [(row["time"] // HOUR_MS * HOUR_MS, Decimal(row["fundingRate"])) for row in rows]

    def answer(request):
        if "fundingHistory" in request:
            return 200, rows
        return 200, [{"t": at_ms, "o": "1", "h": "1", "l": "1", "c": "1"} for at_ms, _ in expected]

    exchange.answer_with("hyperliquid", answer)
    async with connected(exchange, "hyperliquid") as source:
        found = await source.settlements(rows[0]["coin"], expected[0][0] - 1, expected[-1][0], set())
    assert [(each.at_ms, each.rate) for each in found] == expected


@pytest.mark.parametrize(("name", "cause"), [("bad_symbol", "10001.*symbol invalid"), ("rate_limit", "10006.*many")])
async def test_bybit_errors(exchange, recorded, name, cause):
    serve(exchange, "bybit", {"": recorded(f"bybit/rest_error_{name}.json")})
    async with connected(exchange, "bybit") as source:
        with pytest.raises(SourceError, match=cause):
            await source.bars("BTCUSDT", "1m", 0, 1)


async def test_bybit_time(exchange, recorded):
    body = recorded("bybit/rest_time.json")
    serve(exchange, "bybit", {"": body})
    async with connected(exchange, "bybit") as source:
        before_ms, offset_ms, after_ms = exchange.now_ms(), await source.clock_offset_ms(), exchange.now_ms()
    assert before_ms - 1 <= json.loads(body)["time"] - offset_ms <= after_ms + 1


@pytest.mark.parametrize(
    "name",
    [
        "bybit/rest_recent_trade.json",
        "hyperliquid/rest_all_mids.json",
        "hyperliquid/rest_l2book.json",
        "hyperliquid/rest_recent_trades.json",
    ],
)
async def test_answers_to_calls_that_are_never_made_are_not_taken_for_candles(exchange, recorded, name):
    venue = name.split("/")[0]
    serve(exchange, venue, {"": recorded(name)})
    async with connected(exchange, venue) as source:
        with pytest.raises(SourceError, match="could not be read"):
            await source.bars("BTC", "1m", 0, 1)
