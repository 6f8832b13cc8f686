from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import httpx
import pytest

from app.engine.prices import Quote
from app.engine.times import DAY_MS, from_rfc3339
from tests.support.callers import admin
from tests.support.events import open_stream, read_events
from tests.support.exchange import Exchange
from tests.support.inprocess import InProcessServer, World
from tests.support.scrapes import scrape
from tests.support.server import accepted, wait_for


def test_time_passes_only_when_asked(server, world):
    before_ms = world.now_ms()
    assert before_ms - from_rfc3339("2026-03-04T15:00:10Z") < 2000
    accepted(server.http.get("/api/rules"))
    assert world.now_ms() == before_ms
    world.advance(3)
    server.restart(down_s=400 * 86_400)
    assert 0 <= server.league.clock.now_ms() - (before_ms + 3000 + 400 * DAY_MS) < 2000
    assert server.join().enter()["position"]


def test_a_seed_repeats_a_run_of_80_markets(tmp_path):
    def run(name, seed):
        with (
            World(seed=seed, timer_ms=500) as world,
            Exchange(world=world, markets=40) as exchange,
            InProcessServer(tmp_path / name, exchange) as server,
        ):
            assert sum(venue["tradable"] for venue in server.http.get("/readyz").json()["venues"]) == 80
            trader = server.join("Ada")
            trader.enter(why="A salted text")
            exchange.drop("bybit")
            world.advance(1)
            server.restart()
            exchange.quote("bybit", "BTCUSDT", "97000", "97000.1")
            assert trader.finished_trade()["exit_reason"] == "stop"
            return trader.key, server.http.get("/api/agents/ada/ledger").text, world.now_ms()

    first = run("a", 1)
    assert run("b", 1) == first
    assert run("c", 2) != first


def test_two_leagues_in_one_process_share_nothing(tmp_path, server, exchange):
    with InProcessServer(tmp_path / "other", exchange, {"LEAGUE_VENUES": "bybit"}) as other:
        trader, namesake = server.join("Ada"), other.join("Ada")
        trader.enter()
        assert namesake.me()["positions"] == []
        assert other.http.get("/api/me", headers=trader.headers).status_code == 401
        assert ("hyperliquid" in server.log, "hyperliquid" in other.log) == (True, False)
        assert [scrape(each)["league_ledger_entries_total"] for each in (server, other)] == [2, 1]

        exchange.silence("bybit", "ETHUSDT")
        with ThreadPoolExecutor(1) as pool:
            pool.submit(trader.order, symbol="ETH", stop=2900)
            wait_for(lambda: scrape(server)["league_queue_depth"] == 1, timeout_s=10_000, longest_pause_s=0.001)
            assert scrape(other)["league_queue_depth"] == 0
            server.kill()
        assert namesake.enter()["position"]


@pytest.mark.parametrize("stored", [False, True])
def test_a_commit_can_fail_or_lose_its_reply(any_server, stored):
    trader = any_server.join()
    position = trader.enter()["position"]
    any_server.database.fail_commits(stored=stored)
    path = f"/api/positions/{position['id']}"
    assert trader.patch(path, stop="99000").status_code == 503
    any_server.wait_trading()
    assert trader.me()["positions"][0]["stop"] == ("99000" if stored else "98000")


@pytest.mark.parametrize(("ending", "trades"), [("_stop", 1), ("_kill", 0)])
def test_a_kill_loses_the_last_commit_and_a_stop_does_not(any_server, world, ending, trades):
    trader = any_server.join()
    trader.enter()

    async def stop_out_and_end():
        engine, now_ms = any_server.league.gateway.engine, world.now_ms()
        engine.on_quote(Quote("bybit:BTCUSDT", now_ms, Decimal(97000), Decimal(97001)), now_ms)
        await getattr(any_server, ending)()

    world.advance(0.01)
    world.run(stop_out_and_end)
    with pytest.raises(httpx.ConnectError):
        trader.me()
    any_server.start()
    assert len(trader.trades()) == trades


def test_the_machines_clock_steps_apart_from_the_true_time(server, world):
    server.machine.error_ms = 3 * DAY_MS
    world.advance(2)
    assert "has stepped" in server.log
    assert server.league.clock.now_ms() == world.now_ms()


def test_a_real_client_is_served_and_time_flows_for_it(server):
    trader = server.join()
    with (
        httpx.Client(base_url=server.url, trust_env=False) as http,
        open_stream(server, trader.headers, "after=1") as socket,
    ):
        trader.http = http
        trader.enter()
        assert read_events(socket, 1)[0]["type"] == "order.filled"


def test_commands_and_nights_go_by_the_worlds_time(server, world):
    trader = server.join()
    trader.close(trader.enter()["position"])
    admin(server, "block", trader.slug)
    assert "2026-03-04" in admin(server, "blocks")
    server.restart(down_s=86_400)
    wait_for(lambda: "Published the scores as of 2026-03-05T00:00:00" in server.log)
