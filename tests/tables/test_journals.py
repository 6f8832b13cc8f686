"""Journals and statements as people keep them. Those that are scored hold a win of 2 R and a loss of 1 R."""

from datetime import UTC, date, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import openpyxl
import pytest

from app.cli.score.columns import Options
from app.cli.score.file import read_trades
from app.tables.sheets import TableError

RISK = Decimal(20)


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "trades.csv").write_text(text, encoding="utf-8")
        return read_trades(tmp_path / "trades.csv", Options(**options))

    return read


def dated(headings, *rows, separator=","):
    lines = [f"2026-01-{day}{separator}{row}" for day, row in enumerate(rows, 13)]
    return "\n".join([f"Date{separator}{headings}", *lines])


def results(file):
    return [trade.r_millionths / 10**6 for trade in file.finished]


def notes(file):
    return "\n".join([*file.notes, *file.row_notes])


def utc(at_ms):
    return f"{datetime.fromtimestamp(at_ms / 1000, UTC):%F %R}"


@pytest.mark.parametrize(
    ("headings", "win", "loss"),
    [
        ("R (planned),Result (R)", "3,2", "3,-1"),
        ("R (target),Realized R", "3,2", "3,-1"),
        ("R (Ziel),Result (R)", "3,2", "3,-1"),
        ("R [expected],R [actual]", "3,2", "3,-1"),
        ("R:R,R", "3,2", "3,-1"),
        *((name, "2", "-1") for name in ("R (total)", "R (vs planned risk)", "R (1R = $100)", "R (1R = 1%)")),
        ("R (cumulative),P/L,Risk", "2,40,20", "1,-20,20"),
        ("Risk,P/L (gross),Fees,Net", "20,44,4,40", "20,-16,4,-20"),
        ('Risk (USD),P/L,"P/L (net, USD)"', "20,44,40", "20,-16,-20"),
        ("Risk (per share),Risk ($),P/L", "1,20,40", "1,20,-20"),
        ("Risk (CZK),P/L (CZK)", "20,40", "20,-20"),
        ("Risk,Profit,Loss", "20,40,0", "20,0,20"),
        ("Risk,Profit ($),Loss ($)", "20,40,", "20,,-20"),
        ("Profit (R),Loss (R)", "2,-", "-,1"),
        ("Ticket,Risk,Commission,Taxes,Swap,Profit", "1,20,-3,0,1,42", "2,20,-3,,-1,-16"),
        *(
            (name, "2", "-1")
            for name in ("R (net)", "R (after fees)", "R (netto)", "R (gross)", "R (P&L / risk)", "R-multiple (R)")
        ),
    ],
)
def test_the_result_is_found_among_other_amounts(read, headings, win, loss):
    assert results(read(dated(headings, win, loss))) == [2, -1]


@pytest.mark.parametrize(
    ("headings", "row", "message"),
    [
        ("R (planned)", "3", "give --r 'R (planned)'"),
        ("R (pips)", "30", "with --r"),
        ("R (CZK),P&L (CZK)", "20,40", "'R (CZK)' is money"),
        ("Risk (per share),P/L", "1,40", "give --risk 'Risk (per share)'"),
        ("Risk,P/L (gross)", "20,44", "give --pnl 'P/L (gross)'"),
        ("Risk (€),P/L (USD)", "20,40", "two currencies"),
        ("Risk,Profit,Loss", "20,40,20", "loss is '20', which stands beside a profit of 40"),
        ("R,Status", "1,5,", "its comma splits"),
    ],
)
def test_an_amount_that_would_be_a_guess_is_refused(read, headings, row, message):
    with pytest.raises(TableError) as refusal:
        read(dated(headings, row))
    assert message in str(refusal.value)


def test_an_option_names_a_column_by_its_remark_too(read):
    assert results(read(dated("R,R (Planned)", "1,2", "1,-1"), r="r (planned)")) == [2, -1]


