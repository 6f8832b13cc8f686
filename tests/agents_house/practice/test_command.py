"""`league-house practice`, on a recording and in a league."""

import json
import re
from decimal import Decimal
from itertools import pairwise

import numpy as np
import pytest
from typer.testing import CliRunner

from app.cli.house import house
from app.engine.prices import Instrument
from app.engine.times import DAY_MS, HOUR_MS, MINUTE_MS, from_rfc3339
from app.market.history import History
from app.market.recording import write_label, write_market
from app.market.series import Series
from app.store.queries.price_history import save_history
from app.version import release_version
from tests.support.events import store_of
from tests.support.practice import BTC, FIRST_MS, simulated, store_history
from tests.support.provider import OUTPUT_TOKENS, LoopbackProvider, answer

STRATEGIES = """
from agents_house.strategies.actions import Action

class Buyer:
    name, interval, lookback = "buyer", "12h", 1

    def decide(self, situation):
        if situation.held is None:
            return Action("open_long", size=0.5, stop=float(situation.price) * 0.97)

class Broken(Buyer):
    def decide(self, situation):
        return 1 / 0
"""
RULE_AGENTS = """
[[agent]]
name = "Buyer <b>"
kind = "rule"
strategy = "mine.py:Buyer"
[[agent]]
name = "Seller"
kind = "reverse"
of = "Buyer <b>"
"""
MODEL_AGENTS = """
[[agent]]
name = "Model"
kind = "model"
base_url = "{url}/v1"
model = "m"
input_price = 0
output_price = 1000
max_tokens = 100
daily_cap = {cap}
every = "8h"
markets = ["bybit:ETHUSDT"]
[[agent]]
name = "Contrary"
kind = "reverse"
of = "Model"
"""
CALL_COST = Decimal(OUTPUT_TOKENS) / 1000


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "mine.py").write_text(STRATEGIES)


def practise(tmp_path, roster, *options, env=None):
    (tmp_path / "roster.toml").write_text(roster)
    command = ["practice", "--roster", "roster.toml", "--days", "1", *map(str, options)]
    return CliRunner().invoke(house, command, env=env, catch_exceptions=False)


def write_rising_prices(folder):
    """The planted edge: six days in which the price rises by 14.4 a day, from 1,000."""
    step, minutes = Decimal("0.01"), np.arange(6 * 1440)
    ticks = (100_000 + minutes)[:, None] + [0, 1, 0, 1]
    instrument = Instrument("bybit", "BTCUSDT", step, step, step, Decimal(5))
    write_market(folder, "BTCUSDT", Series(instrument, FIRST_MS + minutes * MINUTE_MS, ticks, minutes + 1.0).bars())
    write_label(folder, "simulated prices")


def test_an_edge_is_found_on_a_recording_with_no_server_and_nothing_is_played_twice(tmp_path):
    write_rising_prices(tmp_path / "bars")
    options = "--recording", "bars", "--episodes", 3, "--seed", 5
    elsewhere = {"LEAGUE_DATABASE_URL": f"sqlite:///{tmp_path}/real.db"}
    first = practise(tmp_path, RULE_AGENTS, *options, "--json", env=elsewhere)
    assert (first.exit_code, (tmp_path / "real.db").exists()) == (0, False), first.output
    found = json.loads(first.stdout)
    buyer, (pair,) = found["agents"][0], found["pairs"]
    assert (found["complete"], buyer["trades"], pair["verdict"]) == (True, 3, "first")
    # Half its equity gains 1.4% a day, less 0.075% each way for fees and slippage.
    assert buyer["return_pct"]["mean"] == pytest.approx((1.37 - 0.15) / 2, abs=0.02)
    assert 0 < pair["low"] < pair["difference"] < pair["high"]
    assert "[6/6] Episode 3" in first.stderr

    again = practise(tmp_path, RULE_AGENTS, *options, "--report", "report.html")
    assert ("6 were played earlier" in again.stderr, "Episode" in again.stderr) == (True, False)
    assert "Buyer <b> did better" in again.stdout
    assert "Simulated prices hold no edge" in again.stdout
    report = (tmp_path / "report.html").read_text()
    for cited in ("Buyer &lt;b&gt; did better", "mine.py:Buyer", "--seed 5", "5002", "open/", release_version()):
        assert cited in report
    assert "<b>" not in report


