"""Every file here holds the same 20 trades, which risk $20 each: average R 0.25, skill -0.2."""

import csv
import gzip
import json
import zipfile
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
import typer
from typer.testing import CliRunner

from app.cli.score import score
from app.cli.score.columns import Options
from app.cli.score.file import read_trades

CASES = Path(__file__).parent / "cases" / "trades"
TRADES = [
    (opened, closed, int(r)) for opened, closed, r in [*csv.reader((CASES / "plain.csv").read_text().split("\n"))][1:21]
]
FILLS = "time,coin,dir,px,sz,ntl,fee,closedPnl\n"
LEAGUE = typer.Typer()
LEAGUE.command()(score)


def run(path, *options):
    return CliRunner().invoke(LEAGUE, [str(path), "--json", *options], catch_exceptions=False)


def assert_the_twenty(result, *, has_evidence=True):
    assert result.exit_code == 0, result.stderr
    row = json.loads(result.stdout)
    assert (row["trades"], row["average_r"], row["skill"]) == (20, 0.25, -0.2)
    assert row["evidence"] == (json.loads(run(CASES / "plain.csv").stdout)["evidence"] if has_evidence else None)


def table(header, row):
    return header + "\n" + "".join(row(n, *trade) + "\n" for n, trade in enumerate(TRADES, 1))


@pytest.fixture
def saved(tmp_path):
    def saved(text):
        (tmp_path / "trades.csv").write_text(text, encoding="utf-8")
        return tmp_path / "trades.csv"

    return saved


@pytest.mark.parametrize(
    ("name", "options", "note"),
    [
        ("freqtrade.json", [], "'amount' times the distance from 'open_rate' to 'initial_stop_loss_abs'"),
        ("pnl_and_risk.csv", [], "R is 'pnl', taken as the net profit, divided by a risk of 'risk'"),
        ("pnl_r.csv", [], "R is read from 'pnl_r'"),
        ("pnl_r.csv", ["--stop", "SL"], "'qty' times the distance from 'entry' to 'sl'"),
        ("pnl_r.csv", ["--pnl", "pnl_usdt", "--risk", "$20.00"], "a risk of 20.00"),
        ("r_in_dollars.csv", ["--risk", "R ($)"], "a risk of 'R ($)'"),
        *((f"{name}.csv", ["--risk", "20"], "a risk of 20") for name in ("tradingview", "bybit", "hyperliquid")),
    ],
)
def test_cases_that_are_scored(name, options, note):
    result = run(CASES / name, *options)
    assert_the_twenty(result, has_evidence=name != "bybit.csv")
    assert note in result.stderr


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        *((f"{name}.csv", [], "--risk AMOUNT") for name in ("tradingview", "bybit", "hyperliquid")),
        ("r_in_dollars.csv", [], "'R ($)' is money, not an R-multiple"),
        ("statement.htm", [], "web page (HTML), such as a broker's statement. Open it in a spreadsheet, and save"),
        ("pnl_r.csv", ["--r", "mine"], "no column named 'mine' among 'symbol'"),
        ("pnl_r.csv", ["--r", "pnl_r", "--risk", "20"], "one way to find R"),
        ("pnl_r.csv", ["--zone", "CST"], "does not name one time zone"),
        ("pnl_r.csv", ["--sheet", "May"], "no table 'May'"),
        *(("bybit.csv", [f"--risk={risk}"], "not an amount above zero") for risk in ("0", "-20", "1%", "1,000")),
    ],
)
def test_cases_that_are_refused(name, options, message):
    result = run(CASES / name, *options)
    assert result.exit_code
    assert not result.stdout
    assert message in result.stderr


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("hyperliquid.csv", ",dir,", ",x,", "no column named dir"),
        ("tradingview.csv", ",Type,", ",x,", "no column named type"),
        ("tradingview.csv", "\n1,Entry", "\n99,Entry", "line 3: trade is '1', which has an exit and no entry"),
    ],
)
def test_entries_are_never_counted_as_trades(saved, name, old, new, message):
    assert message in run(saved((CASES / name).read_text().replace(old, new)), "--risk", "20").stderr


def test_money_that_is_called_r_gets_a_note():
    assert "Check that R is not an amount of money" in run(CASES / "r_in_dollars.csv", "--r", "R ($)").stderr