def test_notes_name_an_unknown_remark_and_costs_that_are_left(read):
    assert "R is read from 'R (Ziel)'" in notes(read(dated("R (Ziel)", "3")))
    file = read(dated("Profit,Commission,Swap", "40,3,1", "-20,3,1"), risk=RISK)
    assert (results(file), "not taken off the profit: 'Commission', 'Swap'" in notes(file)) == ([2, -1], True)
    assert "not taken off" not in notes(read(dated("Net profit,Commission", "40,3"), risk=RISK))


@pytest.mark.parametrize(
    ("amounts", "expected"),
    [
        (["1.200 €", "-600 €"], [1200, -600]),
        (["-1.200 EUR", "600,50 EUR"], [-1200, 600.5]),
        (["$1,200", "-$600", "($1,000)", "$0.50"], [1200, -600, -1000, 0.5]),
        (["1.234 USDT", "0.5 USDT"], [1.234, 0.5]),
        (["$1.234", "$0.567"], [1.234, 0.567]),
        ([" $ -   ", "-   €", " $ (20.00)"], [0, 0, -20]),
    ],
)
def test_sums_of_money(read, amounts, expected):
    assert results(read(dated("P&L", *amounts, separator=";"), risk=Decimal(1))) == expected


@pytest.mark.parametrize("amounts", [["1.200", "-600"], ["1.200 €", "0.50 €"], ["$1.200"], ["1,200 USDT"], ["-"]])
def test_sums_that_nothing_settles_are_refused(read, amounts):
    with pytest.raises(TableError, match=r"line 2: pnl .*(could mean 1.200 or 1200|not a number)"):
        read(dated("P&L", *amounts, separator=";"), risk=RISK)


def test_three_decimals_throughout_are_decimals_and_not_beside_whole_sums(read):
    assert results(read(dated("P&L,Risk", "40.000,20", "-20.000,20"))) == [2, -1]
    with pytest.raises(TableError, match=r"could mean 1\.200 or 1200"):
        read(dated("P&L,Risk", "1.200,600", "-600,600"))


def workbook(path, heading, values, number_format):
    book = openpyxl.Workbook()
    book.active.append(["Date", heading])
    for value in values:
        book.active.append([date(2026, 1, 13), value])
        book.active.cell(book.active.max_row, 2).number_format = number_format
    book.save(path / "trades.xlsx")
    return path / "trades.xlsx"


@pytest.mark.parametrize("number_format", ['"$"#,##0.00', "#,##0.00\\ [$€-407]", '_("$"* #,##0_)', "0 [$Ft-40E]"])
def test_a_cell_formatted_as_money_is_a_profit_and_never_r(tmp_path, number_format):
    path = workbook(tmp_path, "P&L", [1.234, -1200, 0], number_format)
    assert results(read_trades(path, Options(risk=Decimal(1)))) == [1.234, -1200, 0]
    with pytest.raises(TableError, match=r"row 2: r is .* money.*--risk"):
        read_trades(workbook(tmp_path, "R", [40], number_format))


def test_a_cell_formatted_as_a_percentage_is_no_profit(tmp_path):
    with pytest.raises(TableError, match=r"row 2: pnl is '2%'.*percentage"):
        read_trades(workbook(tmp_path, "P&L", [0.02], "0.00%"), Options(risk=RISK))


@pytest.mark.parametrize("number_format", ['0.0"R"', "[$-409]0.00;[Red]-0.00", "_-* #,##0.00\\ _€_-", "0.00E+00"])
def test_formats_that_show_no_other_unit(tmp_path, number_format):
    assert results(read_trades(workbook(tmp_path, "R", [2, -1], number_format))) == [2, -1]


@pytest.mark.parametrize(("heading", "word"), [("Status", "Open"), ("Trade state", "🟢 ACTIVE"), ("Outcome", "open")])
def test_an_open_trade_has_no_result_yet(read, heading, word):
    file = read(dated(f"{heading},R", "Closed,2", f"{word},4", "Expired,-1"))
    assert (results(file), "line 3 has not closed" in notes(file)) == ([2, -1], True)
    file = read(f"Entry date,Exit date,{heading},R\n2026-01-13,{'2026-01-14' * (word.lower() == 'open')},{word},4")
    assert (results(file), [*map(utc, file.still_open_ms)]) == ([], ["2026-01-13 00:00"])


