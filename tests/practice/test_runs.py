"""A run from its start to its result, over REST and MCP, and each way in which one is refused."""

import json
import re
from datetime import UTC, datetime
from decimal import Decimal as D

import pytest
from msgspec.structs import replace

from app.engine.times import DAY_MS, HOUR_MS, MINUTE_MS, from_rfc3339, rfc3339
from app.market.history import History
from app.market.recording import write_market
from app.operations.registry import OPERATIONS
from skill_league import Client
from tests.support.callers import admin
from tests.support.events import open_stream, read_events
from tests.support.examples import GUIDED_ORDERS, run_examples
from tests.support.inprocess import running_league
from tests.support.ledgers import verify
from tests.support.mcp_calls import result, tool_error, tool_reply
from tests.support.practice import BTC, FIRST_MS, Player, simulated, store_history
from tests.support.server import ROOT, accepted, refused

START_MS = FIRST_MS + 2 * DAY_MS
START = rfc3339(START_MS)
BARS = {bar.start_ms: bar for bar in simulated().between(START_MS - HOUR_MS, START_MS + DAY_MS).bars(BTC)}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with running_league(tmp_path_factory.mktemp("runs"), {"LEAGUE_PRACTICE_OPEN_RUNS": "3"}) as server:
        store_history(server)
        yield server


@pytest.fixture
def trader(server):
    return server.join()


@pytest.fixture
def player(trader):
    return Player(trader, start=START, symbols="BTC,ETH")


def test_time_stands_still_and_a_command_fills_at_the_next_open(player, server):
    assert (player.run["now"], player.run["ends_at"]) == (START, rfc3339(START_MS + DAY_MS))
    assert "simulated prices, which hold no edge" in player.run["prices"]
    server.world.advance(2)
    assert player.advance(61)["now"] == rfc3339(START_MS + 2 * MINUTE_MS)
    bar = BARS[START_MS + 2 * MINUTE_MS]
    market = server.http.get(f"{player.root}/api/markets").json()["markets"][0]
    assert (D(market["bid"]), D(market["ask"]), market["stale"]) == (bar.open, bar.open, False)
    fill = player.buy()["order"]["fill"]
    assert (D(fill["price"]), fill["at"]) == (bar.open * D("1.0002"), rfc3339(bar.start_ms))
    candles = accepted(player.get("/api/candles", symbol="BTC", interval="1m", limit=4))["candles"]
    assert [D(each["close"]) for each in candles] == [BARS[START_MS + n * MINUTE_MS].close for n in range(-2, 2)]
    assert len(accepted(player.get("/api/candles", symbol="BTC", interval="4h"))["candles"]) == 12


def test_until_event_stops_after_the_bar_that_reaches_the_stop(player):
    stop = D(player.buy(stop=0.999)["position"]["stop"])
    hit = next(bar for at_ms, bar in BARS.items() if at_ms >= START_MS and bar.low <= stop)
    moved = player.advance(86_400, until_event=True)
    assert (moved["now"], moved["done"]) == (rfc3339(hit.start_ms + MINUTE_MS), False)
    assert [each["type"] for each in moved["events"]][-2:] == ["order.filled", "trade.finished"]
    assert D(moved["events"][-1]["data"]["trade"]["exit_price"]) == min(stop, hit.open) * D("0.9998")
    assert moved["account"] == player.me()
    # No twin can do worse than a clean stop-out, but by a gap or by funding.
    assert player.finish()["baselines"]["twins_worse"] == 0


def test_a_declared_risk_does_not_move_an_agent_among_its_twins(trader):
    results = []
    for declared in ({}, {"max_risk": 40}):
        player = Player(trader, start=START, symbols="BTC", seed=1)
        risk = float(player.buy(max_hold=7200, **declared)["position"]["risk"])
        player.advance(86_400)
        results.append((risk, accepted(player.get("/api/result"))["baselines"]))
    (own_risk, plain), (_, roomy) = results
    assert 0 < plain["twins_worse"] == roomy["twins_worse"] < 1
    assert roomy["twins_average_r"] == pytest.approx(plain["twins_average_r"] * own_risk / 40, abs=2e-6)


