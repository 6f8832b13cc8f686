"""A run outlasts its process, is the same from any process, and expires."""

import asyncio
from itertools import cycle

import httpx
import pytest
from msgspec.structs import replace

from app.access.call import Call
from app.engine.times import DAY_MS, MINUTE_MS, rfc3339
from app.exports.downloads import Downloads
from app.market.history import History
from app.practice.runs import Runs
from app.store.db.database import StoreError
from app.store.queries.agents import Agent
from app.store.queries.price_history import save_series
from tests.support.events import store_of
from tests.support.inprocess import InProcessServer
from tests.support.practice import BTC, FIRST_MS, Player, simulated, store_history
from tests.support.server import accepted, refused, wait_for
from tests.support.topology import Topology

START_MS = FIRST_MS + DAY_MS
HISTORY = History(simulated().label, [simulated().series_between(BTC, FIRST_MS, FIRST_MS + 2 * DAY_MS)])


def new_player(server):
    store_history(server, HISTORY)
    return Player(server.join(), start=rfc3339(START_MS))


def rows_in(server, table):
    with store_of(server) as database, database.reading() as session:
        return session.connection().exec_driver_sql(f"SELECT count(*) FROM {table}").scalar_one()


def as_another_process(server, runs=None):
    """From now on the league has another memory of its runs. Returns the one that it had."""
    league = server.league
    former = league.singleton(Runs)
    league.provide(Runs, runs or server.world.run(Runs, league))
    return former


def test_a_run_is_the_same_whoever_serves_each_call(any_server, monkeypatch):
    def play(player, between):
        for step in (
            lambda: player.buy(stop=0.9, trail_pct=5, client_order_id="in"),
            lambda: player.post("/api/journal", text="Remember 'this' ✓"),
            lambda: player.advance(9 * 3600, client_order_id="on"),
            lambda: player.post("/api/decisions", action="hold", cost="0.25"),
            lambda: player.close(player.me()["positions"][0], fraction=0.5),
            lambda: player.advance(9 * 3600, client_order_id="on"),
            lambda: player.advance(1800),
        ):
            step()
            between()
        return player.get("/api/journal").text, player.finish(), player.ledger()

    first = new_player(any_server)
    trader = any_server.join("Twice")
    steady = play(Player(trader, start=rfc3339(START_MS), seed=1), lambda: None)
    # So that images replace steps on the way.
    monkeypatch.setattr("app.practice.database._LEAST_STEP_BYTES", 0)
    others = [None]
    moved = play(
        Player(trader, start=rfc3339(START_MS), seed=1),
        lambda: others.append(as_another_process(any_server, others.pop())),
    )
    assert moved == steady

    held = first.buy(stop=0.9)["position"]
    now = first.advance()["now"]
    any_server.restart()
    assert ([each["id"] for each in first.me()["positions"]], first.advance(60)["now"] > now) == ([held["id"]], True)


def test_two_processes_that_advance_at_once_both_count(any_server):
    player = new_player(any_server)
    player.buy(stop=0.5)
    copies = [as_another_process(any_server), any_server.league.singleton(Runs)]
    entering = Runs.enter

    async def both():
        async def enter(_, call):
            return await entering(copies.pop(), call)

        any_server.league.provide(Runs, type("Either", (), {"enter": enter})())
        request = httpx.Request("POST", f"{player.run['url']}/api/advance", headers=player.headers)
        return await asyncio.gather(*(any_server.request(request) for _ in range(2)))

    replies = any_server.world.run(both)
    assert sorted(accepted(httpx.Response(200, content=each.read()))["now"][11:13] for each in replies) == ["01", "02"]


@pytest.mark.parametrize("stored", [False, True])
def test_a_step_that_fails_to_be_stored_is_not_shown(server, monkeypatch, stored):
    player, write = new_player(server), server.database.write_once

    async def failing(change, *args):
        if stored:
            await write(change, *args)
        raise StoreError("the test made this write fail")

    with monkeypatch.context() as patch:
        patch.setattr(server.database, "write_once", failing)
        refused(player.post("/api/advance", client_order_id="once"), 503, "unavailable")
    assert accepted(player.get("/api/run"))["run"]["now"][11:13] == ("01" if stored else "00")
    again = player.advance(client_order_id="once")
    assert (again["now"][11:13], again["replayed"]) == ("01", stored)


def test_an_idle_run_expires_and_a_result_is_kept_longer(server):
    idle = new_player(server)
    ended = Player(server.join(), start=rfc3339(START_MS))
    ended.finish()
    server.restart(down_s=7 * 86_400)
    assert "expires after 7 days" in refused(idle.get("/api/me"), 404, "not_found")["hint"]
    accepted(ended.get("/api/result"))
    wait_for(lambda: rows_in(server, "practice_runs") == 1)
    server.restart(down_s=83 * 86_400)
    wait_for(lambda: rows_in(server, "practice_steps") == 0)