@pytest.mark.parametrize(
    "row",
    [
        *(f"{kind},,,900" for kind in ("Deposit", "withdrawal", "TRANSFER_IN", "balance", "credit", "Funding fee")),
        *(",Deposit,,900", ",Daily total,,20", "buy limit,EURUSD,,0.00", "Buy,EURUSD,Cancelled,0"),
    ],
)
def test_what_is_no_trade_is_left_out_and_said(read, row):
    file = read(dated("Type,Symbol,Status,Profit", row, "Credit,SPY,,40", "buy limit,Energy Transfer,,-20"), risk=RISK)
    assert (results(file), "line 2 is left out as no trade" in notes(file)) == ([2, -1], True)


@pytest.mark.parametrize(
    ("heading", "label"),
    [
        ("Outcome", "missed"),
        ("status", "pending"),
        ("State", "running"),
        ("symbol", "TOTAL"),
        ("type", "risk transfer"),
    ],
)
def test_a_label_does_not_hide_a_trade_that_has_closed(read, heading, label):
    assert results(read(f"closed_at,r,{heading}\n2026-01-13,2,other\n2026-01-14,-1,{label}")) == [2, -1]


def test_an_opening_time_in_an_unclear_zone_is_left_out(read):
    file = read("Opened ET,closed_at,r\n2026-01-13 09:00,2026-01-13 18:00,2")
    assert (results(file), "'Opened ET' is not read" in notes(file)) == ([2], True)


def test_labels_that_say_nothing_of_the_kind(read):
    assert results(read(dated("Type,Status,Status,R", "Balance,TRUE,a,2", "Open,,b,-1") + "\n,Long,Open,,")) == [2, -1]


@pytest.mark.parametrize("days", [["25-12-30", "26-01-02"], ["25-12-30", "26-01-30"], ["25/11/14", "26/01/20"]])
def test_a_year_that_may_come_first_is_refused(read, days):
    with pytest.raises(TableError, match="could begin or end with the year"):
        read("closed_at,r\n" + "".join(f"{day},1\n" for day in days))


def test_a_year_that_is_plainly_last(read):
    file = read("closed_at,r\n30-12-25,2\n13-01-26,-1")
    assert [utc(trade.closed_ms) for trade in file.finished] == ["2025-12-30 00:00", "2026-01-13 00:00"]


@pytest.mark.parametrize(
    ("headings", "row"),
    [
        ("Exit Date,Exit Time EST", "2026-01-13,10:30"),
        ("Date,Time UTC+2", "2026-01-13,17:30"),
        ("closed_at", "2026-01-13T1530"),
        ("exit_time_cet", "2026-01-13 16:30"),
        ("Closed at Asia/Tokyo", "2026-01-14 00:30"),
        ("Exit time,Exit time EST", "2026-01-13 15:30,2026-01-13 10:30"),
        ("Date,Time,AM/PM", "2026-01-13,3:30,PM"),
        ("Date,Entry time,AM/PM,Exit time,AM/PM", "2026-01-13,11:00,am,3:30,p.m."),
        ("Entry Date,Entry Time,Exit Time", "2026-01-13,09:00,15:30"),
        ("Trade Date,Entry Time,Exit Time", "2026-01-13,09:00,15:30"),
        ("Date", '"January 13, 2026 4:30 PM (GMT+1)"'),
    ],
)
def test_the_closing_time(read, headings, row):
    (trade,) = read(f"{headings},R\n{row},2\n{headings},R").finished
    assert utc(trade.closed_ms) == "2026-01-13 15:30"


def test_a_zone_that_a_heading_leaves_open_must_be_given(read):
    text = "Exit Date,Exit Time ET,R\n2026-07-13,11:30,2"
    with pytest.raises(TableError, match=r"'Exit Time ET' does not name one time zone.*--zone"):
        read(text)
    (trade,) = read(text, zone=ZoneInfo("America/New_York")).finished
    assert utc(trade.closed_ms) == "2026-07-13 15:30"


def test_one_am_or_pm_for_two_times_is_said(read):
    assert "'AM/PM' is not read" in notes(read(dated("Entry time,Exit time,AM/PM,R", "2:00,3:30,PM,2")))
