import json
import re
import sqlite3
from contextlib import closing
from decimal import Decimal
from io import BytesIO
from zipfile import ZipFile

import pytest
from msgspec.structs import replace
from sqlalchemy import text
from typer.testing import CliRunner

from app.cli.demo import past as demo_past
from app.cli.demo.market import as_named, claim_market
from app.cli.main import league
from app.cli.recordings import open_recording
from app.engine.times import DAY_MS, HOUR_MS, from_rfc3339
from app.market.recording import read_recording, write_market
from app.market.simulated import Simulation
from app.rulebooks import load_rulebook
from app.settings import Settings, SetupError
from app.store.identity import LIVE_PRICES, Identity, claim_identity
from app.store.opening import open_store
from tests.support.demo import NOW_MS, DemoServer
from tests.support.server import Server, accepted, wait_for

RULES = load_rulebook()


@pytest.fixture(scope="module")
def thin_recording(tmp_path_factory):
    """Five days with next to no turnover."""
    folder = tmp_path_factory.mktemp("thin")
    history = Simulation(2, NOW_MS).between(NOW_MS, NOW_MS + 5 * DAY_MS)
    for symbol in ("SOLUSDT", "DOGEUSDT"):
        write_market(
            folder, symbol, [replace(bar, volume=bar.volume.scaleb(-9)) for bar in history.bars(f"bybit:{symbol}")]
        )
    return folder


def play(settings, data_dir, now_ms):
    """What a start does before it serves."""
    timeline, identity = claim_market(settings, data_dir, RULES, None, now_ms)
    with closing(open_store(settings, data_dir)) as database:
        with database.writing() as session:
            house = demo_past.find_house(session, b"s")
            house = house or demo_past.enrol_house(session, b"s", identity.rules, timeline, now_ms)
        demo_past.Past(database, identity, house).play(timeline, now_ms)
        with database.reading() as session:
            return [
                session.connection().execute(text(query)).all()
                for query in (
                    "SELECT agent_id, opened_ms, closed_ms, pnl, risk FROM trades ORDER BY 1, 2, 3, 4",
                    "SELECT * FROM marks ORDER BY 1, 2",
                    "SELECT agent_id, seq, day_equity FROM accounts ORDER BY 1",
                    "SELECT cutoff_ms FROM nights ORDER BY 1",
                )
            ]


def orders_of_the_house(server):
    board = accepted(server.http.get("/api/leaderboard"))
    paths = [f"/api/agents/{row['slug']}/orders?limit=20" for row in board["ranked"] + board["sampling"]]
    return [order for path in paths for order in accepted(server.http.get(path))["orders"]]


def test_the_demo_serves_a_scored_month_and_a_restart_continues_it(first_demo, demo, tmp_path):
    assert f"simulated prices. Open {first_demo.url}" in first_demo.log
    board = accepted(demo.http.get("/api/leaderboard"))
    assert [(row["house"], row["trading_days"] > 20) for row in board["ranked"]] == [(True, True)] * 7
    assert len(accepted(demo.http.get("/api/agents/house-breakout/scores"))["scores"]) >= 30
    assert all(trade["why"] for trade in accepted(demo.http.get("/api/agents/house-breakout/trades"))["trades"])

    spans = accepted(demo.http.get("/api/history"))["spans"]
    assert [(each["prices"], each["missing_minutes"]) for each in spans] == [("simulated prices", 0)] * 6
    for each in spans:
        assert from_rfc3339(each["start"]) < NOW_MS - 32 * DAY_MS < NOW_MS - HOUR_MS < from_rfc3339(each["end"])
        assert from_rfc3339(each["end"]) < NOW_MS + HOUR_MS

    trader = demo.join()
    trader.enter(qty="0.001", stop=float(demo.market()["bid"]) / 2)
    assert trader.me()["prices"] == "simulated prices"
    candles = demo.http.get("/api/candles?symbol=BTC&interval=1h").json()["candles"]
    ledger = demo.http.get("/api/agents/house-momentum/ledger").text

    demo.restart()
    assert [each.log.count("trading their past") for each in (first_demo, demo)] == [1, 0]
    assert candles[-1] in demo.http.get("/api/candles?symbol=BTC&interval=1h").json()["candles"]
    again = demo.http.get("/api/agents/house-momentum/ledger").text
    assert again.startswith(ledger)
    (tmp_path / "ledger.jsonl").write_text(again)
    verified = CliRunner().invoke(league, ["verify", str(tmp_path / "ledger.jsonl")])
    assert verified.exit_code == 0, verified.output
    assert "funding.booked" in again
    assert "ERROR" not in first_demo.log + demo.log


def short_rulebook(folder, text):
    (folder / "cup.toml").write_text(f'name = "cup"\n{text}')
    return str(folder / "cup.toml")


