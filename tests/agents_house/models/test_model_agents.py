"""Rosters run against a real league and a loopback provider. Each `cycle` is a fresh start of the runner."""

import json
import os
import re
import stat
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import pytest
from msgspec.structs import replace

from agents_house.models import agent as model_agent
from agents_house.models import reflection
from agents_house.runner.turns import agent_folder
from app.contract.snapshot import MarketState
from app.engine.times import DAY_MS, HOUR_MS, from_rfc3339, rfc3339
from skill_league import AsyncClient
from tests.support.cycles import rulebook_with_cycle
from tests.support.exchange import Exchange
from tests.support.house import KEY, House
from tests.support.inprocess import InProcessServer, World
from tests.support.provider import HOLD, LoopbackProvider, answer, crash, cut_off, hang
from tests.support.server import ROOT, wait_for

LONG = {"action": "BUY", "market": "BTC", "confidence": 0.8, "size": 0.5, "stop": 98000, "target": 104000}
# 1,200 tokens at $3 a million and 80 at $15.
CALL_COST = Decimal("0.0048")
REPLIES = Path(__file__).with_name("replies")
# In the future, so that a runner on this machine's real clock never finds the cycle over.
START = "2099-03-04T15:39:02Z"


@pytest.fixture(scope="module")
def league(tmp_path_factory):
    folder = tmp_path_factory.mktemp("league")
    options = {"rulebook": rulebook_with_cycle(folder, HOUR_MS), "snapshots": True}
    with (
        World(START) as world,
        Exchange(heartbeat_s=0.05, world=world) as exchange,
        InProcessServer(folder, exchange, {"LEAGUE_VENUES": "bybit"}, **options) as server,
    ):
        wait_for(lambda: server.http.get("/api/snapshot").is_success, "the first snapshot")
        server.invite = server.run("admin", "invite", "--house", "--uses", "100").stdout.strip()
        yield server


@pytest.fixture
def house(league, tmp_path):
    with LoopbackProvider() as provider:
        yield House(league, provider, tmp_path)


def change_snapshots(monkeypatch, change):
    original = AsyncClient.snapshot

    async def changed(*arguments, **fields):
        return change(await original(*arguments, **fields))

    monkeypatch.setattr(AsyncClient, "snapshot", changed)


def shifted(view, by_ms):
    return replace(view, **{name: rfc3339(from_rfc3339(getattr(view, name)) + by_ms) for name in ("at", "next_at")})


def test_each_fault_costs_one_agent_one_cycle_and_leaves_its_cause(house, caplog, monkeypatch):
    buy = {"actions": [LONG]}
    faults = {
        "Prose": ("Sure! I would buy BTC. Good luck.", "holds no JSON"),
        "Cut": (cut_off, "cut off"),
        "Inventor": ({"actions": [LONG | {"market": "MOON"}]}, "There is no market 'MOON'"),
        "Limited": (answer(429, {"error": {"message": f"Slow down, org-7 with {KEY}"}}), "HTTP 429"),
        "Hidden": (answer(200, {"error": {"code": 502, "message": "Upstream"}}), "answered with an error (502)"),
        "Hung": (hang, "did not answer within 2 s"),
        "Broken": (crash, "connection to the provider broke"),
        "Buggy": ({"actions": [], "bug": True}, "crashed (KeyError)"),
    }
    for name, (fault, _) in faults.items():
        house.model(
            name, fault, buy, timeout_s=2 if name == "Hung" else None, api="anthropic" if name == "Cut" else None
        )
    house.model("Sound", buy)
    read = model_agent.read_decision
    monkeypatch.setattr(
        model_agent, "read_decision", lambda value, **seen: value["none"] if "bug" in value else read(value, **seen)
    )

    house.cycle()
    assert len(house.me("Sound")["positions"]) == 1
    for name, (_, cause) in faults.items():
        assert house.me(name)["positions"] == []
        assert cause in house.records(name)[-1]["cause"]
        assert (house.decisions(name)[-1]["action"], cause in house.decisions(name)[-1]["reasoning"]) == ("hold", True)
    assert "org-7 with [key]" in house.records("Limited")[0]["detail"]
    assert "org-7" not in json.dumps(house.decisions("Limited"))

    house.path.write_text(house.path.read_text().replace("timeout_s = 2", ""))
    house.cycle()
    assert [len(house.me(name)["positions"]) for name in faults] == [1] * len(faults)
    for name in ("Sound", "Prose", "Cut", "Inventor", "Buggy"):
        costs = [Decimal(each["cost"]) for each in house.decisions(name) if each["cost"]]
        assert (costs, house.spent(name)) == ([CALL_COST] * 2, 2 * CALL_COST)
    assert house.spent("Limited") == house.spent("Hidden") == CALL_COST
    counts = {"Sound": (0, 0), "Prose": (0, 1), "Cut": (0, 1), "Inventor": (0, 0), "Hidden": (1, 0), "Hung": (1, 0)}
    rows = {name: house.me(name)["score"] for name in counts}
    assert {name: (row["failed_calls"], row["unreadable_calls"]) for name, row in rows.items()} == counts
    assert {row["model_calls"] for row in rows.values()} == {2}
    # A call that hung may have been billed in full: 4,096 tokens at $15 a million, and its prompt.
    assert house.spent("Hung") > CALL_COST + Decimal("0.06144")
    files = [path for path in house.folder.rglob("*") if path.is_file() and path.name != "lock"]
    assert {stat.S_IMODE(path.stat().st_mode) for path in files} == {0o600}
    assert KEY not in caplog.text + "".join(path.read_text() for path in files)