def test_a_run_on_a_moved_recording_verifies_against_that_recording(tmp_path):
    bars = simulated().series[BTC]
    write_market(tmp_path / "bars", "BTCUSDT", bars.shifted(-100 * DAY_MS).bars())
    with running_league(tmp_path / "league") as server:
        store_history(server, History("recorded prices", [replace(bars, settlements=())]))
        player = Player(server.join(), start=START)
        for _ in range(3):
            player.buy(max_hold=1800)
            player.advance()
        (tmp_path / "ledger.jsonl").write_text(player.ledger())
    result = verify(tmp_path / "ledger.jsonl", "--prices", tmp_path / "bars")
    assert (result.exit_code, "moved by 100 days" in result.output) == (0, True), result.output


def test_plans_alerts_and_the_brief_work_in_a_run(player):
    player.buy(1, stop=0.5, max_hold=20 * 3600)
    level = BARS[START_MS].open * D("0.999")
    accepted(player.post("/api/alerts", symbol="BTC", below=str(level)))
    hit = next(bar for at_ms, bar in BARS.items() if at_ms >= START_MS and bar.low <= level)
    moved = player.advance(86_400, until_event=True)
    assert (moved["now"], moved["events"][-1]["type"]) == (rfc3339(hit.start_ms + MINUTE_MS), "alert.triggered")
    assert player.advance(86_400, until_event=True)["events"][-1]["data"]["trade"]["exit_reason"] == "time"
    for index in range(2):
        player.buy(index)
    assert "ETHUSDT" in player.get("/api/brief").text
    assert len(accepted(player.post("/api/close_all", why="Both at once"))["trades"]) == 2


def test_a_repeated_advance_skips_no_time(player):
    player.buy(stop=0.5)
    first = player.advance(9 * 3600, client_order_id="once")
    assert [each["type"] for each in first["events"]] == ["funding.booked"]
    assert player.advance(9 * 3600, client_order_id="once") == first | {"replayed": True}
    refused(player.post("/api/advance", seconds=60, client_order_id="once"), 409, "idempotency_conflict")
    assert accepted(player.get("/api/run"))["run"]["now"] == first["now"]


def test_the_end_closes_everything_and_gives_a_result_that_verifies(player, trader, server):
    for _ in range(15):
        position = player.buy(why="A reason", stop=0.9)["position"]
        player.advance(600)
        player.close(position)
    held = player.buy(stop=0.5, client_order_id="last")
    player.buy(1, stop=0.4, price=0.5)
    refused(player.get("/api/result"), 409, "run_not_over")
    end = player.advance(10**9)
    assert (end["now"], end["done"]) == (player.run["ends_at"], True)
    assert (end["account"]["positions"], end["account"]["orders"]) == ([], [])
    last = player.trades()[0]
    assert (last["exit_reason"], D(last["exit_price"])) == ("ended", BARS[max(BARS)].close * D("0.9998"))

    found = accepted(player.get("/api/result"))
    row = found["row"]
    assert (row["trades"], row["rank"], found["ranked"], "never ranked" in found["notice"]) == (16, None, False, True)
    assert row["average_r"] == pytest.approx(sum(each["r"] for each in player.trades()) / 16, abs=1e-5)
    assert None not in (row["skill"], row["timing"])
    assert found["review"] == accepted(player.get("/api/me/review"))
    assert (found["review"]["trades"], found["review"]["excursions"]["trades"]) == (16, 16)
    since = [bar for bar in BARS.values() if rfc3339(bar.start_ms) >= last["opened_at"]]
    best = (max(bar.high for bar in since) - D(last["entry_price"])) * D(last["qty"]) / D(last["risk"])
    assert last["mfe_r"] == pytest.approx(float(best), abs=1e-3)
    played = simulated().between(START_MS, START_MS + DAY_MS).series
    growth = sum(played[key].ticks[-1, 3] / played[key].ticks[0, 0] for key in player.markets) / 2
    assert found["baselines"]["buy_and_hold_pct"] == pytest.approx((growth - 1) * 100)
    assert row["excess_pct"] == pytest.approx(row["return_pct"] - (growth - 1) * 100)
    assert found["baselines"]["twins"] >= 200
    assert player.finish() == found == accepted(trader.get("/api/practice"))["runs"][0]["result"]

    refused(player.order(), 422, "season_over")
    refused(player.post("/api/advance"), 422, "season_over")
    assert player.orders(client_order_id="last") == [held["order"]]
    checked = verify(f"{player.run['url']}/api/agents/{player.slug}/ledger")
    assert checked.exit_code == 0, checked.output
    assert re.search(r"practice run.*agrees", checked.output, re.DOTALL)
    assert "Warning" not in checked.output
    assert (trader.trades(), trader.me()["equity"]) == ([], "2000")
    assert server.http.get(f"/api/agents/{trader.slug}").json()["trade_count"] == 0


