import contextlib
from datetime import datetime

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from app.cli.score.file import read_trades
from app.tables.sheets import TableError

PLAIN = "closed_at,r,why\n2026-03-02,1.5,é\n2026-03-13,-1,b\n"


def ms(text):
    return round(datetime.fromisoformat(text + "+00:00").timestamp() * 1000)


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "trades").write_bytes(content if isinstance(content, bytes) else content.encode())
        return [(trade.closed_ms, trade.r_millionths) for trade in read_trades(tmp_path / "trades").finished]

    return read


@pytest.mark.parametrize(
    "content",
    [
        *(PLAIN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "mac-roman")),
        *(PLAIN.replace(",", separator) for separator in (";", "\t", "|", " , ")),
        *(PLAIN.replace("\n", ending) for ending in ("\r", "\r\n", "\n\n", ",\n", "\n,,\n", "\n---,---\n")),
        f"```csv\n{PLAIN}```\n",
        '```json\n// mine\n[{"closed_at": "2026-03-02", "r": 1.5}, {"closed_at": "2026-03-13", "r": -1}]\n```',
        "sep=~\n" + PLAIN.replace(",", "~"),
        '"My" trades; March\nAccount,7\n\n' + PLAIN + "Total,0.5,\n# 2 trades\n",
        PLAIN + "closed_at,r,why\n",
        PLAIN.replace("why\n", "why\nUTC,multiple,text\n"),
        PLAIN.replace("é", '"one\n2026-03-05,9,""two""" '),
        pytest.param(PLAIN.replace("é", "x" * 200_000), id="a long cell"),
        ' R ;"Closed\nAt (UTC)"\n1,5;02.03.2026\n−1;13.03.2026\n',
        "id,pnl,risk,r,closed_at\n#1,1,1,1.5,02/03/26\n#2,1,1,'-1,13/03/26\n",
        "closed_at (UTC+2),r\n2026-03-02 02:00,1.5\n2026-03-13T00:00Z,-1\n",
        "exit time,R-multiple,Time zone\n2026-03-01 19:00,1.5,EST\n2026-03-12 20:00,-1,America/New_York\n",
        '[{"closed_at": "2026-03-02", "r": 1.5, "opened_at": null}, {"closedAt": "2026-03-13", "R": "-1"}]',
        '{"trades": [{"closed_at": 1772409600, "r": 15e-1}, {"closed_at": "2026-03-13", "r": -1}], "next": null}',
    ],
)
def test_the_same_trades_however_they_are_saved(read, content):
    assert read(content) == [(ms("2026-03-02T00:00"), 1_500_000), (ms("2026-03-13T00:00"), -1_000_000)]


@pytest.mark.parametrize(
    "written",
    [
        *("2026-03-14T15:30:00.000Z", "2026-03-14t15:30z", "2026/3/14 15:30", "20260314T153000Z", "20260314153000"),
        *("14/03/2026 15:30", "3/14/26 3:30 PM", "14.03.2026, 15:30:00", "14-Mar-26 15:30", "14. März 2026 15:30"),
        *("Saturday, March 14th, 2026 at 3:30 p.m.", "Sat Mar 14 15:30:00 UTC 2026", "2026年3月14日 15:30"),
        *("2026-03-14 21:00+05:30", "2026-03-14 10:30 -0500", "2026-03-14 16:30 CET", "2026-03-15 12:30 AM GMT+9"),
        *("Sat Mar 14 2026 16:30:00 GMT+0100 (Central European Time)", "2026-03-14 16:30 Europe/Berlin"),
        *("1773502200", "1773502200000", "1773502200000000000", "46095.6458333", "46095,6458333", "15:30 14/03/2026"),
    ],
)
def test_times(read, written):
    assert read(f"closed_at;r\n{written};1") == [(ms("2026-03-14T15:30"), 1_000_000)]


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (["+1.5R", "(2)", "3-", "–.5", "１．５", "1E-05", '="2"'], [1.5, -2, -3, -0.5, 1.5, 0.00001, 2]),
        (["1,234", "0,500"], [1.234, 0.5]),
        (["1.234"], [1.234]),
        (["1.234,5", "1 234,5", "1'234.5", "1,234.5", "1,234,567"], [1234.5] * 4 + [1234567]),
    ],
)
def test_numbers(read, column, expected):
    found = read("closed_at;r\n" + "".join(f"2026-03-02;{r}\n" for r in column))
    assert [r / 10**6 for _, r in found] == expected