def test_a_scan_then_a_decision_and_its_reverse(house):
    scan = {"explore": ["eth", "MOON", "bybit:BTCUSDT"], "reasoning": "Two to watch."}
    decision = (
        f"```json\n{json.dumps({'actions': [LONG | {'strategy': 'Mean Reversion', 'reasoning': 'A dip.'}]})}\n```"
    )
    house.model(
        "Chat", scan, decision, {"explore": []}, {"actions": [{"action": "SELL", "symbol": "BTC"}]}, markets=None
    )
    house.model("Messages", scan, HOLD, api="anthropic", markets=None)
    house.add(name="Chat Reversed", kind="reverse", of="Chat")
    house.cycle()

    scanning, deciding = house.provider.prompts("Chat")
    assert house.provider.prompts("Messages") == [scanning, deciding]
    assert "bybit:SOLUSDT" in scanning
    assert [line for line in deciding.splitlines() if line.startswith("## bybit")] == [
        "## bybit:ETHUSDT",
        "## bybit:BTCUSDT",
    ]
    chat, messages = house.provider.requests["Chat"][0], house.provider.requests["Messages"][0]
    assert (chat["path"], chat["headers"]["authorization"]) == ("/v1/chat/completions", f"Bearer {KEY}")
    assert (messages["path"], messages["headers"]["x-api-key"]) == ("/v1/messages", KEY)
    assert chat["body"]["temperature"] == messages["body"]["temperature"] == 1

    logged = house.decisions("Chat")[1]
    assert (logged["action"], logged["strategy"]) == ("open long bybit:BTCUSDT", "mean-reversion")
    assert (logged["prompt"], logged["raw_reply"], logged["input_tokens"]) == (deciding, decision, 1200)
    assert house.server.http.get("/api/snapshot", params={"id": logged["snapshot_id"]}).is_success
    (long,), (short,) = house.me("Chat")["positions"], house.me("Chat Reversed")["positions"]
    assert (long["side"], long["stop"], long["target"]) == ("long", "98000", "104000")
    # Mirrored about the mid, 100000.05.
    assert (short["side"], short["stop"], short["target"]) == ("short", "102000.1", "96000.1")

    house.cycle()
    assert re.search(r'BTCUSDT long: .*stop=98000.*why="A dip."', house.provider.prompts("Chat")[-1])
    assert house.me("Chat")["positions"] == house.me("Chat Reversed")["positions"] == []
    assert house.me("Chat")["score"]["house"]


