"""The bars and funding rates in a recording's files, whichever vendor laid them out."""

import re
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from app.engine.times import to_ms
from app.market.recording_files import RecordingError
from app.tables.files import read_sheets
from app.tables.numbers import Numbers
from app.tables.sheets import TableError
from app.tables.table import Header, Notes, Table, find_tables
from app.tables.times import Times

PRICES = ("open", "high", "low", "close")
_LARGEST_BYTES = 256 * 2**20
_EARLIEST_MS = to_ms(datetime(1990, 1, 1, tzinfo=UTC))
# Patterns for the keys of headings, best first. See `key_of`.
_TIME = ("time", "timestamp", "opentime", "datetime", "(start|calc|funding|fundingrate|gmt|local)time(stamp)?")
_KLINE = ["time", *PRICES, "volume", "close_time", "quote_volume", "", "", "", ""]
# The columns of a file with no header, by their number: Binance's, Kraken's, Bybit's and freqtrade's.
_UNHEADED_BARS = {5: _KLINE[:5], 6: _KLINE[:6], 7: [*_KLINE[:6], "other"], 12: _KLINE}
_UNHEADED_RATES = {2: ["time", "rate"], 3: ["time", "hours", "rate"], 6: _KLINE[:6]}

Note = Callable[[str], None]


class TimedRow(Struct, frozen=True, gc=False):
    path: Path
    place: str
    at_ms: int
    values: tuple[float, ...]

    def fault(self, cause: str) -> RecordingError:
        return RecordingError(f"{self.path}, {self.place}: {cause}")


def read_bars(paths: list[Path], symbol: str, note: Note) -> list[TimedRow]:
    """Open, high, low, close, and volume in coins."""
    return _merged(row for path in paths for row in _naming(path, _bars(path, symbol, note)))


def read_rates(paths: list[Path], note: Note) -> list[TimedRow]:
    return _merged(row for path in paths for row in _naming(path, _rates(path, note)))


def _merged(rows: Iterable[TimedRow]) -> list[TimedRow]:
    """Oldest first. A row that repeats another exactly counts once."""
    by_time: dict[int, TimedRow] = {}
    for row in rows:
        first = by_time.setdefault(row.at_ms, row)
        if first.values != row.values:
            other = first.place if first.path == row.path else f"{first.place} of {first.path.name}"
            raise row.fault(f"{other} has the same time and other values. Remove one of them.")
    return [by_time[at_ms] for at_ms in sorted(by_time)]


def _naming(path: Path, rows: Iterator[TimedRow]) -> Iterator[TimedRow]:
    try:
        yield from rows
    except TableError as error:
        raise RecordingError(f"{path}{',' if error.place else ':'} {error}") from None


def _bars(path: Path, symbol: str, note: Note) -> Iterator[TimedRow]:
    # Binance counts a coin-margined market's volume in contracts, and its coins as the quote volume.
    choose = partial(_choose_bar_columns, symbol, is_in_contracts="_PERP-" in path.name)
    for table in find_tables(read_sheets(path, "bar", _LARGEST_BYTES), choose, partial(_headings, _UNHEADED_BARS)):
        yield from _with_volume(path, table, symbol, note)


def _with_volume(path: Path, table: Table, symbol: str, note: Note) -> Iterator[TimedRow]:
    has_volume = "volume" in table.header.columns
    is_in_dollars = has_volume and _is_in_dollars(table, symbol)
    if is_in_dollars:
        note(f"{path.name} gives volume in money. It is divided by the close, to give coins.")
    elif table.header.columns and not has_volume:
        note(f"{path.name} has no column volume, so every bar's volume is 0.")
    rows = _rows(path, table, (*PRICES, "volume") if has_volume else PRICES, note)
    return rows if has_volume and not is_in_dollars else map(_with_coins, rows)


def _with_coins(row: TimedRow) -> TimedRow:
    """From a row that has its volume in money, or has none."""
    open_, high, low, close, *money = row.values
    return replace(row, values=(open_, high, low, close, float(f"{sum(money) / close:.8g}") if close else 0.0))


