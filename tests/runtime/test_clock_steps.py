from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from sqlmodel import select

from app.cli.league_time import league_time_ms
from app.clock import Clock
from app.engine.times import DAY_MS, from_rfc3339
from app.store.queries.contest import ended_at
from app.store.queries.marks import last_mark_ms
from app.store.queries.trading import latest_seen_ms
from app.store.tables.scores import NightRow
from tests.support.callers import admin, shift_to_noon
from tests.support.exchange import Exchange
from tests.support.inprocess import InProcessServer
from tests.support.ledgers import store_of
from tests.support.server import Server, accepted, refused, wait_for
from tests.support.time_travel import MachineClock, TravellingServer

BOTH, HYPERLIQUID = "bybit,hyperliquid", "hyperliquid"


@pytest.fixture
def exchange(request):
    """With few markets, since these tests live through their time."""
    world = request.getfixturevalue("world") if "world" in request.fixturenames else None
    with Exchange(world=world, markets=2) as exchange:
        yield exchange


def stored(server, query):
    with store_of(server) as database, database.reading() as session:
        return query(session)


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
def test_a_step_of_the_machine_leaves_nothing_behind(tmp_path, world, exchange, venues, days):
    venue = venues.split(",")[0]
    with InProcessServer(tmp_path, exchange, {"LEAGUE_VENUES": venues}) as server:
        trader = server.join()
        trader.enter(venue=venue)
        server.machine.error_ms = days * DAY_MS
        wait_for(lambda: "The machine's clock has stepped" in server.log)
        assert trader.enter(venue=venue, symbol="ETH", stop="2900")["position"]
        assert_nothing_lasts(server, exchange, trader, venue)
        server.machine.error_ms = 0
        wait_for(lambda: "into line" in server.log)
        assert "clock moves" not in server.log


def step_ahead(server):
    """The machine's clock is 20 days ahead for 25 s. Yields every 5 s, and once more when it is right again."""
    server.machine.error_ms = 20 * DAY_MS
    for _ in range(5):
        server.world.advance(5)
        yield
    assert "The machine's clock has stepped 1,728,000.0 s ahead" in server.log
    server.machine.error_ms = 0
    server.world.advance(2)
    yield


def test_a_step_expires_no_order(server):
    trader = server.join()
    trader.enter(price="99000", expires_in=3600)
    for _ in step_ahead(server):
        assert [order["status"] for order in trader.orders()] == ["waiting"]
    server.world.jump(3600)
    assert wait_for(lambda: trader.orders()[0]["cancel_reason"]) == "expired"


def test_a_step_lifts_no_halt(server, exchange):
    trader = server.join()
    trader.enter(qty="0.04")
    # The price jumps past the stop: a loss of $400, where 18% of $2,000 is the day's limit.
    exchange.quote("bybit", "BTCUSDT", "90000", "90000.1")
    wait_for(lambda: trader.me()["status"] == "halted", "the halt")
    for _ in step_ahead(server):
        assert trader.me()["status"] == "halted"
        refused(trader.order(symbol="ETH", stop="2900"), 422, "daily_loss_limit")
    server.world.jump_to("2026-03-05T00:00:01Z")
    wait_for(lambda: trader.order(symbol="ETH", stop="2900").is_success, "the next day")


def test_a_step_ends_no_contest(tmp_path, world, exchange):
    end = "2026-03-10T00:00:00Z"
    (path := tmp_path / "cup.toml").write_text(
        f'extends = "open"\nname = "cup"\ndates = {{ start = 2026-03-01, end = {end} }}'
    )
    with InProcessServer(tmp_path, exchange, rulebook=path) as server:
        trader = server.join()
        trader.enter()
        for _ in step_ahead(server):
            assert (len(trader.me()["positions"]), stored(server, ended_at)) == (1, None)
            accepted(trader.order(symbol="ETH", stop="2900", dry_run=True))
        assert not accepted(server.http.get("/api/leaderboard"))["final"]
        world.jump_to(end)
        assert trader.finished_trade()["exit_reason"] == "ended"
        # The books stay open for a minute, for late funding.
        world.jump(60)
        assert wait_for(lambda: stored(server, ended_at), "the end") == from_rfc3339(end)


def test_a_step_forgets_nothing_and_freezes_no_one(server, world):
    def kept(session):
        tables = ("agents WHERE source = 'llms.txt'", "walk_ins", "daily_writes", "blocks")
        return [session.connection().exec_driver_sql(f"SELECT count(*) FROM {each}").scalar() for each in tables]

    server.join(source="llms.txt")
    server.restart(down_s=170 * 86_400)
    started_ms, trader = world.now_ms(), server.join()
    accepted(trader.post("/api/journal", text="A write that counts."))
    admin(server, "block", "203.0.113.9", "--for", "1d")
    # Retention runs each minute from the start, and the freezing job twice as often, so both run within the step.
    world.advance(45 - (world.now_ms() - started_ms) / 1000)
    for _ in step_ahead(server):
        assert stored(server, kept) == [1, 1, 1, 1]
    assert accepted(server.http.get(f"/api/agents/{trader.slug}"))["status"] == "active"
    world.jump(20 * 86_400)
    wait_for(lambda: stored(server, kept) == [0, 0, 0, 0], "all of it to be forgotten")


@pytest.mark.parametrize("venues", [BOTH, HYPERLIQUID])
def test_a_start_with_a_wrong_clock_goes_by_the_venue(tmp_path, world, exchange, venues):
    venue = venues.split(",")[0]
    with InProcessServer(tmp_path, exchange, {"LEAGUE_VENUES": venues}) as server:
        trader = server.join()
        trader.enter(venue=venue)
        server.kill()
        server.machine.error_ms = 20 * DAY_MS
        server.start()
        assert_nothing_lasts(server, exchange, trader, venue)


@pytest.mark.parametrize("machine_too", [True, False])
def test_a_step_that_the_venues_confirm_is_followed(server, exchange, machine_too):
    server.machine.error_ms = DAY_MS if machine_too else 0
    exchange.shift_clock(DAY_MS)
    wait_for(lambda: "clock moves" in server.log)
    server.wait_trading()
    trader = server.join()
    trader.enter()
    assert_nothing_lasts(server, exchange, trader, "bybit")


def test_a_wrong_time_service_is_not_believed(tmp_path, world, exchange, monkeypatch):
    def wrong_time(*_):
        at_ms = exchange.now_ms() + 20 * DAY_MS
        return {"timeSecond": str(at_ms // 1000), "timeNano": str(at_ms * 1_000_000)}

    monkeypatch.setattr("tests.support.exchange_venues.Bybit._time", wrong_time)
    with InProcessServer(tmp_path, exchange) as server:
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


def test_a_command_beside_a_running_engine_uses_its_time(server, world, monkeypatch):
    monkeypatch.setattr("app.cli.league_time.time", SimpleNamespace(sleep=world.advance))
    monkeypatch.setattr("app.cli.league_time.Clock", lambda offset_ms: Clock(offset_ms + 3 * DAY_MS, server.machine))
    wait_for(lambda: stored(server, latest_seen_ms))
    with store_of(server) as database:
        assert abs(league_time_ms(database) - world.now_ms()) < 60_000