def test_the_cap_and_a_providers_pause_outlast_a_restart_and_the_cap_lifts_at_midnight(house, monkeypatch):
    # A call costs $0.0012 and may cost $0.0015, so a second one might pass the cap.
    house.model("Thrifty", input_price=0, max_tokens=100, daily_cap=0.0026)
    house.model("Paused", answer(429, {}, retry_after=600))
    house.cycle()
    house.cycle()
    assert len(house.provider.requests["Thrifty"]) == len(house.provider.requests["Paused"]) == 1
    assert "$0.0012 of its daily cap of $0.0026" in house.records("Thrifty")[-1]["cause"]
    assert "asked for a pause" in house.records("Paused")[-1]["cause"]
    change_snapshots(monkeypatch, lambda view: shifted(view, DAY_MS))
    house.cycle()
    assert len(house.provider.requests["Thrifty"]) == 2


def test_in_no_trade_only_an_agent_with_a_position_is_called_and_it_may_not_add(house, monkeypatch):
    house.model("Flat")
    house.model("Holder", {"actions": [LONG]}, {"actions": [LONG | {"action": "add"}]})
    house.cycle()
    change_snapshots(monkeypatch, lambda view: replace(view, market_state=MarketState(state="NO_TRADE")))
    house.cycle()
    assert (len(house.provider.requests["Flat"]), len(house.provider.requests["Holder"])) == (1, 2)
    assert all("NO_TRADE" in house.records(name)[-1]["cause"] for name in ("Flat", "Holder"))


def test_no_model_is_called_in_a_cycle_that_is_nearly_over_and_a_forgotten_agent_joins_again(house, monkeypatch):
    house.model("Late")
    house.folder.mkdir(parents=True)
    (house.folder / "keys.json").write_text('{"Late": "a key of an earlier league"}')
    now_ms = house.server.world.now_ms()
    times = {"at": rfc3339(now_ms - HOUR_MS), "next_at": rfc3339(now_ms + 50_000)}
    change_snapshots(monkeypatch, lambda view: replace(view, **times))
    house.cycle()
    assert house.provider.requests["Late"] == []
    assert "nearly over" in house.decisions("Late")[0]["reasoning"]


def test_an_owners_prompt_and_indicators_and_the_leagues_refusal(house):
    too_risky = {"actions": [LONG | {"size": 10, "stop": 90000}]}
    house.model("Own", too_risky, prompt="Only buy on Tuesdays.", interval="15m")
    house.add("[agent.indicators]", ema_fast=5, rsi=7)
    house.cycle()
    (prompt,) = house.provider.prompts("Own")
    assert all(part in prompt for part in ("Only buy on Tuesdays.", "closed 15m bars", "rsi=7", "ema_fast=100000,"))
    assert (house.records("Own")[-1]["action"], house.me("Own")["positions"]) == ("refused", [])
    assert "risk" in house.records("Own")[-1]["cause"]


def test_a_proposal_enters_the_context_only_if_it_wins_on_earlier_bars(house, monkeypatch):
    proposal = {"strategy": "breakout", "parameters": {"reward": 3}, "reasoning": "Trends run."}
    house.add("[models]", reflect_every=1)
    house.model("Thinker", HOLD, proposal, HOLD, proposal)
    house.cycle()
    # On flat prices it makes no trade, which does not beat not trading.
    assert house.decisions("Thinker")[-1]["action"] == "reflect: rejected breakout"
    assert "$2000 after costs, against $2000" in house.decisions("Thinker")[-1]["reasoning"]

    ends_ms = []
    monkeypatch.setattr(
        reflection, "compare", lambda *given: ends_ms.append(given[2].end_ms) or reflection.Verdict(True, "It won.")
    )
    change_snapshots(monkeypatch, lambda view: replace(view, at=rfc3339(from_rfc3339(view.at) - 9 * HOUR_MS)))
    (agent_folder(house.folder, "Thinker") / "progress.json").write_text('{"cycles": 0, "since_ms": 0}')
    house.cycle()
    # Found by its action, because nine hours back may be in the day before's file.
    (adopted,) = [each for each in house.records("Thinker") if each.get("action") == "reflect: adopted breakout"]
    assert from_rfc3339(adopted["at"]) - 2 * HOUR_MS < ends_ms[0] <= from_rfc3339(adopted["at"])
    house.cycle()
    told = ["## Your current strategy\nbreakout (" in prompt for prompt in house.provider.prompts("Thinker")]
    assert told == [False] * 4 + [True] * 2