def test_real_prices_come_before_simulated_ones_and_another_venues_are_named(tmp_path, server):
    bars = simulated(12).series[BTC]
    store_history(server, History(simulated().label, [bars]))
    with store_of(server) as database, database.writing() as session:
        save_history(
            session, History("recorded prices", [bars.shifted(-30 * DAY_MS).between(0, FIRST_MS - 26 * DAY_MS)])
        )
    options = "--url", server.url, "--episodes", 2, "--symbols", "hyperliquid:BTC", "--json"
    result = practise(tmp_path, RULE_AGENTS, *options)
    found = json.loads(result.stdout)
    assert (found["prices"], [each["start"][:7] for each in found["episodes"]]) == (
        ["recorded prices"],
        ["2025-05"] * 2,
    )
    assert "has no hyperliquid:BTC, so bybit:BTCUSDT is played in its place" in result.stderr


def test_a_model_stops_at_its_cap_and_goes_on_from_there_and_a_crash_stops_only_its_own_agent(tmp_path, server):
    store_history(server)
    broken = '[[agent]]\nname = "Broken"\nkind = "rule"\nstrategy = "mine.py:Broken"\n'
    options = "--url", server.url, "--episodes", 1, "--json"
    with LoopbackProvider() as provider:
        provider.script["m"] = ["I would rather not say."]
        capped = practise(tmp_path, MODEL_AGENTS.format(url=provider.url, cap="0.15"), *options)
        assert (capped.exit_code, len(provider.requests["m"])) == (0, 1), capped.output
        assert "of its daily cap of $0.15" in json.loads(capped.stdout)["stopped"]["Contrary"]

        result = practise(tmp_path, MODEL_AGENTS.format(url=provider.url, cap=50) + broken, *options)
        found, calls = json.loads(result.stdout), len(provider.requests["m"])
        model, contrary, crashed = found["agents"]
        assert (model["episodes"], contrary["episodes"], crashed["episodes"], result.exit_code) == (1, 1, 0, 1)
        assert f"Model: about {calls} calls, at an expected cost of $" in capped.stderr
        assert "ZeroDivisionError" in found["stopped"]["Broken"]
        assert (model["model_calls"], model["unreadable_calls"], Decimal(model["cost"])) == (
            calls,
            1,
            calls * CALL_COST,
        )
        times = [re.search(r"Snapshot at (\S+)", prompt)[1] for prompt in provider.prompts("m")]
        waits_ms = [from_rfc3339(later) - from_rfc3339(earlier) for earlier, later in pairwise(times)]
        assert (0 < waits_ms[0] <= 8 * HOUR_MS, set(waits_ms[1:])) == (True, {8 * HOUR_MS}), "none repeated or missed"
        assert not any("ETHUSDT" in prompt or "2025-" in prompt for prompt in provider.prompts("m"))

        provider.script["m"] = [answer(401, {"error": "no"})] * 9
        refused = practise(tmp_path, MODEL_AGENTS.format(url=provider.url, cap=50), *options, "--afresh")
        assert (refused.exit_code, "answered none of the first 3 calls" in refused.stderr) == (1, True)
    assert len(server.http.get("/api/leaderboard").json()["sampling"]) <= 1, "one agent starts every run"


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ([], "either --url"),
        (["--url", "nonsense"], "must be a league's address"),
        (["--recording", "nowhere"], "cannot be read"),
        (["--recording", "bars", "--report", "no/such.html"], "folder that exists"),
    ],
)
def test_a_mistake_gets_a_plain_message(tmp_path, options, said):
    result = practise(tmp_path, RULE_AGENTS, *options)
    assert (result.exit_code > 0, said in result.stderr) == (True, True), result.output


def test_an_alert_wakes_a_model_between_its_turns(tmp_path):
    write_rising_prices(tmp_path / "bars")
    with LoopbackProvider() as provider:
        provider.script["m"] = [{"actions": [{"action": "alert", "market": "bybit:BTCUSDT", "price": 1030}]}]
        roster = MODEL_AGENTS.format(url=provider.url, cap=50).replace("ETH", "BTC").replace("8h", "1d")
        result = practise(tmp_path, roster, "--recording", "bars", "--episodes", 1, "--days", 4, "--unmasked")
        times = [re.search(r"Snapshot at (\S+)", prompt)[1] for prompt in provider.prompts("m")]
    # The price reaches 1,030 as the 3,000th minute ends.
    assert [from_rfc3339(time) - FIRST_MS for time in times[:3]] == [48 * HOUR_MS, 50 * HOUR_MS, 72 * HOUR_MS], (
        result.output
    )
