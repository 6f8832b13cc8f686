"""Timing, cautions and the record since Candidate, from midnight to `league verify`."""

import itertools
import json
from decimal import Decimal as D

import pytest
from alembic import command
from sqlalchemy import create_engine, text

from app.engine.times import DAY_MS, HOUR_MS, MINUTE_MS, floor_ms, from_rfc3339, rfc3339
from app.market.simulated import Simulation
from app.store.db.schema import alembic_config
from app.store.queries.price_history import save_series
from tests.leaderboard.test_nights import move, restart_at, scores_of
from tests.support.inprocess import InProcessServer
from tests.support.ledgers import store_of, verify
from tests.support.server import accepted

RULEBOOK = """
extends = "open"
name = "brief"
[scoring]
resamples = 200
min_trades = 2
candidate_days = 2
[cautions]
idle_days = 2
strict = true
"""


def drift_r(trader, trade, drift):
    """From the trade's fills. Its adds come before its exits."""
    fills = [order for order in reversed(trader.orders()) if order["position_id"] == trade["id"]]
    size = cost = dollar_days = D(0)
    for order, following in itertools.pairwise(fills):
        qty = D(order["qty"])
        cost += -cost * qty / size if order["intent"] == "exit" else qty * D(order["fill"]["price"])
        size += -qty if order["intent"] == "exit" else qty
        dollar_days += cost * (from_rfc3339(following["fill"]["at"]) - from_rfc3339(order["fill"]["at"])) / DAY_MS
    return drift * float(dollar_days / D(trade["risk"]))


def test_timing_from_marks_and_from_the_venues_bars(tmp_path, exchange, world, postgres_url):
    (tmp_path / "brief.toml").write_text(RULEBOOK)
    day_ms = floor_ms(world.now_ms(), DAY_MS)
    env = {"LEAGUE_DATABASE_URL": postgres_url, "LEAGUE_VENUES": "bybit", "LEAGUE_HISTORY_DAYS": "0"}

    def closes(day, price):
        exchange.set_candle("bybit", "BTCUSDT", day_ms + day * DAY_MS - MINUTE_MS, *[str(price)] * 4)

    def later(at_ms, bid):
        server.kill()
        world.jump_to(at_ms)
        move(exchange, bid)
        server.start()

    def page(**params):
        return accepted(trader.get(f"/api/agents/{trader.slug}/scores", **params))

    # The league was not yet running at this midnight, so only the venue has its price.
    closes(0, 99000)
    with InProcessServer(tmp_path, exchange, env, rulebook=tmp_path / "brief.toml") as server:
        trader = server.join()
        position = trader.enter(max_risk=60)["position"]
        later(day_ms + 17 * HOUR_MS, 100500)
        accepted(trader.post(f"/api/positions/{position['id']}/add", qty="0.005"))
        later(day_ms + 20 * HOUR_MS, 104000)
        trader.close(position, qty="0.012")
        later(day_ms + 23 * HOUR_MS, 105000)
        trader.close(position)
        position = trader.enter(stop="103000")["position"]
        restart_at(server, day_ms + DAY_MS - 1500)
        scores_of(trader, 1)
        move(exchange, 107000)
        trader.close(position)
        closes(2, 106000)
        later(day_ms + 2 * DAY_MS + HOUR_MS, 107000)
        second = scores_of(trader, 2)[0]

        prices = ["99000", "105000.05", "106000"]
        assert page()["midnight_prices"] == [{"market": "bybit:BTCUSDT", "first_at": rfc3339(day_ms), "prices": prices}]
        assert page(cursor=page(limit=1)["next"])["midnight_prices"][0]["prices"] == prices[:2]
        drift = (105000.05 / 99000 + 106000 / 105000.05) / 2 - 1
        timed = [trade["r"] - drift_r(trader, trade, drift) for trade in trader.trades()]
        assert (second["timing_r"], second["timing"]) == pytest.approx((sum(timed) / 2, min(timed)), abs=1.5e-6)
        since = {"at": second["as_of"], "trades": 0, "average_r": None}
        assert (second["level"], second["cautions"], second["since_candidate"]) == ("Candidate", [], since)
        board = accepted(server.http.get("/api/leaderboard?sort=timing"))
        assert (board["candidates"], board["candidates_by_luck"]) == (1, 0.05)

        position = trader.enter(stop="105000")["position"]
        move(exchange, 109000)
        since |= {"trades": 1, "average_r": round(trader.close(position)["trade"]["r"], 6)}
        # The venue no longer has the market or its bars, so the drift is that of the days that have prices.
        exchange.delist("bybit", "BTCUSDT", forget=True)
        restart_at(server, day_ms + 5 * DAY_MS + HOUR_MS)
        last = scores_of(trader, 5)[0]
        assert page()["midnight_prices"][0]["prices"] == prices
        board, agent = (accepted(server.http.get(path)) for path in ("/api/leaderboard", f"/api/agents/{trader.slug}"))
        for shown in (last, board["ranked"][0], agent, trader.me()["score"]):
            assert (shown["level"], shown["cautions"], shown["since_candidate"]) == ("Trader", ["idle"], since)
            assert shown["timing"] == last["timing"] > 0
        assert "in 2 days" in board["caution_notes"]["idle"] == agent["caution_notes"]["idle"]

        ledger, honest = tmp_path / "ledger", page(limit=1)
        ledger.write_bytes(server.http.get(f"/api/agents/{trader.slug}/ledger").content)

    def checked(score=None, **changes):
        (tmp_path / "scores").write_text(json.dumps(honest | {"scores": [last | (score or {})]} | changes))
        return verify(ledger, "--scores", tmp_path / "scores", "--rulebook", tmp_path / "brief.toml")

    passed = checked()
    assert (passed.exit_code, "idle" in passed.output, "trades since: 1" in passed.output) == (0, True, True)
    run = honest["midnight_prices"][0]
    for cause, forged in (
        ("its timing is", checked({"timing": last["timing"] + 1e-5})),
        ("its timing_r is", checked({"timing_r": last["average_r"]})),
        ("its cautions is", checked({"cautions": []})),
        ("its level is", checked({"level": "Candidate"})),
        ("its since_candidate is", checked({"since_candidate": since | {"average_r": 5}})),
        ("its timing", checked(midnight_prices=[])),
        ("give a day twice", checked(midnight_prices=[run, run])),
        ("not all above zero", checked(midnight_prices=[run | {"prices": ["0", "1"]}])),
    ):
        assert (forged.exit_code, cause in forged.output) == (1, True), forged.output