def test_every_reply_case_is_carried_out_or_has_its_cause(house):
    """The files have the shapes of replies in public reports. BTC is at 100,000, and a `long_` one holds 0.01 of it."""
    house.server.exchange.quote("bybit", "ETHUSDT", "3500", "3500.01")
    wait_for(lambda: house.server.market("ETHUSDT")["bid"] == "3500", "a price within a jump of the next")
    house.server.exchange.quote("bybit", "ETHUSDT", "4000", "4000.01")
    wait_for(lambda: house.server.market("ETHUSDT")["bid"] == "4000", "the price of ETH")
    long, eth = ("BTCUSDT", "0.009", "98000", "104000"), ("ETHUSDT", "0.24", "3900")
    expected = {path.stem: [long] for path in REPLIES.iterdir()} | {
        "limit_entry": [],
        "stop_fraction": [],
        "close_tag_draft": [],
        "target_na": [(*long[:3], None)],
        "long_hold_new_stop": [("BTCUSDT", "0.01", "99500", "103000")],
        "long_add_target": [("BTCUSDT", "0.011", "99500", "103000")],
        "long_partial": [("BTCUSDT", "0.005", "98000", None)],
        "long_close_long": [],
        "long_close_plus_wait": [],
        "long_close_plus_bad_entry": [(*eth, None)],
        "long_prose_array2": [(*eth, "4200")],
    }
    for name in expected:
        house.model(name, (REPLIES / f"{name}.txt").read_text(), markets=["bybit:BTCUSDT", "bybit:ETHUSDT"])
        if name.startswith("long_"):
            house.join(name).enter(qty="0.01", stop="98000")
    house.cycle()
    accounts = {name: house.me(name) for name in expected}
    columns = ("symbol", "qty", "stop", "target")
    held = {name: [tuple(map(each.get, columns)) for each in me["positions"]] for name, me in accounts.items()}
    assert held == expected
    waiting = {name: (each["type"], each["price"]) for name, me in accounts.items() for each in me["orders"]}
    assert waiting == {"limit_entry": ("limit", "99000")}
    causes = {name: each["cause"] for name in expected for each in house.records(name) if "cause" in each}
    assert causes.keys() == {"stop_fraction"}
    assert "stop is '0.02', which is no price for a market at 4000" in causes["stop_fraction"]


def test_a_close_takes_no_more_than_its_words_say(house):
    replies = {
        "Shorts": {"action": "close_all", "side": "short"},
        "Longs": {"action": "close_long", "market": "all"},
        "Too Much": {"action": "partial_close", "market": "BTC", "quantity": 50},
    }
    for name, reply in replies.items():
        house.model(name, reply, markets=["bybit:BTCUSDT", "bybit:SOLUSDT"])
        trader = house.join(name)
        trader.enter(qty="0.01", stop="98000")
        trader.enter(symbol="SOL", side="sell", qty="1", stop="110")
    house.cycle()
    held = {name: sorted(each["symbol"] for each in house.me(name)["positions"]) for name in replies}
    assert held == {"Shorts": ["BTCUSDT"], "Longs": ["SOLUSDT"], "Too Much": ["BTCUSDT", "SOLUSDT"]}
    assert "more than the position" in house.records("Too Much")[-1]["cause"]


def test_a_term_that_the_league_says_did_nothing_is_recorded(house):
    house.model("Told", LONG | {"max_risk": 1}, markets=["bybit:BTCUSDT"])
    house.cycle()
    decided, told = house.records("Told")
    assert ("cause" in decided, told["action"], "max_risk did nothing" in told["cause"]) == (False, "notice", True)