LAYOUTS = {
    "backtesting.py, short": (
        ",Size,EntryBar,ExitBar,EntryPrice,ExitPrice,SL,TP,PnL,Commission,ReturnPct,EntryTime,ExitTime,Duration,Tag",
        lambda n, o, c, r: f"{n},-10,1,6,100.0,{100 - 2 * r},102.0,,{20 * r},0.0,0.01,{o},{c},0 days 05:00:00,",
        ["--stop", "SL"],
    ),
    "vectorbt": (
        ",Exit Trade Id,Column,Size,Entry Timestamp,Avg Entry Price,Entry Fees,Exit Timestamp,Avg Exit Price,"
        "Exit Fees,PnL,Return,Direction,Status,Position Id",
        lambda n, o, c, r: f"{n},{n},0,10,{o}+00:00,100,0,{c}+00:00,{100 + 2 * r},0,{20 * r},0.1,Long,Closed,{n}",
        ["--risk", "20"],
    ),
    "TradingView, exit first": (
        "Trade number,Type,Date and time,Signal,Price BRL,Size (qty),Size (value),Net PnL BRL,Cumulative PnL BRL",
        lambda n, o, c, r: f"{n},Exit long,{c},X,1,10,9,{20 * r},7\n{n},Entry long,{o},L,1,10,9,{20 * r},7",
        ["--risk", "20"],
    ),
    "TradingView, older": (
        "Trade #,Type,Signal,Date/Time,Price USD,Contracts,Profit USD,Profit %,Cum. Profit USD",
        lambda n, o, c, r: f"{n},Entry Long,L,{o},1,10,,,\n{n},Exit Long,X,{c},1,10,{20 * r},1,7",
        ["--risk", "20"],
    ),
    "dates and times apart": (
        "Entry Date;Entry Time;Exit Date;Exit Time;Result (R)",
        lambda n, o, c, r: f"{o[8:10]}.{o[5:7]}.{o[:4]};9:00;{c[8:10]}.{c[5:7]}.{c[:4]};2:00 PM;{r}R",
        [],
    ),
    "one date, and money with its sign": (
        "Date,Entry time,Exit time,Risk %,Risk ($),P/L ($),P/L (pips)",
        lambda n, o, c, r: f"{o[:10]},09:00,14:00,1,$20.00,{f'(${-20 * r})' if r < 0 else f'${20 * r}'},5",
        [],
    ),
    "prices alone": (
        "Opened,Closed,Side,Entry,Stop,Exit",
        lambda n, o, c, r: f"{o},{c},Short,100,102,{100 - 2 * r}",
        ["--stop", "stop"],
    ),
    "local time": (
        "opened_at,closed_at,Ergebnis",
        lambda n, o, c, r: f"{o[:10]} 18:00,{c[:10]} 23:00,{r}",
        ["--r", "ergebnis", "--zone", "Asia/Tokyo"],
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_other_layouts(saved, layout):
    header, row, options = LAYOUTS[layout]
    assert_the_twenty(run(saved(table(header, row)), *options))


def test_a_stop_that_may_have_moved_is_never_taken_unasked(saved):
    header, row, _ = LAYOUTS["backtesting.py, short"]
    assert "give --stop 'SL'" in run(saved(table(header, row))).stderr
    for old, new, cause in [
        (",102.0,", ",99,", "not on the losing side"),
        (",102.0,", ",,", "is no price"),
        (",-10,", ",-0.1,", "must be in coins or shares"),
    ]:
        result = run(saved(table(header, row).replace(old, new)), "--stop", "SL")
        assert (result.exit_code, cause in result.stderr) == (1, True)


@pytest.mark.parametrize(
    ("layout", "rows"),
    [
        ("vectorbt", "21,21,0,10,2026-01-20,100,0,2026-03-01,500,0,4000,4,Long,Open,21"),
        ("TradingView, exit first", "21,Exit long,2026-03-01,Open,1,1,1,400,7\n21,Entry long,2026-01-20,L,1,1,1,400,7"),
        ("TradingView, exit first", "21,Exit long,Open,,,1,1,400,7\n21,Entry long,2026-01-20,L,1,1,1,400,7"),
    ],
)
def test_a_paper_profit_is_not_a_finished_trade(saved, layout, rows):
    header, row, options = LAYOUTS[layout]
    result = run(saved(table(header, row) + rows), *options)
    assert (json.loads(result.stdout)["average_r"], "open trade" in result.stderr) == (0.25, True)


def test_freqtrades_zip_and_its_strategies(tmp_path):
    result = json.loads((CASES / "freqtrade.json").read_text())
    result["strategy"]["Sample"] |= {"sharpe": float("nan"), "results_per_pair": [{"key": "TOTAL", "trades": 20}]}
    result["strategy"]["Idle"] = {"trades": []}
    with zipfile.ZipFile(tmp_path / "result.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("backtest-result.json", json.dumps(result))
        archive.writestr("backtest-result_config.json", '{"strategy": "Sample", "exchange": {"name": "bybit"}}')
        archive.writestr("backtest-result_Sample.py", "class Sample: ...")
    assert "'Sample', 'Idle'. Choose one with --sheet" in run(tmp_path / "result.zip").stderr
    assert_the_twenty(run(tmp_path / "result.zip", "--sheet", "sample"))


def test_a_freqtrade_trade_with_a_partial_exit_risked_its_whole_size(tmp_path):
    result = json.loads((CASES / "freqtrade.json").read_text())
    for trade in result["strategy"]["Sample"]["trades"]:
        sizes = ((7.5, True), (2.5, True), (9, False), (1, False))
        trade |= {"amount": 1, "orders": [{"amount": size, "ft_is_entry": is_entry} for size, is_entry in sizes]}
    (tmp_path / "result.json").write_text(json.dumps(result))
    assert_the_twenty(run(tmp_path / "result.json"))


def test_a_workbook_with_typed_cells(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Net profit", 100])
    sheet = book.create_sheet("Journal")
    for row in (["My trades"], [], ["Open date", "Open time", "Close date", "Close time", "R"]):
        sheet.append(row)
    for opened, closed, r in TRADES:
        opened, closed = datetime.fromisoformat(opened), datetime.fromisoformat(closed)
        sheet.append([opened.date(), opened.time(), closed.date(), closed.time(), r])
    sheet.append(["Total", None, None, None, "=SUM(E4:E23)"])
    book.save(tmp_path / "journal.xlsx")
    assert_the_twenty(run(tmp_path / "journal.xlsx"))


def test_parquet_and_the_limit_on_what_is_unpacked(tmp_path, monkeypatch):
    pd.read_csv(CASES / "plain.csv", parse_dates=[0, 1]).to_parquet(tmp_path / "trades.parquet")
    assert_the_twenty(run(tmp_path / "trades.parquet"))
    monkeypatch.setattr("app.cli.score.file.MAX_FILE_MB", 1)
    (tmp_path / "big.gz").write_bytes(gzip.compress(b"\n" * 1_000_001))
    assert "over 1 MB" in run(tmp_path / "big.gz").stderr


def test_the_order_of_day_and_month_can_be_told(saved):
    path = saved("opened_at,closed_at,r\n01/02/2026,02/01/2026,1\n")
    assert "--day-first or --month-first" in run(path).stderr
    assert run(path, "--month-first").exit_code == 0
    assert "is after its closed_at" in run(path, "--day-first").stderr


@pytest.mark.parametrize("order", [list, reversed])
def test_fills_are_joined_from_flat_to_flat(saved, order):
    fills = [
        "1/13/2026 - 08:00:00,BTC,Close Short,1,1,1,1,3",  # Opened before the file, and closed in two fills: 7.
        "1/13/2026 - 08:00:01,BTC,Close Short,1,1,1,1,4",
        "1/13/2026 - 09:00:00,ETH,Open Long,1,0.1,1,1,-1",
        "1/13/2026 - 09:00:00,ETH,Open Long,1,0.2,1,1,-1",
        "1/13/2026 - 09:30:00,HYPE/USDC,Buy,1,5,1,1,-1",
        "1/13/2026 - 10:00:00,ETH,Close Long,1,0.1,1,1,10",
        "1/13/2026 - 11:00:00,ETH,Long > Short,1,0.8,1,4,20",  # Three quarters of its fee are the short's: 31.
        "1/13/2026 - 12:00:00,ETH,Market Order Liquidation: Close Short,1,0.6,1,1,-50",  # -53
        "1/13/2026 - 12:00:00,ETH,Open Short,1,1,1,1,-1",  # Still open.
    ]
    read = read_trades(saved(FILLS + "\n".join(order(fills))), Options(risk=Decimal(10)))
    hours = [(t.opened_ms and t.opened_ms // 3_600_000 % 24, t.closed_ms // 3_600_000 % 24) for t in read.finished]
    assert hours == [(9, 11), (11, 12), (None, 8)]
    assert [trade.r_millionths for trade in read.finished] == [3_100_000, -5_300_000, 700_000]
    assert len(read.still_open_ms) == 1
    assert "1 spot fills are left out" in next(iter(read.row_notes))


def test_a_fee_is_taken_off_once(saved):
    for opening, closing in (("-1", "39"), ("0", "40")):
        fills = f"2026-01-13,SOL,Open Long,100,10,1000,1,{opening}\n2026-01-14,SOL,Close Long,104,10,1040,1,{closing}"
        assert json.loads(run(saved(FILLS + fills), "--risk", "20").stdout)["average_r"] == 1.9


@pytest.mark.parametrize(
    "header",
    [
        "Entry Date,Time,Exit Date,Time",
        "Date In,Time In,Date Out,Time Out",
        "Date Opened,Time Opened,Date Closed,Time Closed",
        "Start Date,Start Time,End Date,End Time",
        "entry_ts,exit_ts",
        "Entry Index,Exit Index",
        "start_time,end_time",
        "Position,Time,Time",
    ],
)
def test_journals_keep_their_times_of_day(saved, header):
    def row(n, opened, closed, r):
        times = f"{opened},{closed}".replace(" ", "," if "Date" in header else " ")
        return f"{n},{times},{r}" if "Position" in header else f"{times},{r}"

    expected = list(read_trades(CASES / "plain.csv").finished)
    assert list(read_trades(saved(table(f"{header},R", row))).finished) == expected


def test_a_list_that_an_api_wraps(saved):
    rows = [{"opened_at": opened, "closed_at": closed, "r": r} for opened, closed, r in TRADES]
    assert_the_twenty(run(saved(json.dumps({"code": 0, "result": {"list": rows}}))))


def test_tradingview_without_the_word_net(saved):
    assert_the_twenty(run(saved((CASES / "tradingview.csv").read_text().replace("Net P&L", "P&L")), "--risk", "20"))
