"""Rate limits, funding backlogs, stock perpetuals and unreadable feeds, through a real server."""

import itertools
from decimal import Decimal

import pytest

from app.engine.times import HOUR_MS, INTERVALS_MS, MINUTE_MS, floor_ms
from tests.runtime.test_feeds import jump
from tests.support.server import accepted, refused, wait_for


def candles(get, symbol, interval):
    return get("/api/candles", venue="hyperliquid", symbol=symbol, interval=interval)


def poll_until_refused(exchange, get):
    for symbol, interval in itertools.product(exchange.symbols("hyperliquid")[1:], INTERVALS_MS):
        if not (reply := candles(get, symbol, interval)).is_success:
            return reply
    pytest.fail("110 series cannot fit in a minute's limit")


def test_a_reader_past_its_share_gets_429_and_another_at_its_address_gets_candles(server, exchange):
    greedy, modest = server.join(), server.join()
    reply = poll_until_refused(exchange, greedy.get)
    assert "your share" in refused(reply, 429, "rate_limited")["message"]
    assert 1 <= int(reply.headers["retry-after"]) <= 61
    assert len(accepted(candles(modest.get, "BTC", "4h"))["candles"]) == 100
    assert not exchange.excesses("hyperliquid")


def test_restarts_do_not_renew_the_limit(server, exchange):
    for _ in range(3):
        assert poll_until_refused(exchange, lambda path, **query: server.http.get(path, params=query)).status_code in (
            429,
            503,
        )
        server.kill()
        server.start()
    assert 900 < exchange.peak_weight("hyperliquid") <= 1200


def test_96_hours_down_books_96_settlements(server, exchange):
    trader = server.join()
    trader.enter(venue="hyperliquid")
    hour_ms = floor_ms(exchange.now_ms(), HOUR_MS)
    for hours in range(1, 97):
        exchange.settle_funding("hyperliquid", "BTC", hour_ms + hours * HOUR_MS, "0.0001")
    jump(server, exchange, hour_ms + 96 * HOUR_MS + MINUTE_MS)
    # 0.01 BTC at a mid of 100000.5.
    wait_for(lambda: Decimal(trader.me()["positions"][0]["funding"]) == 96 * Decimal("0.1000005"), "the funding")


def test_a_stock_perpetual_that_is_already_held_is_unlisted_and_runs_on(server, exchange):
    trader = server.join()
    trader.enter(symbol="SOL", stop=90, qty=1)
    server.kill()
    exchange.add_market("bybit", "SOLUSDT", "100", "100.01", step="0.1", symbol_type="stock")
    server.start()
    wait_for(lambda: accepted(server.http.get("/api/markets?symbol=SOL&venue=bybit"))["markets"] == [])
    exchange.wait_subscribed("bybit", "SOLUSDT")
    exchange.quote("bybit", "SOLUSDT", "89", "89.01")
    assert trader.finished_trade()["exit_reason"] == "stop"


def test_an_unreadable_feed_shows_in_readyz_until_it_mends(server, exchange):
    def trouble():
        exchange.send_raw("bybit", {"v6": {"bid": 1}})
        return server.http.get("/readyz").json()["venues"][0]["trouble"]

    for symbol in exchange.symbols("bybit"):
        exchange.silence("bybit", symbol)
    assert '{"v6":{"bid":1}}' in wait_for(trouble)
    exchange.silence("bybit", "BTCUSDT", False)
    wait_for(lambda: trouble() is None)
    assert server.log.count("unknown shape") == 1
