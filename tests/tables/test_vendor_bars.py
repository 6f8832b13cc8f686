"""Every recording here holds the 30 bars of `plain`."""

import gzip
import json
import shutil
import subprocess
import sys
import zipfile
from datetime import UTC, datetime
from decimal import Decimal
from itertools import cycle
from pathlib import Path

import pandas as pd
import pytest

from app.market.recording import RecordingError, read_recording

CASES = Path(__file__).parent / "cases" / "bars"
BTC = "bybit:BTCUSDT"
ROWS = [line.split(",") for line in (CASES / "plain" / "BTCUSDT_1m.csv").read_text().split()[1:]]
EXPECTED = [[*map(Decimal, row)] for row in ROWS]
FRAME = pd.DataFrame([[*map(float, row)] for row in ROWS], columns=["date", "open", "high", "low", "close", "volume"])
FRAME["date"] = pd.to_datetime(FRAME["date"], unit="ms", utc=True)


def read(folder, market=BTC):
    notes = []
    history = read_recording(folder, note=notes.append)
    return [[b.start_ms, b.open, b.high, b.low, b.close, b.volume] for b in history.bars(market)], "\n".join(notes)


def rates(folder):
    return [(each.at_ms, each.rate) for each in read_recording(folder).series[BTC].settlements]


def lines(form):
    moments = (datetime.fromtimestamp(int(row[0]) / 1000, UTC) for row in ROWS)
    return "".join(form.format(*row, at=at) + "\n" for row, at in zip(ROWS, moments, strict=True))


@pytest.mark.parametrize("name", ["plain", "binance_spot", "binance_futures", "freqtrade", "two_namings"])
def test_cases(name):
    assert read(CASES / name) == (EXPECTED, "")


def test_a_vendors_name_for_funding_and_for_a_second_market():
    assert rates(CASES / "binance_futures") == [(1_767_225_600_000, Decimal("0.0001"))]
    assert read(CASES / "two_namings", "bybit:ETHUSDT")[0] == EXPECTED


def test_a_missing_volume_is_zero_and_said():
    bars, notes = read(CASES / "tradingview")
    assert bars == [[*row[:5], 0] for row in EXPECTED]
    assert "no column volume" in notes


def test_yahoo_counts_dollars_for_a_coin_and_shares_for_a_share(tmp_path):
    bars, notes = read(CASES / "yfinance")
    assert [bar[:5] for bar in bars] == [row[:5] for row in EXPECTED]
    assert [float(bar[5]) for bar in bars] == pytest.approx([float(row[5]) for row in EXPECTED], abs=1e-4)
    assert "volume in money" in notes
    (tmp_path / "AAPL.csv").write_text((CASES / "yfinance" / "BTCUSDT_1m.csv").read_text().replace("BTC-USD", "AAPL"))
    assert read(tmp_path, "bybit:AAPL")[0][0][5] == 372380


@pytest.mark.parametrize(
    ("name", "header", "form"),
    [
        (
            "BYBIT_BTCUSDT.P, 1_0a1b2.csv",
            "time,open,high,low,close,Volume,Volume MA\n",
            "{at:%FT%TZ},{1},{2},{3},{4},{5},NaN",
        ),
        (
            "Binance_BTCUSDT_2026_minute.csv",
            "https://www.CryptoDataDownload.com\nUnix,Date,Symbol,Open,High,Low,Close,Volume BTC,Volume USDT\n",
            "{0},{at:%F %T},BTCUSDT,{1},{2},{3},{4},{5},7",
        ),
        ("BTCUSDT_1.csv", "", "{0:.10},{1},{2},{3},{4},{5},12"),
        ("btcusdt_1-min_data.csv", "Timestamp,Open,High,Low,Close,Volume\n", "{0:.10}.0,{1},{2},{3},{4},{5}"),
        ("BTCUSDT-1m.csv", "My bars\nFrom,2026\n", "{0},{1},{2},{3},{4},{5},"),
        ("BTCUSDT_1m.csv", ",open,high,low,close,volume,\n", "{at},{1},{2},{3},{4},{5},"),
        ("BTCUSDT_M1.csv", "", "{at:%Y.%m.%d,%H:%M},{1},{2},{3},{4},{5}"),
        (
            "BTC-USDT-1m.txt",
            "<DATE>;<TIME>;<OPEN>;<HIGH>;<LOW>;<CLOSE>;<VOL>\n",
            "{at:%Y%m%d;%H%M%S};{1};{2};{3};{4};{5}",
        ),
    ],
)
def test_download_sites(tmp_path, name, header, form):
    (tmp_path / name).write_text(header + lines(form))
    assert read(tmp_path) == (EXPECTED, "")


