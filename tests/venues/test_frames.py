"""The frame parsers, on frames written for the purpose."""

import json
from decimal import Decimal

import pytest

from app.venues.bybit.frames import BybitFrames
from app.venues.hyperliquid.frames import HyperliquidFrames
from app.venues.source import FundingOutlook
from tests.support.exchange_clients import Recorder, SetClock

T = 1_800_000_000_000


def parser_of(venue):
    parser = BybitFrames(SetClock(T)) if venue == "bybit" else HyperliquidFrames(SetClock(T))
    parser.watch({"X"})
    return parser


def feed(parser, *frames):
    sink = Recorder()
    for frame in frames:
        parser.feed(frame if isinstance(frame, bytes) else json.dumps(frame), sink)
    return sink


def sides(sink):
    return [(str(quote.bid), str(quote.ask)) for quote in sink.quotes]


def ticker(at_ms=T, kind="delta", **fields):
    return {"topic": "tickers.X", "type": kind, "ts": at_ms, "data": fields}


def book(bids, asks, at_ms=T, kind="snapshot"):
    return {"topic": "orderbook.1.X", "type": kind, "ts": at_ms, "data": {"b": bids, "a": asks}}


def top(venue, bid, ask):
    if venue == "bybit":
        return book([[bid, "1"]], [[ask, "1"]])
    return {"channel": "bbo", "data": {"coin": "X", "time": T, "bbo": [{"px": bid}, {"px": ask}]}}


@pytest.mark.parametrize("venue", ["bybit", "hyperliquid"])
@pytest.mark.parametrize(
    ("raw", "read"),
    [("", "0"), (None, "0"), ("-1", "-1"), (9.1, "9.1"), (9, "9")]
    + [(raw, "NaN") for raw in ("abc", "sNaN", "Infinity", "1e999999")],
)
def test_bad_prices_are_passed_on_for_the_engine_to_judge(venue, raw, read):
    assert sides(feed(parser_of(venue), top(venue, raw, "10"))) == [(read, "10")]


@pytest.mark.parametrize("venue", ["bybit", "hyperliquid"])
def test_junk_gives_nothing_and_raises_nothing(venue):
    good = json.dumps(top(venue, "9", "10")).encode()
    junk = [b"", b"hello", b"\xff\xfe", b"[]", b"null", b"{}", b'{"topic":"\xff"}', b'{"x":' + b"[" * 100_000]
    unstamped, unwatched = good.replace(str(T).encode(), b"0"), good.replace(b"X", b"Y")
    cut = [good[:length] for length in range(len(good))]
    assert sides(feed(parser_of(venue), *junk, *cut, unstamped, unwatched, good)) == [("9", "10")]


def test_ticker_deltas_merge_and_a_snapshot_or_a_disconnect_forgets():
    parser = parser_of("bybit")
    first = ticker(kind="snapshot", bid1Price="9", ask1Price="10", fundingRate="0", nextFundingTime=str(T + 5))
    sink = feed(parser, first, ticker(ask1Price="11"), ticker(markPrice="9.5"), ticker(bid1Size="3"))
    assert sides(sink) == [("9", "10"), ("9", "11"), ("9", "11")]
    assert parser.outlook("X") == FundingOutlook(Decimal(0), T + 5)
    assert sides(feed(parser, ticker(kind="snapshot", bid1Price="8"))) == [("8", "0")]
    parser.reset()
    assert sides(feed(parser, ticker(ask1Price="12"))) == [("0", "12")]
    assert parser.outlook("X") == FundingOutlook()


def test_a_ticker_stands_in_only_for_a_book_that_has_stopped():
    quote = {"bid1Price": "9", "ask1Price": "10"}
    frames = book([["9", "1"]], [["10", "1"]]), ticker(T + 3100, **quote), ticker(T + 6000, **quote)
    quotes = feed(parser_of("bybit"), *frames).quotes
    assert [(quote.channel, quote.at_ms) for quote in quotes] == [("orderbook", T), ("tickers", T + 6000)]


def test_an_empty_side_is_zero_in_a_snapshot_and_unchanged_in_a_delta():
    frames = (
        book([["9", "1"]], []),
        book([], [["11", "0"], ["10", "1"]], kind="delta"),
        book([["9", "0"]], [], kind="delta"),
    )
    assert sides(feed(parser_of("bybit"), *frames)) == [("9", "0"), ("9", "10"), ("0", "10")]


def test_only_ordinary_trades_are_prints():
    rows = [{"p": "1", "BT": True}, {"p": "2", "RPI": True}, {"p": "0"}, {"p": "NaN"}, {"p": "5"}]
    frame = {"topic": "publicTrade.X", "ts": T + 9, "data": [{"T": T, **row} for row in rows]}
    assert [(trade.at_ms, trade.price) for trade in feed(parser_of("bybit"), frame).prints] == [(T, 5)]


def asked(parser):
    return [(request["op"], request["args"]) for request in map(json.loads, parser.requests())]


@pytest.mark.parametrize("echoes_id", [True, False])
def test_a_refused_request_is_repeated_topic_by_topic(echoes_id, caplog):
    def refusal(request_id, text):
        return {"op": "subscribe", "success": False, "req_id": request_id if echoes_id else "", "ret_msg": text}

    parser = parser_of("bybit")
    topics = ["orderbook.1.X", "tickers.X", "publicTrade.X"]
    assert asked(parser) == [("subscribe", topics)]
    feed(parser, {"op": "ping", "success": True, "ret_msg": "pong"}, refusal("1", "error:handler not found"))
    assert asked(parser) == [("subscribe", [topic]) for topic in topics]
    feed(parser, refusal("2", "error:handler not found"), refusal("3", "error:already subscribed"))
    assert asked(parser) == []
    assert ["orderbook.1.X" in message for message in caplog.messages] == [True]


def test_a_symbol_dropped_and_watched_again_gets_a_new_snapshot():
    parser = parser_of("bybit")
    parser.requests()
    parser.watch(set())
    parser.watch({"X"})
    assert [operation for operation, _ in asked(parser)] == ["unsubscribe"] * 3 + ["subscribe"]


def test_subscriptions_stay_within_each_venues_limit():
    bybit, hyperliquid = parser_of("bybit"), parser_of("hyperliquid")
    for parser in (bybit, hyperliquid):
        parser.watch({f"COIN{n}USDT" for n in range(900)})
    assert 15_000 < sum(len(topic) for _, topics in asked(bybit) for topic in topics) <= 21_000
    assert len(hyperliquid.requests()) == 1000