def test_a_contest_is_shown_under_way_and_a_visitor_joins_with_the_printed_invite(tmp_path):
    rulebook = short_rulebook(tmp_path, 'extends = "hold-challenge"\ndates.days = 4\nranking.min_days = 2')
    with DemoServer(tmp_path, "--rulebook", rulebook) as server:
        board = accepted(server.http.get("/api/leaderboard"))
        figures = [row["cost_adjusted_pct"] for row in board["ranked"]]
        assert (board["prices"], board["final"], len(figures)) == ("simulated prices", False, 7)
        assert figures == sorted(figures, reverse=True)
        assert {order["fill"]["fee"] for order in orders_of_the_house(server)} == {"0"}

        visitor = server.join(invite=re.search(r"sli_\S+", server.log)[0])
        snapshot = wait_for(lambda: server.http.get("/api/snapshot").json().get("scorecards"), "a snapshot")
        assert [(card["symbol"], card["tradable"]) for card in snapshot] == [("BTC/USD", True), ("ETH/USD", True)]
        assert visitor.enter(stop="1000")["order"]["fill"]["basis"] == "cycle"
        wait_for(lambda: server.http.get("/api/agents/house-squeeze/journal").json()["notes"], "the house's cycle")
        assert "ERROR" not in server.log


def test_a_finished_season_has_its_report_and_its_house_traded_only_as_a_contestant_could(tmp_path):
    rulebook = """extends = "season"
        dates.days = 7
        venues.binance.symbols = ["ETHUSDT"]
        venues.hyperliquid.symbols = ["HYPE"]
        venues.yahoo.symbols = ["AAPL", "MSFT"]"""
    with DemoServer(tmp_path, "--rulebook", short_rulebook(tmp_path, rulebook), "--finished") as server:
        board = accepted(server.http.get("/api/leaderboard"))
        returns = [row["return_pct"] for row in board["ranked"]]
        assert (board["final"], len(returns), returns) == (True, 7, sorted(returns, reverse=True))
        report = server.http.get(re.search(r"report is at (\S+)\.", server.log)[1]).raise_for_status().text
        assert ("simulated prices" in report, board["ranked"][0]["name"] in report) == (True, True)
        trades = []
        for row in board["ranked"]:
            own = accepted(server.http.get(f"/api/agents/{row['slug']}/trades?limit=200"))["trades"]
            assert Decimal(row["equity"]) == 10_000 + sum(Decimal(trade["pnl"]) for trade in own)
            trades += own
        assert {"ETHUSDT", "HYPE"} <= {trade["symbol"] for trade in trades} <= {"ETHUSDT", "HYPE", "AAPL", "MSFT"}
        assert {from_rfc3339(trade["opened_at"]) % (6 * HOUR_MS) for trade in trades} == {0}
        assert {trade["opened_at"][11:13] for trade in trades if trade["venue"] == "yahoo"} <= {"18"}

        with ZipFile(BytesIO(server.http.get("/api/export/archive").content)) as archive:
            [name] = (name for name in archive.namelist() if name.startswith("snapshots"))
            snapshots = {line["snapshot"]["id"]: line["snapshot"] for line in map(json.loads, archive.open(name))}
        slug = board["ranked"][0]["slug"]
        for row in board["ranked"]:
            decisions = server.http.get(f"/api/export/decisions?agent={row['slug']}&format=json").json()
            shown_on = {each["id"]: snapshots[each["snapshot_id"]] for each in decisions}
            for trade in trades:
                if (snapshot := shown_on.get(trade["decision_id"])) and snapshot["at"] == trade["opened_at"]:
                    slug, price = row["slug"], {card["symbol"]: card["price"] for card in snapshot["scorecards"]}
                    assert Decimal(price[trade["symbol"]]) == Decimal(trade["entry_price"])
        assert len(snapshots) > 3
        assert ">traded</a>" in server.http.get(f"/agents/{slug}/decisions").text
        assert "ERROR" not in server.log


def test_a_contest_keeps_its_length_and_the_dates_of_its_first_start(tmp_path):
    season, midnight_ms = load_rulebook("season"), 20_000 * DAY_MS

    def dates(folder, now_ms, rules=season, **options):
        dates = claim_market(Settings(), tmp_path / folder, rules, None, now_ms, **options)[1].rules.dates
        return dates.start_ms, dates.end_ms

    # The first cycle after three quarters of 28 days ago.
    start_ms = midnight_ms - 21 * DAY_MS + 12 * HOUR_MS
    assert dates("a", NOW_MS) == dates("a", NOW_MS + 3 * DAY_MS) == (start_ms, start_ms + 28 * DAY_MS)
    assert dates("b", NOW_MS, is_finished=True) == (midnight_ms - 28 * DAY_MS, midnight_ms)
    with pytest.raises(SetupError, match="began with --finished"):
        dates("b", NOW_MS)
    with pytest.raises(SetupError, match="has no end"):
        dates("c", NOW_MS, RULES, is_finished=True)