def test_columns_under_unknown_headings_are_not_guessed(tmp_path):
    (tmp_path / "BTCUSDT_1m.csv").write_text(
        "zeit,schluss,hoch,tief,erster,umsatz\n" + lines("{0},{4},{2},{3},{1},{5}")
    )
    with pytest.raises(RecordingError, match="line 1: there is no column named open"):
        read(tmp_path)


def test_a_damaged_first_bar_is_not_taken_for_a_title(tmp_path):
    (tmp_path / "BTC_USDT-1m.json").write_text(json.dumps([[None, *ROWS[0][1:]], *ROWS[1:]]))
    with pytest.raises(RecordingError, match="bar 1: "):
        read(tmp_path)


def test_binances_zips_are_joined_and_what_is_skipped_is_said(tmp_path):
    dump = (CASES / "binance_spot" / "BTCUSDT_1m.csv").read_text().splitlines(keepends=True)

    def write(day, rows):
        with zipfile.ZipFile(tmp_path / f"BTCUSDT-1m-2026-01-0{day}.zip", "w") as archive:
            archive.writestr(f"BTCUSDT-1m-2026-01-0{day}.csv", "".join(rows))

    write(1, dump[:20])
    write(2, dump[15:])
    others = ["BTCUSDT-1m-2026-01-01.zip.CHECKSUM", "BTCUSDT-5m-2026-01.zip", "ETHUSDT-fundingRate-2026-01.zip"]
    for name in others:
        (tmp_path / name).touch()
    bars, notes = read(tmp_path)
    assert bars == EXPECTED
    assert all(name in notes for name in others)
    write(3, [dump[0].replace("6.207", "7")])
    with pytest.raises(RecordingError, match=r"01-03\.zip, line 1: line 1 of BTCUSDT-1m-2026-01-01\.zip has the same"):
        read(tmp_path)


@pytest.mark.parametrize("form", ["feather", "parquet"])
def test_freqtrades_futures(tmp_path, form):
    save = getattr(pd.DataFrame, f"to_{form}")
    save(FRAME, tmp_path / f"BTC_USDT_USDT-1m-futures.{form}")
    save(FRAME, tmp_path / f"BTC_USDT_USDT-1m-mark.{form}")
    old = FRAME[:1].assign(open=0.0001, high=0, low=0, close=0, volume=0)
    save(old, tmp_path / f"BTC_USDT_USDT-8h-funding_rate.{form}")
    (tmp_path / "BTC_USDT_USDT-1h-funding_rate.json.gz").write_bytes(
        gzip.compress(json.dumps([[1_767_225_660_000, -2e-5]]).encode())
    )
    bars, notes = read(tmp_path)
    assert (bars, "1m-mark" in notes) == (EXPECTED, True)
    assert rates(tmp_path) == [(1_767_225_600_000, Decimal("0.0001")), (1_767_225_660_000, Decimal("-0.00002"))]


def test_the_message_names_the_missing_extra(tmp_path, monkeypatch):
    FRAME.to_feather(tmp_path / "BTC_USDT-1m.feather")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(RecordingError, match="the extra 'arrow'"):
        read(tmp_path)


def test_a_csv_needs_no_heavy_library(tmp_path):
    shutil.copy(CASES / "plain" / "BTCUSDT_1m.csv", tmp_path)
    check = (
        "import sys, pathlib, app.market.recording as r; r.read_recording(pathlib.Path(sys.argv[1]));"
        "sys.exit(sorted({'pandas', 'pyarrow', 'openpyxl'} & set(sys.modules)) or 0)"
    )
    root = Path(__file__).parents[2]
    subprocess.run([sys.executable, "-c", check, tmp_path], cwd=root, env={"PYTHONPATH": root / "client"}, check=True)


