import time
from contextlib import ExitStack, closing

import pytest
from sqlmodel import select

from app.cli.league_time import league_time_ms
from app.engine.times import DAY_MS, from_rfc3339
from app.settings import Settings
from app.store.opening import open_store
from app.store.queries.marks import last_mark_ms
from app.store.queries.trading import latest_seen_ms
from app.store.tables.scores import NightRow
from tests.support.callers import shift_to_noon
from tests.support.server import Server, wait_for
from tests.support.time_travel import MachineClock, TravellingServer

BOTH, HYPERLIQUID = "bybit,hyperliquid", "hyperliquid"


def store_of(server):
    return closing(open_store(Settings(database_url=server.env.get("LEAGUE_DATABASE_URL")), server.data_dir))


def assert_nothing_lasts(server, exchange, trader, venue):
    """The stop of its one position still fills at the true time, and nothing stored lies ahead of that."""
    exchange.quote(venue, "BTCUSDT" if venue == "bybit" else "BTC", "97000", "97001")
    trade = trader.finished_trade()
    assert trade["exit_reason"] == "stop"
    assert abs(from_rfc3339(trade["closed_at"]) - exchange.now_ms()) < 60_000
    with store_of(server) as database, database.reading() as session:
        nights_ms = [night.cutoff_ms for night in session.exec(select(NightRow))]
        assert max(latest_seen_ms(session), last_mark_ms(session), *nights_ms) <= exchange.now_ms() + 1000
    assert "Traceback" not in server.log


@pytest.mark.parametrize(("venues", "days"), [(BOTH, 20), (HYPERLIQUID, 3), (BOTH, -3)])
def test_a_step_of_the_machine_leaves_nothing_behind(tmp_path, exchange, venues, days):
    clock, venue = MachineClock(tmp_path), venues.split(",")[0]
    with TravellingServer(clock, tmp_path, exchange.env | {"LEAGUE_VENUES": venues}) as server:
        trader = server.join()
        trader.enter(venue=venue)
        clock.set_error(days * DAY_MS)
        wait_for(lambda: "The machine's clock has stepped" in server.log)
        assert trader.enter(venue=venue, symbol="ETH", stop="2900")["position"]
        assert_nothing_lasts(server, exchange, trader, venue)
        clock.set_error(0)
        wait_for(lambda: "into line" in server.log)
        assert "clock moves" not in server.log


@pytest.mark.parametrize("venues", [BOTH, HYPERLIQUID])
def test_a_start_with_a_wrong_clock_goes_by_the_venue(tmp_path, exchange, venues):
    clock, venue = MachineClock(tmp_path), venues.split(",")[0]
    with TravellingServer(clock, tmp_path, exchange.env | {"LEAGUE_VENUES": venues}) as server:
        trader = server.join()
        trader.enter(venue=venue)
        server.kill()
        clock.set_error(20 * DAY_MS)
        server.start()
        assert_nothing_lasts(server, exchange, trader, venue)


@pytest.mark.parametrize("machine_too", [True, False])
def test_a_step_that_the_venues_confirm_is_followed(tmp_path, exchange, machine_too):
    clock = MachineClock(tmp_path)
    with TravellingServer(clock, tmp_path, exchange.env) as server:
        clock.set_error(DAY_MS if machine_too else 0)
        exchange.shift_clock(DAY_MS)
        wait_for(lambda: "clock moves" in server.log)
        server.wait_trading()
        trader = server.join()
        trader.enter()
        assert_nothing_lasts(server, exchange, trader, "bybit")


def test_a_wrong_time_service_is_not_believed(tmp_path, exchange, monkeypatch):
    def wrong_time(*_):
        at_ms = exchange.now_ms() + 20 * DAY_MS
        return {"timeSecond": str(at_ms // 1000), "timeNano": str(at_ms * 1_000_000)}

    monkeypatch.setattr("tests.support.exchange_venues.Bybit._time", wrong_time)
    with Server(tmp_path, exchange.env) as server:
        trader = server.join()
        trader.enter()
        wait_for(lambda: "time service asks for a step" in server.log)
        assert_nothing_lasts(server, exchange, trader, "bybit")


def test_api_and_jobs_keep_the_engines_time(tmp_path, exchange, postgres_url, redis_url):
    shift_to_noon(exchange)
    clock = MachineClock(tmp_path)
    env = exchange.env | {"LEAGUE_DATABASE_URL": postgres_url, "LEAGUE_REDIS_URL": redis_url}
    with ExitStack() as stack:
        stack.enter_context(Server(tmp_path, env, "--role", "engine"))
        api, jobs = (
            stack.enter_context(TravellingServer(clock, tmp_path, env, "--role", role)) for role in ("api", "jobs")
        )
        trader = api.join()
        clock.set_error(20 * DAY_MS)
        wait_for(lambda: all("has stepped" in server.log for server in (api, jobs)))
        clock.set_error(-20 * DAY_MS)
        trader.enter()
        assert_nothing_lasts(api, exchange, trader, "bybit")


def test_a_command_beside_a_running_engine_uses_its_time(real_server, exchange, monkeypatch):
    with store_of(real_server) as database:
        wait_for(lambda: _has_prices(database))
        monkeypatch.setattr("app.clock.Clock.now_ms", lambda _: time.time_ns() // 1_000_000 + 3 * DAY_MS)
        assert abs(league_time_ms(database) - exchange.now_ms()) < 60_000


def _has_prices(database):
    with database.reading() as session:
        return latest_seen_ms(session)