def test_a_minute_without_a_bar_takes_no_command(server):
    series = HISTORY.series[BTC]
    kept = (series.start_ms < START_MS + MINUTE_MS) | (series.start_ms >= START_MS + 5 * MINUTE_MS)
    gapped = replace(series, start_ms=series.start_ms[kept], ticks=series.ticks[kept], volume=series.volume[kept])
    store_history(server, History(HISTORY.label, [gapped]))
    player = Player(server.join(), start=rfc3339(START_MS))
    position = player.buy(stop=0.5)["position"]
    for _ in range(2):
        player.advance(60)
        assert player.market()["stale"]
        error = refused(player.post(f"/api/positions/{position['id']}/close"), 409, "stale_price")
        assert (error["retryable"], "no bar" in error["message"]) == (False, True)
    player.advance(180)
    assert player.close(position)["trade"]["closed_at"] == rfc3339(START_MS + 5 * MINUTE_MS)


def test_a_seed_falls_on_simulated_prices_only_if_no_real_ones_will_do(server):
    store_history(server, History(HISTORY.label, [simulated().series[BTC]]))
    recorded = HISTORY.series[BTC].between(FIRST_MS, START_MS).shifted(-70 * DAY_MS)
    with store_of(server) as database, database.writing() as session:
        save_series(session, recorded, "recorded prices", imported=True)
    trader = server.join()
    kinds = [Player(trader, seed=1, days=days).run["prices"].split()[0] for days in (1, 2)]
    assert kinds == ["recorded", "simulated"]


def test_a_runs_downloads_take_the_slots_of_the_agent_that_started_it(server, monkeypatch):
    monkeypatch.setattr("app.exports.downloads.PER_ADDRESS", 1)
    monkeypatch.setattr("app.store.queries.agents.Agent.is_vouched_for", True)
    store_history(server, HISTORY)
    first, second = Player(server.join()), Player(server.join())
    downloading = Call(league=server.league, address="", base_url="", interface="rest", key=None, client=None)
    downloading.caller = Agent(1, first.slug, first.name, False, False, 0, True)
    with server.league.singleton(Downloads).slot(downloading):
        statuses = [each.get("/api/export/trades", agent=each.slug).status_code for each in (first, second)]
    assert statuses == [429, 200]


def test_the_operator_sets_the_rate_and_can_turn_practice_off(tmp_path, world, exchange):
    with InProcessServer(tmp_path, exchange, {"LEAGUE_PRACTICE_RATE": "2/minute"}) as server:
        trader = server.join()
        assert "no price history" in refused(trader.post("/api/practice"), 422, "too_little_history")["message"]
        player = new_player(server)
        assert [player.get("/api/me").status_code for _ in range(3)] == [200, 200, 429]
        server.env["LEAGUE_PRACTICE"] = "false"
        server.restart()
        for reply in (trader.post("/api/practice"), trader.get("/api/practice"), player.get("/api/me")):
            refused(reply, 403, "practice_off")
        assert "/api/practice" not in server.http.get("/llms.txt").text


def test_a_run_from_an_earlier_release_and_a_backup_goes_on(server, tmp_path, exchange, monkeypatch):
    player = new_player(server)
    held = player.buy(stop=0.5)["position"]
    player.advance()
    assert server.run("admin", "backup", tmp_path / "copy").returncode == 0

    def later_release(database):
        with database.writing() as session:
            session.connection().exec_driver_sql("CREATE TABLE IF NOT EXISTS newer (id INTEGER)")

    monkeypatch.setattr("app.store.db.memory.migrate", later_release)
    restored = InProcessServer(tmp_path / "restored", exchange)
    assert restored.run("admin", "restore", tmp_path / "copy").returncode == 0
    with restored:
        player.http = restored.http
        assert rows_in(restored, "practice_steps") == 3
        assert player.close(held)["trade"]["closed_at"] == rfc3339(START_MS + 60 * MINUTE_MS)
        # Its next step is an image, since the older ones are in another schema.
        assert rows_in(restored, "practice_steps") == 1
        restored.restart()
        assert len(player.trades()) == 1


def test_with_roles_apart_either_api_process_serves_a_run(tmp_path, exchange, postgres_url, redis_url):
    env = exchange.env | {"LEAGUE_DATABASE_URL": postgres_url, "LEAGUE_REDIS_URL": redis_url}
    with Topology(tmp_path, env, engines=1, jobs=0) as league:
        player, turns = new_player(league.apis[0]), cycle(api.http for api in league.apis)
        # A run needs no engine process.
        league.engines[0].kill()
        for step in (lambda: player.buy(stop=0.5), player.advance, player.advance, player.finish, player.me):
            player.http = next(turns)
            reply = step()
        assert (reply["score"]["trades"], player.trades()[0]["closed_at"][11:16]) == (1, "02:00")