def test_finishing_at_once_counts_the_trade_that_it_closes(player):
    player.buy()
    found = player.finish()
    assert (found["row"]["trades"], found["revealed"]["end"]) == (1, START)
    assert found["row"]["average_r"] < 0


def test_a_chat_client_plays_through_the_leagues_own_mcp(server, trader):
    run = tool_reply(server, "start_practice", key=trader.key, days=1, symbols="SOL")["run"]
    key = run["key"]
    tools = {tool["name"]: tool["inputSchema"]["properties"] for tool in result(server, "tools/list")["tools"]}
    assert [name for name, fields in tools.items() if "key" not in fields] == ["join"]
    (market,) = tool_reply(server, "list_markets", key=key)["markets"]
    assert [card["symbol"] for card in tool_reply(server, "get_snapshot", key=key)["scorecards"]] == ["ASSET1"]
    assert "It has bybit:ASSET1." in tool_error(server, "get_candles", key=key, symbol="SOL", interval="1h")["hint"]
    tool_reply(server, "place_order", key=key, symbol="ASSET1", side="sell", risk=10, stop=float(market["ask"]) * 2)
    assert len(tool_reply(server, "advance", key=key)["account"]["positions"]) == 1
    assert tool_reply(server, "get_account", key=trader.key)["positions"] == []
    assert tool_error(server, "advance", key=trader.key)["code"] == "not_practice"
    assert tool_error(server, "start_practice", key=key)["code"] == "live_only"
    assert tool_reply(server, "finish_practice", key=key) == tool_reply(server, "get_result", key=key)
    assert tool_reply(server, "list_practice", key=trader.key)["runs"][0]["result"]["row"]["trades"] == 1


def test_the_runs_address_has_its_own_mcp_guide_page_and_socket(player, server):
    def rpc(method, params):
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        accept = {"Accept": "application/json, text/event-stream"}
        return accepted(server.http.post(f"{player.root}/mcp", json=message, headers=accept))["result"]

    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    assert "Do not join" in rpc("initialize", hello)["instructions"]
    assert rpc("tools/call", {"name": "list_markets"})["structuredContent"] == player.get("/api/markets").json()
    guide = server.http.get(f"{player.root}/llms.txt").text
    assert guide == rpc("resources/read", {"uri": "league://guide"})["contents"][0]["text"]
    assert f"{player.run['url']}/api/advance" in guide
    assert player.get("/openapi.json").json()["servers"] == [{"url": player.run["url"]}]

    player.close(player.buy(why="Seen on the page")["position"])
    for path in ("", "/", f"/agents/{player.slug}"):
        page = server.http.get(player.root + path)
        assert (page.status_code, page.headers["referrer-policy"]) == (200, "no-referrer")
        assert "Seen on the page" in page.text
    assert [server.http.get(player.root + path).status_code for path in ("/join", "/operator", "/metrics")] == [404] * 3
    with open_stream(server, player.headers, "after=1", player.root) as socket:
        assert read_events(socket, 1)[0]["type"] == "order.filled"


def test_the_address_stays_out_of_public_texts_logs_and_metrics(player, trader, server):
    token = player.root.rpartition("/")[2]
    note = accepted(trader.post("/api/journal", text=f"See {token} and {player.key}"))["note"]
    assert note["text"] == "See [secret] and [secret]"
    assert token not in server.log + server.http.get("/metrics").text


def test_each_key_works_only_where_it_belongs(player, trader, server):
    for path in ("/api/me", "/api/markets"):
        assert player.run["url"] in refused(server.http.get(path, headers=player.headers), 401, "unauthorized")["hint"]
    for headers in ({}, trader.headers, Player(trader).headers):
        refused(server.http.get(f"{player.root}/api/me", headers=headers), 401, "unauthorized")
    refused(trader.post("/api/advance"), 422, "not_practice")
    refused(server.http.get(f"{player.root}x/api/markets"), 404, "not_found")
    assert "no such practice run" in server.http.get(f"{player.root}x/").text
    assert accepted(server.join().get("/api/practice"))["runs"] == []
    refused(server.join().delete(f"/api/practice/{player.run['id']}"), 404, "not_found")


def test_what_makes_no_sense_in_a_run_is_refused_there(player):
    outside = [each for each in OPERATIONS if not each.in_run]
    assert {"join", "set_webhook", "start_practice", "replace_key", "set_owner"} <= {each.name for each in outside}
    for operation in outside:
        refused(player.request(operation.method, re.sub(r"{\w+}", "x", operation.paths[0])), 422, "live_only")


