"""The roles apart: any API process serves any agent, and a standby takes over."""

import os
import signal

import pytest

from tests.runtime.test_venues import candles, poll_until_refused
from tests.support.server import Server, Trader, accepted, refused, wait_for
from tests.support.topology import Topology, leads


@pytest.fixture
def env(exchange, postgres_url, redis_url):
    return exchange.env | {"LEAGUE_DATABASE_URL": postgres_url, "LEAGUE_REDIS_URL": redis_url}


def through(api, trader):
    return Trader(api.http, {"key": trader.key, "agent": {"slug": trader.slug, "name": trader.name}})


def until_accepted(send):
    return wait_for(lambda: (reply := send()).is_success and reply.json(), "a command to be accepted")


def test_every_api_process_gives_the_same_league(tmp_path, env, exchange):
    with Topology(tmp_path, env | {"LEAGUE_EXPORT_RATE": "2/minute"}, jobs=2) as league:
        here = league.apis[0].join()
        there = through(league.apis[1], here)
        entered = here.enter(client_order_id="once", why="Shared.")
        assert entered["order"]["fill"]["price"] == "100020.10002"
        assert there.enter(client_order_id="once", why="Shared.") == entered | {"replayed": True}
        assert refused(there.order(symbol="ETH", stop=2000, qty=1), 422, "position_risk_limit")["hint"]
        assert len(accepted(there.get("/api/candles", symbol="BTC", interval="1m", limit=5))["candles"]) == 5
        (past,) = accepted(there.get("/api/candles", symbol="BTC", interval="1d", end="2025-06-02", limit=1))["candles"]
        assert past["time"] == "2025-06-01T00:00:00.000Z"
        assert refused(poll_until_refused(exchange, there.get), 429, "rate_limited")["retryable"]
        assert refused(candles(here.get, "BTC", "4h"), 429, "rate_limited"), "one share, through any process"
        assert candles(league.apis[0].join().get, "BTC", "4h").is_success

        exchange.quote("bybit", "BTCUSDT", "98000", "98000.1")
        assert accepted(there.get("/api/events", after=2, wait=20))["events"][0]["type"] == "order.filled"
        wait_for(
            lambda: (one := here.get("/api/snapshot")).is_success and one.content == there.get("/api/snapshot").content
        )
        exports = [trader.get("/api/export/trades", agent=here.slug).status_code for trader in (here, there, here)]
        assert exports == [200, 200, 429]

        assert [leads(engine, "engine") for engine in league.engines] == [True, False]
        assert "standing by" in league.engines[1].http.get("/readyz").text
        assert league.engines[0].http.get("/api/markets").status_code == 404
        assert [leads(worker, "jobs") for worker in league.jobs] == [True, False]
        assert league.jobs[0].stop() == 0
        wait_for(lambda: leads(league.jobs[1], "jobs"), "the other worker to take the jobs")


def test_a_standby_takes_over_from_a_paused_engine_which_stands_by_on_waking(tmp_path, env, exchange):
    with Topology(tmp_path, env, apis=1, jobs=0) as league:
        first, second = league.engines
        trader = league.apis[0].join()
        position = trader.enter()["position"]
        os.kill(first.process.pid, signal.SIGSTOP)
        try:
            until_accepted(lambda: trader.post(f"/api/positions/{position['id']}/close", client_order_id="out"))
        finally:
            os.kill(first.process.pid, signal.SIGCONT)
        wait_for(lambda: not leads(first, "engine"), "the woken engine to stand by")
        trader.enter(trail_pct=1)
        exchange.quote("bybit", "BTCUSDT", "103000", "103000.1")
        wait_for(lambda: trader.me()["positions"][0]["stop"] == "101970", "the stop to trail")

        second.kill()
        # Only the trailed stop is above this bid.
        exchange.quote("bybit", "BTCUSDT", "101000", "101000.1")
        wait_for(lambda: [trade["exit_reason"] for trade in trader.trades()] == ["stop", "close"], "the stop")


def test_without_redis_commands_are_refused_and_stops_still_fire(tmp_path, env, exchange, redis_server):
    with Topology(tmp_path, env, apis=1, engines=1, jobs=0) as league:
        trader = league.apis[0].join()
        trader.enter()
        redis_server.stop()
        refused(trader.order(symbol="ETH", stop=2900), 503, "unavailable")
        exchange.quote("bybit", "BTCUSDT", "98000", "98000.1")
        assert trader.finished_trade()["r"] == -1
        redis_server.start()
        until_accepted(lambda: trader.order(symbol="ETH", stop=2900, client_order_id="again"))
        redis_server.flush()
        assert trader.enter(symbol="SOL", stop=90, qty=1)["position"]


def test_a_role_alone_needs_postgres_and_redis(tmp_path, exchange):
    server = Server(tmp_path, exchange.env)
    with server.http:
        result = server.run("serve", "--role", "api")
    assert (result.returncode, "LEAGUE_REDIS_URL" in result.stderr) == (1, True)
