import csv
import gzip
from decimal import Decimal

import pandas as pd
import pytest

from app.engine.times import DAY_MS, HOUR_MS, MINUTE_MS
from app.market.recording import RecordingError, read_recording, write_label, write_market
from app.market.simulated import Simulation

START_MS = 1_748_736_000_000
BTC = "bybit:BTCUSDT"
HEADER = "time,open,high,low,close,volume\n"
FIRST = f"{START_MS},100.5,102,99.25,101,7.5\n"
SECOND = f"{START_MS + MINUTE_MS},101,103,100,102.75,8\n"
TEXT = HEADER + FIRST + SECOND


def read(folder, bars=TEXT, funding=None):
    (folder / "BTCUSDT_1m.csv").write_bytes(bars if isinstance(bars, bytes) else bars.encode())
    if funding:
        (folder / "BTCUSDT_funding.csv").write_text(funding)
    return read_recording(folder)


def values(bar):
    return [bar.start_ms, bar.open, bar.high, bar.low, bar.close, bar.volume]


@pytest.mark.parametrize(
    "saved",
    [
        TEXT,
        TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        TEXT.replace(",", "\t").encode("utf-16"),
        TEXT.replace(",", ";").replace(".", ","),
        "My bars\n\n" + HEADER.upper() + SECOND + ",,,,,\n" + FIRST + FIRST,
        TEXT.replace(str(START_MS), "2025-06-01 02:00:00+02:00"),
        TEXT.replace("100.5", "100.50000000000001"),
        gzip.compress(TEXT.encode(), mtime=0),
        TEXT.replace(str(START_MS), str(START_MS // 1000)),
        TEXT.replace(str(START_MS), str(START_MS * 1000)),
    ],
    ids=range(10),
)
def test_bars_are_read_however_they_were_saved(tmp_path, saved):
    assert [values(bar) for bar in read(tmp_path, saved).bars(BTC)] == [
        [START_MS, 100.5, 102, 99.25, 101, 7.5],
        [START_MS + MINUTE_MS, 101, 103, 100, 102.75, 8],
    ]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("1.74874E+12,1,1,1,1,1", "lost its last digits in a spreadsheet"),
        ("01/06/2025 00:00,1,1,1,1,1", "could be day 1 of month 6"),
        ("1985-06-01,1,1,1,1,1", "before 1990"),
        (f"{START_MS + 59_999},1,1,1,1,1", "not the start of a minute"),
        (f"{START_MS},1,1,1,1,1", "line 2 has the same time"),
        (f"{START_MS + MINUTE_MS},5,4,3,4,1", "must lie between"),
        (f"{START_MS + MINUTE_MS},0,0,0,0,1", "impossible"),
        (f"{START_MS + MINUTE_MS},1,1,1,1,-1", "volume -1.0 is impossible"),
        (f"{START_MS + MINUTE_MS},1,nan,1,1,1", "high is 'nan'"),
        (f"{START_MS + MINUTE_MS},1,1,1", "close is ''"),
        (f"{START_MS + MINUTE_MS},1,1,1,1,1,000", "volume is '1,000'"),
    ],
)
def test_a_bad_row_is_named_with_its_cause(tmp_path, row, cause):
    with pytest.raises(RecordingError, match=rf"BTCUSDT_1m\.csv, line 3: .*{cause}"):
        read(tmp_path, HEADER + FIRST + row)


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        ("", "no header"),
        (HEADER, "no bars"),
        (TEXT.replace("low", "trades"), "no column named low"),
        (gzip.compress(TEXT.encode())[:-9], "cannot be read"),
        (HEADER + "".join(f"{START_MS + hour * HOUR_MS},1,1,1,1,1\n" for hour in range(3)), "60 minutes apart"),
    ],
    ids=range(5),
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, saved, cause):
    with pytest.raises(RecordingError, match=rf"BTCUSDT_1m\.csv.*{cause}"):
        read(tmp_path, saved)


def test_a_bad_folder_is_named_with_its_cause(tmp_path):
    with pytest.raises(RecordingError, match="cannot be read as a folder"):
        read_recording(tmp_path / "absent")
    with pytest.raises(RecordingError, match="has no bars"):
        read_recording(tmp_path)
    with pytest.raises(RecordingError, match=r"funding\.csv, line 2: .*It is a fraction"):
        read(tmp_path, funding=f"time,rate\n{START_MS},10.95\n")
    (tmp_path / "btcusdt_1m.csv.gz").touch()
    with pytest.raises(RecordingError, match="both for BTCUSDT"):
        read_recording(tmp_path)


def test_a_gap_stays_a_gap_and_funding_in_it_takes_the_last_close(tmp_path):
    funding = f"time,rate\n{START_MS + 31},0.0001\n{START_MS + 2 * MINUTE_MS},-2e-5\n{START_MS + DAY_MS},0.0001\n"
    history = read(tmp_path, TEXT + f"{START_MS + 4 * MINUTE_MS},90,90,90,90,0\n", funding)
    assert history.gaps() == {BTC: 2}
    assert [(len(each.bars), [(s.rate, s.price) for s in each.settlements]) for each in history.minutes()] == [
        (1, [(Decimal("0.0001"), 100.5)]),
        (1, []),
        (0, [(Decimal("-0.00002"), 102.75)]),
        (1, []),
    ]


def test_what_is_written_is_read_back(tmp_path):
    day = Simulation(1, START_MS).between(START_MS, START_MS + DAY_MS)
    market = "bybit:DOGEUSDT"
    write_market(tmp_path / "new", "DOGEUSDT", day.bars(market), day.series[market].settlements)
    write_label(tmp_path / "new", day.label)
    again = read_recording(tmp_path / "new")
    assert (again.label, again.bars(market)) == ("simulated prices", day.bars(market))
    assert again.series[market].settlements == day.series[market].settlements
    with pytest.raises(RecordingError, match="cannot be part of a file's name"):
        write_market(tmp_path, "../up", day.bars(market))


def test_real_bars_are_read_exactly_and_resampled_as_pandas_does(shared):
    folder = shared / "market" / "binance_spot_crash_2024-08-05"
    history = read_recording(folder)
    assert history.label == "recorded Binance prices (binance_spot_crash_2024-08-05)"
    assert [(each.tick, each.step) for each in history.instruments] == [
        (Decimal("0.01"), Decimal("0.0001")),
        (Decimal("0.01"), Decimal("0.001")),
    ]
    with gzip.open(folder / "BTCUSDT_1m.csv.gz", "rt") as file:
        assert [values(bar) for bar in history.bars(BTC)] == [[*map(Decimal, row)] for row in [*csv.reader(file)][1:]]
    frame = pd.read_csv(folder / "BTCUSDT_1m.csv.gz")
    how = {"open": "first", "high": "max", "low": "min", "close": "last", "volume": "sum"}
    # Hours that the history holds only in part are left out.
    expected = frame.groupby(frame.time // HOUR_MS).agg(how)[1:-1]
    hours = history.between(history.start_ms + MINUTE_MS, history.end_ms - MINUTE_MS).columns(BTC, HOUR_MS)
    for name in how:
        assert getattr(hours, name) == pytest.approx(expected[name].to_numpy(), rel=1e-12)