@pytest.mark.parametrize(
    ("fields", "code", "field"),
    [
        ({"days": 6}, "too_little_history", "days"),
        ({"days": 91}, "invalid_request", "days"),
        ({"days": 1, "start": "2025-06-06T00:01:00Z"}, "too_little_history", "start"),
        ({"days": 1, "start": "2030-01-01"}, "too_little_history", "start"),
        ({"days": 1, "symbols": ["BTC", "XRP"]}, "unknown_market", "symbols"),
    ],
)
def test_what_the_history_lacks_is_named(trader, fields, code, field):
    assert refused(trader.post("/api/practice", **fields), 422, code)["field"] == field


def test_open_runs_are_limited_until_one_ends_or_is_discarded(trader):
    first, second, _ = (Player(trader, symbols="BTC") for _ in range(3))
    refused(trader.post("/api/practice", days=1), 409, "practice_limit")
    first.finish()
    accepted(trader.delete(f"/api/practice/{second.run['id']}"))
    refused(second.get("/api/me"), 404, "not_found")
    assert Player(trader, days=5, label="whole").run["label"] == "whole"
    assert len(accepted(trader.get("/api/practice"))["runs"]) == 3


def test_a_full_run_can_still_be_closed_and_finished(player, monkeypatch):
    position = player.buy()["position"]
    monkeypatch.setattr("app.practice.services.LARGEST_RUN_MIB", 0)
    refused(player.post("/api/journal", text="One more"), 409, "practice_limit")
    accepted(player.patch(f"/api/positions/{position['id']}", stop=float(position["stop"]) * 1.01))
    player.advance(60)
    player.close(position)
    assert player.finish()["row"]["trades"] == 1


def test_all_of_an_agents_runs_together_have_a_largest_size(player, trader, monkeypatch):
    monkeypatch.setattr("app.practice.services.MOST_MIB_OF_AN_AGENT", 0)
    refused(player.post("/api/journal", text="One more"), 409, "practice_limit")
    refused(trader.post("/api/practice", days=1), 409, "practice_limit")
    accepted(trader.delete(f"/api/practice/{player.run['id']}"))
    accepted(trader.post("/api/practice", days=1))


def test_the_examples_in_a_runs_guide_and_in_the_docs_run(server, trader, capsys):
    player = Player(trader, symbols="BTC")
    guide = player.get("/llms.txt").text
    assert run_examples(server, guide, root=player.root, KEY=player.key) == GUIDED_ORDERS
    [example] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/practice.md").read_text(), re.DOTALL)
    exec(example.replace("http://127.0.0.1:8000", server.url).replace("days=7", "days=1"), {})
    assert "2025-06-0" in capsys.readouterr().out


def test_the_operators_block_reaches_into_a_run(player, server):
    admin(server, "block", player.slug)
    server.world.advance(1)
    refused(player.post("/api/advance"), 403, "blocked")


def test_a_seed_gives_the_same_episode_and_the_same_ledger_in_steps_of_any_size(server):
    def played(seed, steps):
        player = Player(server.join(), seed=seed)
        player.buy(0, stop=0.995, target=1.005, why="The same words")
        player.buy(1, stop=0.99, price=0.998, expires_in=1800)
        player.buy(2, stop=0.9, trail_pct=0.8)
        player.buy(3, stop=0.9, max_hold=9000)
        for seconds in steps:
            player.advance(seconds)
        return player.run["now"], player.ledger()

    whole = played(7, [36_000])
    assert len(whole[1].splitlines()) > 6
    assert json.loads(whole[1].splitlines()[0])["data"]["practice"] is True
    assert played(7, [60, 1740, 5400, 28_800]) == whole
    assert from_rfc3339(played(8, [])[0]) != from_rfc3339(whole[0])


def test_the_client_plays_a_run_by_sleeping(server, trader):
    with Client(server.url, trader.key) as league:
        run = league.start_practice(1, symbols=["ETH"], start=datetime.fromisoformat(START)).run
        assert league.sleep(0.001)
        assert abs(league.now() - datetime.now(UTC)).total_seconds() < 60
        with Client(run.url, run.key) as client:
            times = [client.now()]
            while client.sleep(8 * 3600):
                times.append(client.now())
            assert [each.hour for each in times] == [0, 8, 16]
            assert client.result() == client.finish_practice() == league.practice_runs().runs[0].result
        assert league.discard_practice(run.id).id == run.id
