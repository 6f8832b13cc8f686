"""The depth that the adapters keep."""

import json
from decimal import Decimal

import pytest

from app.venues.bybit.frames import BybitFrames
from app.venues.hyperliquid.frames import HyperliquidFrames
from benchmarks.stream import recorded_frames
from tests.support.exchange_clients import Recorder, SetClock

TOPIC = "orderbook.200.X"


def reader(kind, *symbols):
    frames = kind(SetClock(1))
    frames.wants_depth = True
    frames.watch(set(symbols or "X"))
    return frames


def feed(frames, *messages):
    sink = Recorder()
    for message in messages:
        frames.feed(json.dumps(message), sink)
    return sink


def side(frames, sign=1, since_ms=1, symbol="X"):
    book = frames.book(symbol, sign, since_ms)
    return None if book is None else list(book.levels)


def sent(frames):
    return [(request["op"], request["args"]) for request in map(json.loads, frames.requests())]


def deep(update, asks, kind="delta", at_ms=10):
    return {"topic": TOPIC, "type": kind, "ts": at_ms, "data": {"b": [], "a": asks, "u": update}}


def l2(at_ms, prices, size="1"):
    asks = [{"px": str(price), "sz": size} for price in prices]
    return {"channel": "l2Book", "data": {"coin": "X", "time": at_ms, "levels": [[{"px": "1", "sz": "1"}], asks]}}


def test_recorded_books_through_deltas_a_lost_message_and_resets(shared):
    recorded = map(json.loads, recorded_frames(shared / "market/bybit_wire_2026-08-09/linear_ws.csv.gz"))
    messages = [each for each in recorded if each.get("topic", "").startswith(("orderbook.200.", "tickers."))]
    frames = reader(BybitFrames, "BTCUSDT", "ETHUSDT", "SOLUSDT", "DOGEUSDT")
    truth, compared, is_lost = {}, 0, False
    for message in messages:
        symbol, data = message["data"].get("s"), message["data"]
        if symbol is None:
            feed(frames, message)
            continue
        count, book = truth.get(symbol, (0, {"a": {}, "b": {}}))
        for name in "ab":
            book[name] = {price: size for price, size in (book[name] | dict(data[name])).items() if size != "0"}
        truth[symbol] = count + 1, book
        # The recording has no reset of its own. Two are made from its book: after a loss, and after a restart.
        whole = data | {name: list(book[name].items()) for name in "ab"}
        if count == 120:
            feed(frames, message | {"type": "snapshot", "data": whole})
        elif count == 200:
            feed(frames, message | {"data": whole | {"u": 1}})
        elif count != 100:
            feed(frames, message | {"data": data | {"u": count - 199}} if count > 200 else message)
        if 100 < count < 120:
            is_lost = True
            assert side(frames, symbol=symbol) is None
        elif count % 7 == 1 or count == 200:
            for name, sign in (("a", 1), ("b", -1)):
                levels = sorted(((Decimal(p), Decimal(s)) for p, s in book[name].items()), reverse=sign < 0)
                assert (len(levels), side(frames, sign, symbol=symbol)) == (200, levels)
            compared += 1
    assert (is_lost, compared > 200) == (True, True)


def test_the_recorded_hyperliquid_book(shared):
    frame = json.loads((shared / "venues/hyperliquid/ws_l2book.jsonl").read_text())
    feed(frames := reader(HyperliquidFrames, "HYPE"), frame)
    for sign, rows in zip((-1, 1), frame["data"]["levels"], strict=True):
        assert side(frames, sign, symbol="HYPE") == [(Decimal(row["px"]), Decimal(row["sz"])) for row in rows]


def test_deltas_insert_change_and_delete_however_a_price_is_written():
    frames = reader(BybitFrames)
    feed(frames, deep(4, [["9", "9"]]))
    assert side(frames) is None
    change = deep(6, [["10.0", "0"], ["9.5", "3"], ["11", "4"]])
    feed(frames, deep(5, [["10", "1"], ["11", "2"]], "snapshot"), change, change)
    assert (side(frames), side(frames, since_ms=11)) == ([(9.5, 3), (11, 4)], None)
    frames.reset()
    assert side(frames) is None


@pytest.mark.parametrize(
    "bad",
    [deep(7, []), deep(3, []), deep(6, [[str(20 + n), "1"] for n in range(400)])]
    + [deep(6, [row]) for row in (["x", "1"], ["nan", "1"], ["12", "-1"], ["12"], [None, "1"], ["0", "1"])],
)
def test_a_broken_book_is_dropped_and_asked_for_again_but_not_in_a_loop(bad):
    frames, snapshot = reader(BybitFrames), deep(5, [["10", "1"]], "snapshot")
    assert sent(frames) == [("subscribe", ["orderbook.1.X", "tickers.X", "publicTrade.X", TOPIC])]
    feed(frames, snapshot, bad, deep(8, [["10", "2"]]))
    assert (side(frames), sent(frames)) == (None, [("unsubscribe", [TOPIC]), ("subscribe", [TOPIC])])
    feed(frames, snapshot)
    assert side(frames) == [(10, 1)]
    feed(frames, bad)
    assert sent(frames) == [("unsubscribe", [TOPIC])]


def test_a_newer_and_better_best_price_goes_in_front():
    bybit, hyperliquid = reader(BybitFrames), reader(HyperliquidFrames)
    top = {"topic": "orderbook.1.X", "type": "snapshot", "ts": 11, "data": {"b": [], "a": [["9", "2"]]}}
    feed(bybit, deep(5, [["10", "1"]], "snapshot"), top)
    bbo = {"channel": "bbo", "data": {"coin": "X", "time": 11, "bbo": [None, {"px": "9", "sz": "2"}]}}
    feed(hyperliquid, l2(10, [10]), bbo)
    assert side(bybit) == side(hyperliquid) == [(9, 2), (10, 1)]
    feed(bybit, deep(6, [], at_ms=12))
    feed(hyperliquid, l2(12, [10]))
    assert side(bybit) == side(hyperliquid) == [(10, 1)]


def test_the_fast_book_stands_in_front_of_the_slow_one():
    frames = reader(HyperliquidFrames)
    sink = feed(frames, l2(20, range(11, 16), "2"), l2(10, range(10, 18)))
    fast = [(price, 2) for price in range(11, 16)]
    assert (side(frames), frames.book("X", 1, 1).at_ms) == ([*fast, (16, 1), (17, 1)], 10)
    assert [quote.at_ms for quote in sink.quotes] == [20]
    assert (side(frames, since_ms=11), side(frames, since_ms=21)) == (fast, None)
    feed(frames, l2(30, [11, 12, "x", 14]))
    assert side(frames) == [(11, 1), (12, 1)]
    frames.reset()
    assert side(frames) is None


def test_the_most_markets_that_a_rulebook_lists_fit_the_venues_limits():
    symbols = [f"COIN{number:03}USDT" for number in range(200)]
    topics = [topic for _, args in sent(reader(BybitFrames, *symbols)) for topic in args]
    assert (len(topics), len(json.dumps(topics, separators=(",", ":"))) <= 21_000) == (800, True)
    assert len(reader(HyperliquidFrames, *symbols, "ONE MORE").requests()) == 1000