def test_a_recording_takes_the_names_of_a_rulebooks_markets(thin_recording):
    def named(name):
        rules = load_rulebook(name)
        return list(as_named(open_recording(thin_recording, rules), rules).series)

    assert named("season") == ["binance:SOLUSDT", "binance:DOGEUSDT"]
    with pytest.raises(SetupError, match=r"none of the markets.*BTC/USD, ETH/USD"):
        named("hold-challenge")


def test_the_house_goes_on_through_the_api(tmp_path, monkeypatch):
    # A store from some hours ago, whose last decisions are thus still to be made, under another secret.
    monkeypatch.setattr(demo_past, "PAST_MS", DAY_MS)
    play(Settings(), tmp_path / "data", NOW_MS - 3 * HOUR_MS)
    with DemoServer(tmp_path) as server:
        for slug in ("house-squeeze", "house-momentum-reversed"):
            # A note is written after the agent's first cycle.
            wait_for(lambda slug=slug: server.http.get(f"/api/agents/{slug}/journal").json()["notes"], "a note")
        assert orders_of_the_house(server)
        assert "missed a cycle" not in server.log


def test_a_start_that_is_cut_short_ends_as_one_that_was_not(tmp_path, monkeypatch, store_url):
    monkeypatch.setattr(demo_past, "PAST_MS", 2 * DAY_MS)
    whole = play(Settings(), tmp_path / "whole", NOW_MS)
    settings, write_marks = Settings(database_url=store_url), demo_past.write_marks

    def fail_on_the_second_day(session, rules, at_ms, *rest):
        if at_ms > NOW_MS - DAY_MS:
            raise KeyboardInterrupt
        write_marks(session, rules, at_ms, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(demo_past, "write_marks", fail_on_the_second_day)
        with pytest.raises(KeyboardInterrupt):
            play(settings, tmp_path / "cut", NOW_MS)
    assert all(whole)
    assert play(settings, tmp_path / "cut", NOW_MS) == whole


def test_a_thin_recording_is_listed_under_its_own_label(tmp_path, thin_recording):
    with DemoServer(tmp_path, "--recording", str(thin_recording)) as server:
        listed = accepted(server.http.get("/api/markets"))
        assert {market["symbol"] for market in listed["markets"]} == {"SOLUSDT", "DOGEUSDT"}
        assert listed["prices"].startswith(f"recorded prices ({thin_recording.name}), then simulated prices from")
        real = accepted(server.http.get("/api/history"))["spans"][0]
        assert (real["prices"], real["bars"] > 3 * 1440) == (f"recorded prices ({thin_recording.name})", True)
        assert orders_of_the_house(server)


def test_a_store_keeps_the_prices_that_it_began_with(tmp_path, thin_recording):
    recording = read_recording(thin_recording)
    first, later = (claim_market(Settings(), tmp_path, RULES, recording, at) for at in (NOW_MS, NOW_MS + 9 * DAY_MS))
    assert (first[0].start_ms, first[1]) == (later[0].start_ms, later[1])
    for other in (None, recording.between(recording.start_ms, recording.end_ms - HOUR_MS)):
        with pytest.raises(SetupError, match="not the prices asked for"):
            claim_market(Settings(), tmp_path, RULES, other, NOW_MS)


@pytest.mark.parametrize("by_url", [False, True])
def test_the_demo_leaves_a_live_store_untouched(tmp_path, by_url):
    with closing(open_store(Settings(), tmp_path)) as database, database.writing() as session:
        claim_identity(session, Identity(RULES, LIVE_PRICES), NOW_MS)
    path = tmp_path / "league.db"
    with closing(sqlite3.connect(path)) as connection, connection:
        # As if an older server ran it, whose store a newer one would upgrade on opening.
        connection.execute("UPDATE alembic_version SET version_num = '0001'")
    before = path.read_bytes()
    env = {"LEAGUE_DATABASE_URL": f"sqlite:///{path}"} if by_url else {}
    result = CliRunner().invoke(league, ["demo", "--data-dir", str(tmp_path / "d" if by_url else tmp_path)], env=env)
    assert (result.exit_code, path.read_bytes() == before) == (1, True)
    assert "never share a store" in result.stderr


def test_a_live_server_refuses_a_demos_store(tmp_path, exchange):
    server = Server(tmp_path, exchange.env)
    claim_market(Settings(), server.data_dir, RULES, None, NOW_MS)
    server.launch()
    server.process.join(40)
    server.__exit__()
    assert (server.process.exitcode, "never share a store" in server.log) == (1, True)


def test_a_bad_recording_gets_a_plain_error_and_makes_no_store(tmp_path):
    (tmp_path / "BTCUSDT_1m.csv").write_text("time,open,high,low,close,volume\n1748736000000,5,4,3,4,1\n")
    result = CliRunner().invoke(league, ["demo", "--recording", str(tmp_path), "--data-dir", str(tmp_path / "d")])
    assert (result.exit_code, (tmp_path / "d").exists()) == (1, False)
    assert "line 2" in result.stderr
