import json
import re
from decimal import Decimal as D

import pytest
from typer.testing import CliRunner

from app.backoff import Backoff
from app.cli.house import download, house
from app.engine.times import DAY_MS, HOUR_MS, floor_ms, rfc3339
from app.market.recording import read_recording, write_market
from app.market.simulated import Simulation
from tests.support.server import ROOT


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recording")
    start_ms = 20_000 * DAY_MS
    history = Simulation(2, start_ms).between(start_ms, start_ms + 3 * DAY_MS)
    write_market(folder, "BTCUSDT", history.bars("bybit:BTCUSDT"))
    write_market(folder, "ETHUSDT", history.bars("bybit:ETHUSDT")[7:])
    return folder


@pytest.fixture(autouse=True)
def _own_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def run(*arguments, env=None):
    return CliRunner().invoke(house, list(map(str, arguments)), env=env, catch_exceptions=False)


def test_a_backtest_prints_the_same_row_twice_and_tells_of_gaps(recording):
    first, second = (
        run("backtest", name, "--recording", recording, "--json") for name in ("mean-reversion", "Mean_Reversion")
    )
    assert (first.exit_code, first.stdout) == (0, second.stdout)
    row = json.loads(first.stdout)
    assert row["trades"] > 0
    assert row["return_pct"] == pytest.approx(float(row["equity"]) / 20 - 100)
    assert row["excess_pct"] == pytest.approx(row["return_pct"] - row["figures"]["buy_and_hold_pct"])
    assert "ETHUSDT lacks 7 of 4,320 minutes" in first.stderr


@pytest.mark.parametrize("written", ["dip.py:Dip", "dip:Dip"])
def test_the_manuals_own_strategy_trades(recording, tmp_path, written):
    code = re.findall(r"```python\n(.*?)```", (ROOT / "docs/house-agents.md").read_text(), re.DOTALL)[1]
    (tmp_path / "dip.py").write_text(code)
    assert re.search(r"^Trades +[1-9]", run("backtest", written, "--recording", recording).stdout, re.MULTILINE)


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("momentun", "The reference strategies are momentum"),
        ("absent.py:X", "no file absent.py"),
        ("absent.inner:X", "no module"),
        (":X", "no module"),
        ("own.py:Y", "nothing called 'Y'"),
        ("own.py:number", "not a strategy"),
        ("own.py:X", "interval"),
        ("momentum", "has no bars"),
    ],
)
def test_a_mistake_gets_a_plain_message(tmp_path, written, message):
    (tmp_path / "own.py").write_text("number = 1\nclass X: name, interval, lookback, decide = 'x', '7m', 1, print")
    result = run("backtest", written, "--recording", tmp_path)
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr


@pytest.mark.parametrize(("venue", "symbol", "days"), [("bybit", "BTCUSDT", 4), ("hyperliquid", "BTC", 1)])
def test_fetch_writes_a_recording_despite_failures(exchange, tmp_path, monkeypatch, venue, symbol, days):
    monkeypatch.setattr(download, "_BACKOFF", Backoff(0, 0))
    end_ms = floor_ms(exchange.now_ms(), DAY_MS)
    start_ms = end_ms - days * DAY_MS
    exchange.set_candle(venue, symbol, start_ms + HOUR_MS, 100_000, 100_050, 99_990, 100_020, "2.5")
    for at_ms in range(start_ms - 8 * HOUR_MS, end_ms + 1, 8 * HOUR_MS):
        exchange.settle_funding(venue, symbol, at_ms, "0.0001")
    exchange.fail_rest(venue, 429 if venue == "bybit" else 502, "{}", only="funding", times=2)
    options = ["--venue", venue, "--days", days, "--until", rfc3339(end_ms)[:10]]
    result = run("fetch", "btc", "--recording", "new", *options, env=exchange.env)
    assert result.exit_code == 0, result.output
    history = read_recording(tmp_path / "new")
    assert (history.start_ms, history.end_ms, history.gaps()) == (start_ms, end_ms, {})
    other = run(
        "fetch", "eth", "--recording", "new", "--venue", {"bybit": "hyperliquid"}.get(venue, "bybit"), env=exchange.env
    )
    assert (other.exit_code, "already holds" in other.stderr) == (1, True)
    assert history.label == f"recorded {venue.title()} prices"
    bar = history.bars(f"bybit:{symbol}")[60]
    assert (bar.high, bar.close, bar.volume) == (100_050, 100_020, D("2.5"))
    settled = [(each.at_ms, each.rate) for each in history.series[bar.market].settlements]
    assert settled == [(at_ms, D("0.0001")) for at_ms in range(start_ms, end_ms, 8 * HOUR_MS)]


def test_fetch_names_what_is_wrong_and_writes_nothing(exchange, tmp_path):
    def failure(*arguments):
        result = run("fetch", "BTC", *arguments, "--recording", "new", env=exchange.env)
        assert (result.exit_code, (tmp_path / "new").exists()) == (1, False)
        return result.stderr

    assert "no market for 'MOON'" in failure("MOON")
    assert "no venue" in failure("--venue", "nyse")
    assert "future" in failure("--until", "2999-01-01")
    exchange.fail_rest("bybit", 403, only="kline")
    assert "403" in failure()
