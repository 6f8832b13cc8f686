"""The rulebook's worked example, to the digit, through HTTP and the venue's wire protocol."""

from decimal import Decimal

import pytest

from tests.support.server import wait_for


@pytest.fixture
def trader(any_server):
    trader = any_server.join()
    reply = trader.enter(qty="0.010", stop="98000", target="104000")
    fill = reply["order"]["fill"]
    assert (fill["ask"], fill["price"], fill["fee"]) == ("100000.1", "100020.10002", "0.55011055")
    assert reply["position"]["risk"] == "21.48600295"
    return trader


def check(trader, exit_price, exit_fee, funding, net, r):
    trade = trader.finished_trade()
    assert (trade["exit_price"], trade["funding"], trade["pnl"]) == (exit_price, funding, net)
    assert trader.orders()[0]["fill"]["fee"] == exit_fee
    assert round(trade["r"], 6) == r
    assert Decimal(trader.me()["balance"]) == 2000 + Decimal(net)


def test_a_clean_stop_out_is_minus_one_r(trader, exchange):
    exchange.quote("bybit", "BTCUSDT", "98000", "98000.1")
    check(trader, "97980.4", "0.5388922", "0", "-21.48600295", -1)


def test_a_stop_fills_at_the_quote_that_jumped_past_it(trader, exchange):
    exchange.quote("bybit", "BTCUSDT", "95000", "95000.1")
    check(trader, "94981", "0.5223955", "0", "-51.46350625", -2.395211)


def test_funding_and_then_a_trade_through_the_target(trader, exchange):
    exchange.mark("bybit", "BTCUSDT", "101000")
    settled_ms = exchange.now_ms() + 300
    exchange.announce_funding("bybit", "BTCUSDT", settled_ms)
    exchange.settle_funding("bybit", "BTCUSDT", settled_ms, "0.0001")
    wait_for(lambda: trader.me()["positions"][0]["funding"] != "0", "funding")
    exchange.trade("bybit", "BTCUSDT", "104000.1")
    check(trader, "104000", "0.208", "0.101", "38.93988925", 1.812338)