def test_an_opening_date_settles_the_order_of_a_closing_date(read):
    assert read("opened_at,closed_at,r\n1/31/2026,2/1/2026,1")[0][0] == ms("2026-02-01T00:00")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("closed_at;r\n\n01/02/2026;1", "line 3: closed_at is '01/02/2026', which could be day 1.*year first"),
        ("closed_at;r\n13/02/2026;1\n02/14/2026;1", "line 3.*month first, while line 2"),
        ("closed_at;r\n26/03/02;1\n26/03/04;1", "line 2.*begin or end with the year"),
        ("closed_at;r\n2026-02-30;1", "line 2.*not a day in the calendar"),
        ("closed_at;r\n2026-03-02 25:00;1", "line 2.*not a time of day"),
        ("closed_at;r\n2026-03-02 10:00 CST;1", "line 2.*does not name one time zone"),
        ("closed_at (local);r\n2026-03-02 10:00;1", "line 1.*does not name one time zone"),
        ("closed_at;r\n1.77243E+12;1", "line 2.*lost its last digits"),
        ("closed_at;r\n;1", "line 2: closed_at is '', which is not a date"),
        ("closed_at;r\n2026-03-02;1,234", "line 2: r is '1,234', which could mean 1.234 or 1234. Write"),
        ("closed_at;r\n2026-03-02;1.234\n2026-03-02;0,5", "line 2.*could mean"),
        ("closed_at,r\n2026-03-02,1,5", "line 2: r is '1,5'.*splits"),
        ("closed_at,r,why\n2026-03-02,−1,5,", "line 2: r is '-1,5'.*splits"),
        ("why,closed_at,r\na,b,2026-03-02,1", "line 2: 4 cells under 3 headings"),
        ('closed_at,r,why\n2026-03-02,1,"a\n2026-03-03,1,b', "line 2.*does not end"),
        ('why,closed_at,r\n"a\nb",2026-03-02,1\nc,2026-03-02,x', "line 4: r is 'x'"),
        *((f"closed_at;r\n2026-03-02;{r}", "line 2.*not a number") for r in ("", "NaN", "inf", "5%", "1.2.3", "1²")),
        ("closed_at;r\n2026-03-02;1e999", "line 2.*too large"),
        ("opened_at;closed_at;r\n2026-03-03;2026-03-02;1", "line 2.*after its closed_at"),
        ("Title\nclosed_at;pnl\n2026-03-02;1", "line 2: there is no column named r among 'closed_at', 'pnl'"),
        ("closed_at;r;R\n2026-03-02;1;2", "line 1: 'r' and 'R' could both be r"),
        (" \n", "empty"),
        (b"PK\x03\x04", "workbook"),
        ('{"trades": [', "line 1: the JSON breaks"),
        ('{"error": {}}', "holds no trades"),
        ('[{"closed_at": "2026-03-02", "r": true}]', "trade 1: r is"),
        ('[{"closed_at": "2026-03-02", "r": 1}, {"closed_at": null, "r": NaN}]', "trade 2: closed_at is ''"),
        pytest.param("[{}," + "[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_refusals_name_the_place_and_the_cause(read, content, message):
    with pytest.raises(TableError, match=message):
        read(content)


def test_notes_on_rows_are_counted_past_the_tenth(tmp_path):
    (tmp_path / "trades").write_text(PLAIN + "# a remark\n" * 13)
    assert read_trades(tmp_path / "trades").row_notes[9:] == [
        "line 13 is left out as a comment.",
        "and 3 more like these.",
    ]


def test_a_missing_file(tmp_path):
    with pytest.raises(TableError, match="No such file"):
        read_trades(tmp_path / "absent.csv")


PIECES = [*"0123456789-+/.,:; \"'\n\0TZe()²٣", "2026-03-02", "10:00", "99999999999", "Mar", "PM", "UTC", "sep=", "../"]


@settings(deadline=None, derandomize=True, database=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_any_text_is_read_or_refused(read, text):
    for template in ("closed_at;r\n{};1", "closed_at;r\n2026-03-02;{}", "{}\nclosed_at;r\n2026-03-02;1"):
        with contextlib.suppress(TableError):
            assert all(isinstance(r, int) for _, r in read(template.format(text)))