@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("BTCUSDT_1m_ohlcv.csv", "ts,o,h,l,c,v"),
        ("BTCUSDT_1_2026-01-01_2026-01-31.csv", "Time,Open,High,Low,Last,Volume"),
        ("BTCUSDT_Candlestick_1_M_BID_01.01.2026-02.01.2026.csv", "Gmt time,Open,High,Low,Close,Volume"),
        ("BTCUSDT_1m.csv", "time_period_start,price_open,price_high,price_low,price_close,volume_traded"),
    ],
)
def test_other_sites_names_and_headings(tmp_path, name, header):
    (tmp_path / name).write_text(f"{header}\n" + lines("{0},{1},{2},{3},{4},{5}"))
    assert read(tmp_path) == (EXPECTED, "")


def test_an_apis_answer_whose_keys_differ_only_in_case(tmp_path):
    rows = [{"t": int(row[0]), "T": int(row[0]) + 59_999, **dict(zip("ohlcv", row[1:], strict=True))} for row in ROWS]
    (tmp_path / "BTCUSDT_1m.json").write_text(json.dumps({"data": rows}))
    assert read(tmp_path) == (EXPECTED, "")


def in_money(heading):
    """A frame whose only volume is in money."""
    return FRAME.drop(columns="volume").assign(**{heading: FRAME["volume"] * FRAME["close"]})


def assert_converted(bars, notes):
    assert [float(bar[5]) for bar in bars] == pytest.approx([float(row[5]) for row in EXPECTED])
    assert ([bar[:5] for bar in bars], "volume in money" in notes) == ([row[:5] for row in EXPECTED], True)


@pytest.mark.parametrize(
    ("symbol", "heading"),
    [
        *(("BTCUSDT", name) for name in ("Volume (quote)", "quote_volume", "Volume [USDT]", "volumeto", "turnover")),
        ("ETHBTC", "Volume (BTC)"),
    ],
)
def test_a_heading_that_says_money(tmp_path, symbol, heading):
    in_money(heading).to_csv(tmp_path / f"{symbol}_1m.csv", index=False)
    assert_converted(*read(tmp_path, f"bybit:{symbol}"))


def test_coins_are_preferred_to_money(tmp_path):
    in_money("Volume (quote)").assign(**{"Volume (BTC)": FRAME["volume"]}).to_csv(tmp_path / "BTCUSDT_1m.csv")
    assert read(tmp_path) == (EXPECTED, "")


@pytest.mark.parametrize("symbol", ["BTC-EUR", "BTCGBP", "ETH-BTC"])
def test_yahoos_coins_in_other_currencies(tmp_path, symbol):
    in_money("Volume").assign(**{"Stock Splits": 0}).to_csv(tmp_path / f"{symbol}_1m.csv", index=False)
    assert_converted(*read(tmp_path, f"bybit:{symbol}"))


def test_a_header_that_only_hints_at_yahoo_gets_a_note(tmp_path):
    text = "Datetime,Close,High,Low,Open,Volume\n" + lines("{at},{4},{2},{3},{1},{5}")
    (tmp_path / "BTCUSDT_1m.csv").write_text(text)
    bars, notes = read(tmp_path)
    assert (bars, "name the column Volume (quote)" in notes) == (EXPECTED, True)


@pytest.mark.parametrize("order", [1, -1])
def test_yahoos_two_levels_in_parquet(tmp_path, order):
    for frame, ticker in ((in_money("volume"), "BTC-USD"), (FRAME, "AAPL")):
        saved = frame.set_index("date").rename_axis("Datetime")
        saved.columns = pd.MultiIndex.from_tuples([(name.title(), ticker)[::order] for name in saved.columns])
        saved.to_parquet(tmp_path / f"{ticker}_1m.parquet")
    assert_converted(*read(tmp_path, "bybit:BTCUSD"))
    assert read(tmp_path, "bybit:AAPL")[0] == EXPECTED


def test_an_index_with_no_name(tmp_path):
    FRAME.set_index("date").rename_axis(None).to_parquet(tmp_path / "BTCUSDT_1m.parquet")
    assert read(tmp_path) == (EXPECTED, "")


def test_a_zone_and_a_half_of_the_day_beside_the_time(tmp_path):
    text = "Date,Time WET,AM/PM,Open,High,Low,Close,Volume\n" + lines("{at:%F,%I:%M,%p},{1},{2},{3},{4},{5}")
    (tmp_path / "BTCUSDT_1m.csv").write_text(text)
    assert read(tmp_path) == (EXPECTED, "")


def test_one_day_with_a_short_year_is_refused(tmp_path):
    (tmp_path / "BTCUSDT_1m.csv").write_text("time,open,high,low,close\n26-01-13 09:00,1,1,1,1\n")
    with pytest.raises(RecordingError, match=r"line 2: .*could begin or end with the year"):
        read(tmp_path)