def test_a_model_leaves_a_plan_and_a_pair_and_sleeps_until_its_alert(house, monkeypatch):
    plan = {"targets": [102000, 104000], "breakeven_at": 102000, "trail_pct": 3, "max_hold": "4h"}
    entry = LONG | {"target": 0, "plan": plan, "reasoning": "A dip.", "leverage": 5}
    above = LONG | {"market": "SOL", "size": 0.1, "stop": 100, "target": 0, "price": 105, "type": "breakout"}
    below = above | {"action": "SHORT", "price": 95, "oco": "SOL"}
    alert, note = {"action": "alert", "market": "BTC", "price": 100500}, {"action": "note", "reasoning": "Watch SOL."}
    amend = {"action": "amend", "market": "BTC", "plan": {"clear_trail": True}}
    markets = ["bybit:BTCUSDT", "bybit:SOLUSDT"]
    script = [entry, above, below, alert, note], [amend, {"action": "cancel", "market": "SOL"}], {"action": "close_all"}
    house.model("Planner", *script, markets=markets, every="1d", house_strategies=False)
    house.add(name="Planner Reversed", kind="reverse", of="Planner")
    house.cycle()
    for name, sign in (("Planner", 1), ("Planner Reversed", -1)):
        (position,), orders = house.me(name)["positions"], house.me(name)["orders"]
        levels = [sign * (Decimal(each) - 100_000) for each in (*position["targets"], position["breakeven_at"])]
        assert ([round(each) for each in levels], position["trail_pct"]) == ([2000, 4000, 2000], "3")
        assert (position["max_hold"], position["why"]) == (14_400, "A dip.")
        first, second = sorted(orders, key=lambda each: each["oco"] is not None and each["price"] == "95")
        assert (first["price"], second["price"], second["oco"]) == ("105", "95", first["id"])
        assert (first["side"], first["type"]) == (("buy", "breakout") if sign > 0 else ("sell", "limit"))

    house.cycle()
    assert [len(house.records(name)) for name in ("Planner", "Planner Reversed")] == [1, 1]
    house.server.exchange.quote("bybit", "BTCUSDT", "100600", "100600.1")
    wait_for(lambda: house.server.market("BTCUSDT")["bid"] == "100600", "the price of the alert")
    house.server.exchange.quote("bybit", "BTCUSDT", "100000", "100000.1")
    wait_for(lambda: house.server.market("BTCUSDT")["bid"] == "100000", "the usual price")
    house.cycle()
    first, woken = house.provider.prompts("Planner")
    assert ("decide every 24 hours" in first, "momentum" in first, "eference" in first) == (True, False, False)
    recalled = (
        'why="A dip."',
        "targets=[102000, 104000]",
        "went above 100500",
        '"Watch SOL."',
        "'leverage'",
        "oco=ord_",
    )
    assert [words for words in recalled if words not in woken] == []
    for name in ("Planner", "Planner Reversed"):
        assert (house.me(name)["positions"][0]["trail_pct"], house.me(name)["orders"]) == (None, [])

    house.cycle()
    assert len(house.provider.requests["Planner"]) == 2
    change_snapshots(monkeypatch, lambda view: shifted(view, DAY_MS))
    house.cycle()
    assert house.me("Planner")["positions"] == house.me("Planner Reversed")["positions"] == []


def test_the_command_survives_a_kill_during_a_call_and_stops_cleanly(house):
    house.model("Killed", hang)
    house.add(name="Rules", kind="rule", strategy="momentum")
    house.add(name="Rules Reversed", kind="reverse", of="Rules")
    command = [sys.executable, "-m", "app.cli.house", "run", "--url", house.server.url, "--roster", house.path]
    options = {"cwd": ROOT, "env": os.environ | {"KEY": KEY, "LEAGUE_INVITE": house.server.invite}, "text": True}
    command += ["--state-dir", house.state_dir]
    with subprocess.Popen(command, **options) as runner:
        try:
            wait_for(lambda: house.provider.requests["Killed"], "the call")
        finally:
            runner.kill()
    assert house.spent("Killed") > Decimal("0.06144")
    (house.folder / "last-run.json").unlink()
    with subprocess.Popen(command, stderr=subprocess.PIPE, **options) as runner:
        try:
            wait_for(lambda: len(house.records("Killed")) == 2, "the lost call and a new one")
        finally:
            runner.terminate()
        log = runner.communicate()[1]
    assert (runner.returncode, "Running 3 of 3" in log, "Traceback" in log, "joined" in log) == (0, True, False, False)
    lost, fresh = house.decisions("Killed")
    assert ("cut short" in lost["reasoning"], fresh["reasoning"]) == (True, "Nothing stands out.")