def _rates(path: Path, note: Note) -> Iterator[TimedRow]:
    def choose(header: Header) -> None:
        _take_time(header, "time,rate")
        # freqtrade used to keep a rate as the open of a bar.
        if not header.take("rate", "rate", "(last)?fundingrate", *(["open"] if "funding_rate" in path.name else [])):
            raise header.lacks("rate", "The header must be like time,rate")

    for table in find_tables(read_sheets(path, "rate", _LARGEST_BYTES), choose, partial(_headings, _UNHEADED_RATES)):
        yield from _rows(path, table, ("rate",), note)


def _rows(path: Path, table: Table, columns: tuple[str, ...], note: Note) -> Iterator[TimedRow]:
    times, numbers, notes = Times(table), Numbers(comma_is_decimal=table.start.separator == ";"), Notes()
    for row in table.rows(notes):
        if (at_ms := times.read(row, "time")) < _EARLIEST_MS:
            raise row.refused("time", "is before 1990", "Give the bar's open, like 2025-06-01T12:00Z")
        yield TimedRow(path, row.place, at_ms, numbers.floats(row, columns))
    numbers.check()
    for each in notes:
        note(f"{path.name}, {each}")


def _headings(by_width: dict[int, list[str]], cells: list[str]) -> list[str] | None:
    """The usual headings, if the row is a time and numbers."""
    if len(cells) > 2 and re.fullmatch(r" *\d\d?:\d\d(:\d\d)? *", cells[1]):
        return (rest := _headings(by_width, [cells[0], *cells[2:]])) and ["date", *rest]
    numbers = sum(bool(re.fullmatch(r" *-?\d[\d., ]*([eE][-+]?\d+)? *", cell)) for cell in cells[1:])
    is_data = re.match(r" *\d", cells[0]) and numbers >= len(cells) // 2
    return by_width.get(len(cells) - (not cells[-1].strip())) if is_data else None


def _take_time(header: Header, example: str) -> None:
    # pandas leaves the heading of its index empty, and yfinance puts "Price" there.
    header.keys[0] = header.keys[0] or "index"
    fallbacks = "unix(time(stamp)?)?", "t|ts|tsevent|timeperiodstart", "price", "index"
    if not (header.take_time("time", *_TIME, day=("date",)) or header.take_time("time", *fallbacks)):
        raise header.lacks("time", f"The header must be like {example}")


def _choose_bar_columns(symbol: str, header: Header, *, is_in_contracts: bool) -> None:
    example = "time,open,high,low,close,volume"
    if "last" in header.keys and not any(key.startswith("close") for key in header.keys):
        header.keys[header.keys.index("last")] = "close"
    missing = [name for name in PRICES if not header.take(name, name, rf"{name}(price)?\$?|price{name}", name[0])]
    if missing:
        raise header.lacks(" or ".join(missing), f"The header must be like {example}")
    _take_time(header, example)
    coins = "|".join(re.escape(symbol[:length].casefold()) for length in range(2, len(symbol) + 1))
    in_coins = (
        ["quotevolume"] if is_in_contracts else ["volume", f"vol|basevolume|volume(from|base|traded|{coins})", "v"]
    )
    header.take("volume", *in_coins, r"volume\$")


def _is_in_dollars(table: Table, symbol: str) -> bool:
    """Yahoo counts a coin's volume in dollars, and a share's in shares. Its ticker for a coin is like BTC-USD."""
    keys = table.header.keys
    for _, cells in islice(table.start.records(), 1, 2):
        if "Ticker" in map(str.strip, cells):
            return any(re.search(r"-[A-Z]{3,4}\b", cell) for cell in cells)
    is_from_yahoo = keys[table.header.columns["time"]] == "price" or not {"adjclose", "stocksplits"}.isdisjoint(keys)
    return keys[table.header.columns["volume"]] == "volume$" or (
        is_from_yahoo and bool(re.search(".USD[TC]?$", symbol))
    )