def write_bars(path, minutes, symbols=("BTC",), prices=(1,)):
    rows = zip(minutes, cycle(symbols), cycle(prices))
    text = "".join(f"{int(ROWS[0][0]) + n * 60_000},{symbol},{p},{p},{p},{p},1\n" for n, symbol, p in rows)
    path.write_text("time,symbol,open,high,low,close,volume\n" + text)


@pytest.mark.parametrize(("symbols", "prices"), [(["BTC", "ETH"], [100, 4]), (["USDC", "DAI", "USDC"], [1])])
def test_several_symbols_are_not_one_market(tmp_path, symbols, prices):
    write_bars(tmp_path / "BTCUSDT_1m.csv", range(len(symbols)), symbols, prices)
    with pytest.raises(RecordingError, match="Give each market a file of its own"):
        read(tmp_path)


def test_a_contract_that_rolls_over_is_one_market(tmp_path):
    write_bars(tmp_path / "BTCUSDT_1m.csv", range(3), ["BTCH6", "btc-h6", "BTCM6"], [100, 100, 101])
    bars, notes = read(tmp_path)
    assert (len(bars), "line 4: the symbol changes" in notes) == (3, True)


def test_spellings_of_one_symbol_are_one_market(tmp_path):
    write_bars(tmp_path / "BTCUSDT_1m.csv", range(5), ["BTCUSDT", "BTC-USDT", "nan", "BTCUSDT.P", "BTCUSDT"])
    assert read(tmp_path)[1] == ""


def test_longer_bars_beside_minutes(tmp_path):
    write_bars(tmp_path / "BTCUSDT-1m-2026-01-01.csv", range(5))
    write_bars(second := tmp_path / "BTCUSDT-1m-2026-01-02.csv", [1440, 1445, 1450, 1465])
    with pytest.raises(RecordingError, match=r"01-02\.csv, line 3: the bars are 5 minutes apart"):
        read(tmp_path)
    write_bars(second, [1440, 1442, 1449, 1452])
    assert read(tmp_path)[1] == ""
    write_bars(second, [1440, 1441, *range(1445, 1505, 5)])
    assert "01-02.csv, line 4 begins a run of bars 5 minutes apart" in read(tmp_path)[1]


def test_okx_counts_a_swaps_volume_in_contracts(tmp_path):
    in_money("vol_quote").assign(vol=FRAME["volume"] * 100).to_csv(tmp_path / "BTC-USDT-SWAP_1m.csv", index=False)
    (series,) = read_recording(tmp_path, note=lambda text: None).series.values()
    assert list(series.volume) == pytest.approx([float(row[5]) for row in EXPECTED])


def test_one_day_with_slashes_has_its_year_last(tmp_path):
    (tmp_path / "BTCUSDT_1m.csv").write_text("time,open,high,low,close,volume\n13/01/26 09:00,1,1,1,1,1")
    assert read_recording(tmp_path).start_ms == datetime(2026, 1, 13, 9, tzinfo=UTC).timestamp() * 1000


@pytest.mark.parametrize("heading", ["market", "s", "time_utc"])
def test_other_columns_that_only_look_meaningful(tmp_path, heading):
    FRAME.rename(columns={"date": "time"}).assign(**{heading: ["bull", "bear"] * 15}).to_csv(
        tmp_path / "BTCUSDT_1m.csv", index=False
    )
    assert read(tmp_path) == (EXPECTED, "")


def test_a_share_whose_name_ends_like_a_currency(tmp_path):
    FRAME.assign(**{"Adj Close": 1}).to_csv(tmp_path / "MICRON_1m.csv", index=False)
    assert read(tmp_path, "bybit:MICRON") == (EXPECTED, "")


def test_a_funding_files_symbol_may_be_renamed(tmp_path):
    FRAME.to_csv(tmp_path / "BTCUSDT_1m.csv", index=False)
    rows = [f"{ROWS[minute][0]},{symbol},0.0001" for minute, symbol in ((0, "XBT"), (10, "BTC"))]
    (tmp_path / "BTCUSDT_funding.csv").write_text("\n".join(["time,symbol,rate", *rows]))
    assert len(read_recording(tmp_path, note=lambda text: None).series[BTC].settlements) == 2
