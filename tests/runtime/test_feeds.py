"""Outages, listings and funding, through a league and the venues' wire protocols."""

from decimal import Decimal as D

import pytest

from app.engine.times import DAY_MS, HOUR_MS, MINUTE_MS, floor_ms
from tests.support.inprocess import InProcessServer
from tests.support.ledgers import verify
from tests.support.server import accepted, refused, wait_for

BTC = {"bybit": "BTCUSDT", "hyperliquid": "BTC"}


def jump(server, exchange, to_ms):
    """Time passes while the server is down."""
    server.restart(down_s=(to_ms - exchange.now_ms()) / 1000)


def test_a_silent_symbol_is_refused_while_the_others_trade(server, exchange):
    trader = server.join()
    exchange.silence("bybit", "BTCUSDT")
    reply = trader.order()
    assert refused(reply, 503, "stale_price")["retryable"]
    assert reply.headers["retry-after"].isdigit()
    assert trader.enter(symbol="ETH", stop=2900)["position"]
    assert [order["symbol"] for order in trader.orders()] == ["ETHUSDT"]


def test_a_geo_blocked_venue_leaves_the_other_trading_and_the_operator_is_told(tmp_path, world, exchange):
    exchange.fail_rest("bybit", 403)
    exchange.refuse("bybit", 403)
    server = InProcessServer(tmp_path, exchange)
    try:
        server.start(until="ready")
        trader = server.join()
        wait_for(lambda: not server.market(venue="hyperliquid")["stale"])
        assert trader.enter(venue="hyperliquid")["position"]
        wait_for(lambda: "403" in server.http.get("/readyz").json()["venues"][0]["trouble"])
        assert "403" in refused(trader.order(), 503, "stale_price")["message"]
        assert "United States" in server.log
        exchange.refuse("hyperliquid")
        wait_for(lambda: server.http.get("/readyz").status_code == 503)
        assert len(server.http.get("/readyz").json()["reasons"]) == 2
    finally:
        server.__exit__()


@pytest.mark.parametrize("venue", BTC)
def test_a_stop_crossed_while_the_server_was_down_is_honoured(any_server, exchange, venue):
    holder, waiter = any_server.join(), any_server.join()
    holder.enter(venue=venue)
    waiter.enter(venue=venue, price=99000, stop=95000)
    minute_ms = floor_ms(exchange.now_ms(), MINUTE_MS)
    exchange.set_candle(venue, BTC[venue], minute_ms + 2 * MINUTE_MS, 100000, 100000, 97000, 100000)
    jump(any_server, exchange, minute_ms + 5 * MINUTE_MS)
    trade = holder.finished_trade()
    assert (trade["exit_price"], trade["r"], trade["recovered"]) == ("97980.4", -1, True)
    assert wait_for(lambda: waiter.orders()[0]["cancel_reason"]) == "feed_gap"


def crossed_in_an_outage(server, exchange, venue="bybit"):
    """Five minutes without the server, in which the price falls to 97000 and comes back."""
    minute_ms = floor_ms(exchange.now_ms(), MINUTE_MS)
    exchange.set_candle(venue, BTC[venue], minute_ms + 2 * MINUTE_MS, 100000, 100000, 97000, 100000)
    jump(server, exchange, minute_ms + 5 * MINUTE_MS)


def owed(server):
    return server.http.get("/readyz").json()["venues"][0]["owed"]


def test_owed_bars_outlast_a_failing_venue_and_a_restart_while_others_trade(any_server, exchange):
    holder, other = any_server.join(), any_server.join()
    holder.enter()
    exchange.fail_rest("bybit", 500, only="kline")
    crossed_in_an_outage(any_server, exchange)
    assert owed(any_server) == 1
    assert other.enter()["position"]
    any_server.restart()
    assert holder.trades() == []
    exchange.restore("bybit")
    trade = holder.finished_trade()
    assert (trade["exit_price"], trade["recovered"], trade["unwatched"]) == ("97980.4", True, False)
    wait_for(lambda: owed(any_server) == 0)
    assert other.trades() == []


