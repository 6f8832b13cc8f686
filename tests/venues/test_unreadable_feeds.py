"""Which frames count as prices, and when their absence is trouble."""

import json

import pytest

from app.clock import Clock
from app.venues.binance.source import BinanceFrames
from app.venues.bybit.frames import BybitFrames
from app.venues.common.frame_watch import CONTROL, DATA, UNKNOWN, FrameWatch
from app.venues.hyperliquid.frames import HyperliquidFrames
from app.venues.kraken.source import KrakenFrames
from tests.support.exchange_clients import Recorder

BOOK = {"topic": "orderbook.1.A", "ts": 1}
FRAMES = {
    "bybit": [
        (BOOK | {"data": {"b": [["1", "1"]], "a": []}}, DATA),
        ({"topic": "tickers.A", "ts": 1, "data": {"markPrice": "1"}}, DATA),
        ({"op": "ping", "ret_msg": "pong", "success": True}, CONTROL),
        ({"op": "subscribe", "success": True}, CONTROL),
        (BOOK | {"data": {"bids": [["1", "1"]]}}, UNKNOWN),
        (BOOK | {"data": {"b": [["one", "1"]]}}, UNKNOWN),
        ({"topic": "tickers.A", "ts": 1, "data": {"mark": "1"}}, UNKNOWN),
    ],
    "hyperliquid": [
        ({"channel": "bbo", "data": {"coin": "A", "time": 1, "bbo": [{"px": "1"}, None]}}, DATA),
        ({"channel": "pong"}, CONTROL),
        ({"channel": "subscriptionResponse", "data": {"subscription": {"coin": "A"}}}, CONTROL),
        ({"channel": "bbo", "data": {"coin": "A", "time": 1, "bbo": [{"price": "1"}, None]}}, UNKNOWN),
        ({"channel": "activeAssetCtx", "data": {"coin": "A", "ctx": {"oracle": "1"}}}, UNKNOWN),
    ],
    "kraken": [
        ({"channel": "ticker", "data": [{"symbol": "A", "bid": 1, "ask": 2}]}, DATA),
        ({"channel": "heartbeat"}, CONTROL),
        ({"method": "subscribe", "success": True}, CONTROL),
        ({"channel": "ticker", "data": [{"symbol": "A", "b": 1}]}, UNKNOWN),
    ],
    "binance": [
        ({"data": {"s": "A", "b": "1", "a": "2"}}, DATA),
        (b"", CONTROL),
        ({"data": {"s": "A", "bid": "1"}}, UNKNOWN),
    ],
}


@pytest.mark.parametrize("venue", FRAMES)
def test_only_a_frame_with_a_price_is_data(venue):
    kinds = {"hyperliquid": HyperliquidFrames, "kraken": KrakenFrames, "binance": BinanceFrames}
    frames = BybitFrames(Clock()) if venue == "bybit" else kinds[venue](Clock())
    (frames.books if venue == "binance" else frames).watch({"A"})
    for frame, kind in [*FRAMES[venue], ({"new": 1}, UNKNOWN), (b"\xff", UNKNOWN), ([], UNKNOWN)]:
        assert frames.feed(frame if isinstance(frame, bytes) else json.dumps(frame), Recorder()) is kind, frame


def test_a_stray_frame_is_no_trouble_and_a_run_of_them_is_shown_short_and_escaped():
    watch, troubles = FrameWatch("bybit"), []
    for second in "u......" + "d" + "uuuuuu" + "d":
        watch.has_data, watch.unknown = second == "d", None if second == "." else b"\x1b[2J\n\xff" + b"x" * 9000
        watch.tick()
        troubles.append(watch.trouble)
    assert [number for number, trouble in enumerate(troubles) if trouble] == [12, 13]
    assert troubles[12].isascii()
    assert troubles[12].isprintable()
    assert len(troubles[12]) < 250
