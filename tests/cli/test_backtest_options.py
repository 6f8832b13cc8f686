"""The backtest's dates, parameters, file of trades and longer bars."""

import csv
import json
from decimal import Decimal as D

import pytest
from typer.testing import CliRunner

from app.cli.house import house
from app.cli.main import league
from app.engine.times import DAY_MS, HOUR_MS
from app.market.recording import read_recording, write_market
from app.market.simulated import Simulation

START_MS = 20_000 * DAY_MS
OWN = """
from decimal import Decimal
from agents_house.actions import Action

class Flipper:
    name, interval, lookback = "flipper", "1h", 1

    def __init__(self, kind="open_short", size=0.1):
        self.kind, self.size = kind, Decimal(str(size))

    def decide(self, situation):
        if situation.held:
            return [Action("close", situation.market)]
        stop = situation.price * Decimal("0.5" if self.kind == "open_long" else "1.5")
        return [Action(self.kind, situation.market, size=self.size, stop=stop)]
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("backtests")
    history = Simulation(2, START_MS).between(START_MS, START_MS + 3 * DAY_MS)
    write_market(folder / "minutes", "BTCUSDT", history.bars("bybit:BTCUSDT"))
    (folder / "hours").mkdir()
    rows = [f"{b.start_ms},{b.open},{b.high},{b.low},{b.close},1" for b in history.bars("bybit:BTCUSDT", HOUR_MS)]
    (folder / "hours/BTCUSDT_1h.csv").write_text("\n".join(["time,open,high,low,close,volume", *rows]))
    (folder / "own.py").write_text(OWN)
    return folder


def backtest(folder, bars, *options, strategy=None):
    strategy = strategy or f"{folder}/own.py:Flipper"
    arguments = ["backtest", strategy, "--recording", folder / bars, *options]
    return CliRunner().invoke(house, list(map(str, arguments)), catch_exceptions=False)


def test_dates_and_parameters_choose_the_trades_that_are_saved(folder, tmp_path):
    options = ["--from", "2024-10-05", "--to", "2024-10-06", "--set", "kind=open_long", "--set", "size=0.08"]
    result = backtest(folder, "minutes", *options, "--trades", tmp_path / "trades.csv", "--json")
    trades = list(csv.DictReader((tmp_path / "trades.csv").read_text().splitlines()))
    # It opens on each even hour of the day, and closes on each odd one.
    assert [trade["opened_at"][:13] for trade in trades] == [f"2024-10-05T{hour:02}" for hour in range(0, 24, 2)]
    assert {(trade["side"], trade["strategy"]) for trade in trades} == {("long", "flipper")}
    scored = CliRunner().invoke(league, ["score", str(tmp_path / "trades.csv"), "--json"])
    assert json.loads(scored.stdout)["average_r"] == pytest.approx(json.loads(result.stdout)["average_r"])


def test_hourly_bars_give_the_same_trades_where_no_stop_is_near(folder, tmp_path):
    def trades_on(bars):
        assert backtest(folder, bars, "--trades", tmp_path / "trades.json").exit_code == 0
        return [(t["opened_at"], t["closed_at"], t["pnl"]) for t in json.loads((tmp_path / "trades.json").read_text())]

    assert len(trades_on("hours")) == 35
    assert trades_on("hours") == trades_on("minutes")


def test_where_it_stops_changes_no_earlier_trade(folder, tmp_path):
    rows = [f"{START_MS + hour * HOUR_MS},1000.1,1010,700,1000.2,1" for hour in range(72)]
    rows[-1] = rows[-1].replace("1010", "1010.001")
    (tmp_path / "BTCUSDT_1h.csv").write_text("\n".join(["time,open,high,low,close,volume", *rows]))
    strategy = tmp_path / "stopped.py"
    strategy.write_text(OWN.replace('"0.5"', '"0.7503"'))

    def first_exit(*options):
        options += "--set", "kind=open_long", "--trades", tmp_path / "trades.json"
        assert backtest(folder, tmp_path, *options, strategy=f"{strategy}:Flipper").exit_code == 0
        return D(json.loads((tmp_path / "trades.json").read_text())[0]["exit_price"])

    # The tick is 0.01 but for the last high, so the stop of 750.45006 is rounded up. It then slips by 0.02%.
    assert first_exit("--to", "2024-10-05") == first_exit() == D("750.46") * D("0.9998")


@pytest.mark.parametrize("name", ["BTCUSDT-4h-2026-01.csv", "BTC_USDT-240m.csv", "BYBIT_BTCUSDT, 240.csv"])
def test_funding_within_a_longer_bar_is_charged_at_the_next_open(tmp_path, name):
    rows = [f"{START_MS + 4 * n * HOUR_MS},100,101,99,100,1" for n in range(3)]
    (tmp_path / name).write_text("\n".join(["time,open,high,low,close,volume", *rows]))
    rates = [f"{START_MS + hour * HOUR_MS},0.0001" for hour in (0, 1, 4, 5)]
    (tmp_path / "BTCUSDT_funding.csv").write_text("\n".join(["time,rate", *rates]))
    [series] = read_recording(tmp_path, interval="1d").series.values()
    charged = [((each.at_ms - START_MS) // HOUR_MS, each.rate) for each in series.settlements]
    assert charged == [(0, D("0.0001")), (4, D("0.0002")), (8, D("0.0001"))]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--from", "soon"], "--from must be a time"),
        (["--from", "2024-10-06", "--to", "2024-10-05"], "The recording runs from 2024-10-04"),
        (["--set", "hours"], "--set takes NAME=VALUE"),
        (["--set", "hour=3"], "Its parameters are"),
        (["--set", "hours=3", "--set", "hours=4"], "twice"),
        (["--trades", "."], "takes the name of a file"),
        (["--trades", "/no/such/folder.csv"], "cannot be written"),
    ],
)
def test_a_bad_option_names_its_cause(folder, options, message):
    result = backtest(folder, "hours", *options, strategy="momentum")
    assert (result.exit_code, message in " ".join(result.output.split())) == (1, True), result.output