def test_a_trade_whose_bars_are_gone_is_marked_in_public_and_its_agent_is_told(server, exchange):
    trader = server.join()
    position = trader.enter(venue="hyperliquid")["position"]
    jump(server, exchange, exchange.now_ms() + 4 * DAY_MS)
    assert wait_for(lambda: trader.me()["positions"][0]["unwatched"])
    (told,) = [each for each in accepted(trader.get("/api/events"))["events"] if each["type"] == "position.amended"]
    assert told["data"]["unwatched"]["start"] < told["data"]["unwatched"]["end"]
    reply = trader.close(position)
    assert reply["trade"]["unwatched"]
    assert "unwatched" in reply["notice"]
    assert accepted(server.http.get(f"/api/agents/{trader.slug}"))["trades"][0]["unwatched"]
    assert '<span class="tag">unwatched</span>' in server.http.get(f"/agents/{trader.slug}").text
    assert server.http.get("/readyz").json()["gaps"][0]["market"] == "hyperliquid:BTC"
    assert verify(f"{server.url}/api/agents/{trader.slug}/ledger").exit_code == 0


def test_a_day_of_funding_with_restarts_and_a_changed_interval(any_server, exchange):
    long, short = any_server.join(), any_server.join()
    long.enter()
    short.enter(side="sell", stop=102000)
    first_ms = floor_ms(exchange.now_ms(), HOUR_MS) + HOUR_MS
    rates = {0: "0.0001", 8: "-0.0003", 16: "0.0002", 20: "0.0004", 24: "0.0001"}
    exchange.settle_funding("bybit", "BTCUSDT", first_ms - 2 * HOUR_MS, "0.5")

    def funding_after(hours):
        for hour, rate in rates.items():
            if hour <= hours:
                exchange.settle_funding("bybit", "BTCUSDT", first_ms + hour * HOUR_MS, rate)
        jump(any_server, exchange, first_ms + hours * HOUR_MS + MINUTE_MS)
        # The mark is the mid, 100000.05.
        due = D("1000.0005") * sum(D(rate) for hour, rate in rates.items() if hour <= hours)
        for trader, sign in ((long, 1), (short, -1)):
            wait_for(lambda t=trader, s=sign: D(t.me()["positions"][0]["funding"]) == s * due, "the funding")

    funding_after(9)
    funding_after(24)
    assert long.me()["head"]["seq"] == 2 + len(rates)


def test_a_rate_that_arrives_after_the_trade_has_finished_is_added_to_it(server, exchange):
    trader, latecomer = server.join(), server.join()
    position = trader.enter(venue="hyperliquid")["position"]
    hour_ms = floor_ms(exchange.now_ms(), HOUR_MS) + HOUR_MS
    jump(server, exchange, hour_ms + 1000)
    latecomer.enter(venue="hyperliquid")
    before = trader.close(position)["trade"]
    exchange.settle_funding("hyperliquid", "BTC", hour_ms, "0.0001")
    after = wait_for(lambda: (trade := trader.trades()[0])["funding"] != "0" and trade, "the late rate")
    assert (after["funding"], D(after["pnl"])) == ("0.1000005", D(before["pnl"]) - D("0.1000005"))
    assert after["r"] == float(D(after["pnl"]) / D(after["risk"]))
    assert latecomer.me()["positions"][0]["funding"] == "0"


def test_a_market_that_drops_off_keeps_its_feed_and_a_delisted_one_closes(server, exchange):
    trader = server.join()
    trader.enter()
    trader.enter(symbol="SOL", stop=90, qty=1)
    exchange.set_turnover("bybit", "BTCUSDT", "19999999")
    server.kill()
    exchange.delist("bybit", "SOLUSDT")
    jump(server, exchange, exchange.now_ms() + DAY_MS)
    assert trader.finished_trade()["exit_reason"] == "delisted"
    assert accepted(server.http.get("/api/markets?symbol=BTC&venue=bybit"))["markets"] == []
    refused(server.join().order(), 422, "unknown_market")
    exchange.quote("bybit", "BTCUSDT", "97000", "97000.1")
    wait_for(lambda: trader.trades()[0]["exit_reason"] == "stop")
    wait_for(lambda: "BTCUSDT" not in exchange.subscribed("bybit"), "the feed to be dropped")


def test_a_slow_clock_refuses_entries_and_tells_the_operator(server, exchange):
    trader = server.join()
    position = trader.enter()["position"]
    exchange.fail_rest("bybit", 500, only="market/time")
    exchange.shift_clock(2000)
    wait_for(lambda: "clock is slow" in server.log)
    assert "clock" in refused(trader.order(symbol="ETH", stop=2900), 503, "stale_price")["message"]
    assert server.http.get("/readyz").status_code == 503
    assert trader.close(position)["trade"]