def test_stored_bars_give_the_midnights_that_are_missing_and_change_no_published_score(tmp_path, exchange, world):
    day_ms = floor_ms(world.now_ms(), DAY_MS)
    exchange.fail_rest("bybit", only="interval=D")
    with InProcessServer(tmp_path, exchange, {"LEAGUE_VENUES": "bybit", "LEAGUE_HISTORY_DAYS": "0"}) as server:
        trader = server.join()
        trader.close(trader.enter()["position"])
        restart_at(server, day_ms + DAY_MS + HOUR_MS)
        (first,) = scores_of(trader, 1)
        assert first["timing_r"] == first["average_r"]

        day = Simulation(1, day_ms).series_between("bybit:BTCUSDT", day_ms, day_ms + DAY_MS)
        with store_of(server) as database, database.writing() as session:
            save_series(session, day, "simulated prices", imported=True)
        path = f"/api/agents/{trader.slug}/scores"
        assert accepted(trader.get(path))["midnight_prices"] == []
        trader.close(trader.enter()["position"])
        assert server.run("nightly").returncode == 0
        newest = accepted(trader.get(path, limit=1))
        bars = day.bars()
        assert list(map(D, newest["midnight_prices"][0]["prices"])) == [bars[0].open, bars[-1].close]
        older = accepted(trader.get(path, cursor=newest["next"]))
        assert (older["scores"], older["midnight_prices"]) == ([first], [])


def test_an_upgrade_finds_each_agents_first_night_as_a_candidate(tmp_path):
    nights = {1: "published", 2: "abandoned", 3: "published", 4: "published"}
    levels = {(7, 1): "Trader", (7, 2): "Candidate", (7, 3): "Candidate", (7, 4): "Candidate", (8, 4): "Trader"}
    engine = create_engine(f"sqlite:///{tmp_path}/old.db")
    with engine.begin() as connection:
        command.upgrade(alembic_config(connection), "0010")
        for night, state in nights.items():
            connection.execute(text(f"INSERT INTO nights VALUES ({night}, '{state}', {night}00, 1, '', NULL, NULL)"))
        for (agent, night), level in levels.items():
            body = json.dumps({"score": {"level": level}})
            connection.execute(text(f"INSERT INTO scores VALUES ({agent}, {night}, :body)"), {"body": body})
        command.upgrade(alembic_config(connection), "head")
        assert connection.execute(text("SELECT * FROM candidates")).all() == [(7, 300)]
    engine.dispose()
