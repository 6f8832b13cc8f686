"""`league-house play`, against a league in the test's process and a loopback provider."""

import json
import logging
import re
import signal

import pytest
from typer.testing import CliRunner

from app.cli import logs
from app.cli.house import house
from tests.support.exchange import Exchange
from tests.support.inprocess import InProcessServer, World
from tests.support.practice import store_history
from tests.support.provider import LoopbackProvider, answer
from tests.support.server import accepted, wait_for

PRICES = ["--input-price", "3", "--output-price", "15"]


@pytest.fixture(scope="module")
def league(tmp_path_factory):
    with (
        World() as world,
        Exchange(world=world) as exchange,
        InProcessServer(tmp_path_factory.mktemp("league"), exchange, snapshots=True) as server,
        LoopbackProvider() as server.provider,
    ):
        wait_for(lambda: server.http.get("/api/snapshot").is_success, "the first snapshot")
        store_history(server)
        yield server


@pytest.fixture
def play(league, tmp_path, monkeypatch):
    # The command would take over this process's log and signals.
    monkeypatch.setattr(logs, "start_logging", lambda: None)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    (tmp_path / "prompt.txt").write_text("Buy the dip.\r\nNever on Sundays.", encoding="utf-16")

    def play(name, *options):
        command = ["play", "--url", league.url, "--name", name, "--model", name, "--base-url", league.provider.url]
        command += ["--prompt", str(tmp_path / "prompt.txt"), "--state-dir", str(tmp_path / "state"), *options]
        with league.on_its_machine():
            return CliRunner().invoke(house, command, env={"MODEL_API_KEY": "sk-0123456789"}, catch_exceptions=False)

    yield play
    logging.getLogger("agents_house.models").setLevel(logging.NOTSET)


def test_a_model_practises_and_then_enters_under_the_same_name(league, play):
    long = {"action": "open_long", "confidence": 1, "risk_pct": 3, "stop_pct": 20}
    league.provider.script["Mine"] = [long, "Hmm.", {"action": "close", "fraction": 0.5}]
    result = play("Mine", "--practice", "--days", "1", "--seed", "1", "--every", "8h", "--markets", "BTC", *PRICES)
    calls = len(league.provider.requests["Mine"])
    assert (result.exit_code, calls in (3, 4)) == (0, True), result.output
    lines = dict(re.split(r"  +", line) for line in result.stdout.splitlines()[:-1])
    assert lines["Model calls"] == f"{calls}, of which 0 failed and 1 were unreadable"
    assert (lines["Trades"], lines["Model cost"], lines["Markets"]) == ("1", f"${calls * 0.0048:.4f}", "bybit:BTCUSDT")
    first, _, third, *_ = league.provider.prompts("Mine")
    assert ("Buy the dip.\nNever on Sundays." in first, "momentum" in first) == (True, False)
    assert "All of it. The reply holds no JSON." in third
    assert accepted(league.http.get("/api/agents/mine"))["model_calls"] == 0

    league.provider.script["Mine"] = [json.dumps(long)]
    assert play("Mine", "--markets", "BTC", "--cycles", "1").exit_code == 0
    assert [each["symbol"] for each in accepted(league.http.get("/api/agents/mine"))["positions"]] == ["BTCUSDT"]
    assert league.provider.requests["Mine"][-1]["headers"]["authorization"] == "Bearer sk-0123456789"


def test_practice_stops_at_the_cap_and_when_nothing_answers(league, play):
    result = play("Poor", "--practice", "--days", "1", "--markets", "BTC", "--daily-cap", "0.01", *PRICES)
    assert (result.exit_code, "daily cap of $0.01" in result.stderr, league.provider.requests["Poor"]) == (1, True, [])
    league.provider.script["Wrong"] = [answer(401, {})] * 9
    result = play("Wrong", "--practice", "--days", "1", "--markets", "BTC")
    assert (result.exit_code, "none of the first 3 calls" in result.stderr) == (1, True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--every", "60"], "--every: Give a time"),
        (["--base-url", "localhost:8080"], "--base-url: Write an address"),
        (["--key-env", "UNSET_KEY"], "--key-env: That variable is not set. Set it to the provider's key."),
        (["--prompt", "Buy low"], "takes the name of a text file"),
        (["--input-price", "1"], "or neither"),
        (["--days", "1"], "are for --practice"),
    ],
)
def test_a_mistake_names_its_option_and_nothing_joins(league, play, options, message):
    result = play("Nobody", *options)
    assert (result.exit_code, message in result.stderr) == (2, True), result.output
    assert league.http.get("/api/agents/nobody").status_code == 404
