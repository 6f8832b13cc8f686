"""Seeded properties: a table gives the trades that were written into it, and damage gives a message."""

import contextlib
import csv
import gzip
import io
import json
import random
import zipfile
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path

import openpyxl
import pytest

from app.cli.score.columns import Options
from app.cli.score.file import read_trades
from app.market.recording import RecordingError, read_recording
from app.scoring.columns import TradeColumns
from app.scoring.skill import tally
from app.scoring.trades import Trade
from app.tables.sheets import TableError

CASES = Path(__file__).parent / "cases"
DAY_MS = 86_400_000
DATES = ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%b-%y", "%B %d, %Y", "%a %d %b %Y", "%Y%m%d"]
TEXTS = ["", "é", 'a "b", c', "x\n2026-03-05,9", "1;2|3", "# 4", "=1+1", "Total", "😀"]
DAMAGE = [*(bytes([byte]) for byte in b'\0\xff\n",;{}[]-.e09 '), b"", b"NaN", b"1e999", b"9" * 30, b"\\ud800", b"null"]


def written(chance):
    """A file in a random style, and the closing times and R in it."""
    date, clock = chance.choice(DATES), chance.choice(["%H:%M:%S", "%I:%M:%S %p"])
    hours, mark, is_apart = chance.choice([0, 0, -5, 9]), chance.choice(".,"), chance.random() < 0.3
    records, trades = [], []
    for _ in range(chance.randint(1, 6)):
        at = datetime(2024, 1, 1, tzinfo=UTC) + timedelta(seconds=chance.randrange(10**8))
        r = Decimal(chance.randint(-3000, 5000)).scaleb(-chance.randint(0, 4))
        local = at.astimezone(timezone(timedelta(hours=hours)))
        day, time = local.strftime(date), local.strftime(clock + (" %z" if hours else ""))
        when = {"Exit date": day, "Exit time": time} if is_apart else {"closed_at": f"{day} {time}"}
        records.append(when | {"R": f"{r:f}".replace(".", mark), "why": chance.choice(TEXTS)})
        trades.append((int(at.timestamp()) * 1000, int(r * 10**6)))
    text = io.StringIO()
    if chance.random() < 0.2:
        json.dump(chance.choice([records, {"trades": records}]), text, ensure_ascii=False)
    else:
        text.write(chance.choice(["", "My trades\n\n", "Time,Time,Result\n"]))
        headings = chance.sample(list(records[0]), len(records[0]))
        writer = csv.DictWriter(text, headings, delimiter=chance.choice(",;\t|"), quoting=chance.randint(0, 1))
        writer.writeheader()
        writer.writerows(records)
    data = text.getvalue().encode(chance.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]), "replace")
    return gzip.compress(data) if chance.random() < 0.1 else data, trades


def test_what_is_read_is_what_was_written_or_it_is_called_ambiguous(tmp_path):
    refusals = []
    for seed in range(300):
        data, trades = written(random.Random(seed))
        (tmp_path / "trades").write_bytes(data)
        try:
            read = read_trades(tmp_path / "trades")
        except TableError as error:
            refusals.append(str(error))
        else:
            assert [(trade.closed_ms, trade.r_millionths) for trade in read.finished] == trades, seed
    assert [each for each in refusals if "could mean" not in each and "could be day" not in each] == []
    assert len(refusals) < 30


def damaged(data, chance):
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(data) + 1)
        data = data[:at] + chance.choice(DAMAGE) + data[at + chance.choice([0, 1, 1, 5, 10**6]) :]
    return data


@pytest.mark.parametrize("name", [*sorted(path.name for path in (CASES / "trades").iterdir()), "zip", "xlsx"])
def test_damaged_trades_give_a_message_or_no_more_trades(tmp_path, name):
    packed = io.BytesIO()
    if name == "zip":
        with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.write(CASES / "trades" / "freqtrade.json", "result.json")
    elif name == "xlsx":
        book = openpyxl.Workbook()
        for row in (["closed_at", "pnl"], ["2026-03-02", 1]):
            book.active.append(row)
        book.save(packed)
    data, chance = packed.getvalue() or (CASES / "trades" / name).read_bytes(), random.Random(name)
    for _ in range(25):
        (tmp_path / "trades").write_bytes(damaged(data, chance))
        options = chance.choice([Options(), Options(risk=Decimal(20)), Options(stop="sl")])
        with contextlib.suppress(TableError):
            read = read_trades(tmp_path / "trades", options)
            assert read.finished.tally(read.still_open_ms).days.trade_count <= 20


@pytest.mark.parametrize("source", sorted((CASES / "bars").glob("*/BTC*1m*")), ids=lambda path: path.parent.name)
def test_damaged_bars_give_a_message_or_no_more_bars(tmp_path, source):
    chance = random.Random(source.parent.name)
    for _ in range(20):
        (tmp_path / source.name).write_bytes(damaged(source.read_bytes(), chance))
        with contextlib.suppress(RecordingError):
            assert len(read_recording(tmp_path, note=lambda text: None).series["bybit:BTCUSDT"]) <= 30


def test_columns_give_the_tally_of_a_list():
    for seed in range(30):
        chance, trades, columns = random.Random(seed), [], TradeColumns()
        for _ in range(40):
            opened_ms = chance.randrange(20) * DAY_MS // 2
            r = chance.choice([-(10**6), 2_500_000, 10**20 if seed % 3 else 7])
            trades.append(Trade(opened_ms, opened_ms + chance.randrange(3) * DAY_MS, r, r > 0))
            columns.append(trades[-1])
        as_of_ms = (max(trade.closed_ms for trade in trades) // DAY_MS + 1) * DAY_MS
        open_ms = [chance.randrange(30) * DAY_MS // 2 for _ in range(3)]
        expected = tally(trades, open_trades=[Trade(at, as_of_ms, 0, False) for at in open_ms], as_of_ms=as_of_ms)
        assert repr(columns.tally(open_ms)) == repr(expected)
