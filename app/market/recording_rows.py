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
from app.market.coins import coin_of
from app.market.recording_files import RecordingError
from app.tables.files import read_sheets
from app.tables.numbers import Numbers
from app.tables.sheets import TableError
from app.tables.table import CURRENCY_CODE, Header, Notes, Row, Table, find_tables, quoted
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
_SYMBOL = "symbol|ticker|pair|instrument(name)?"
_YAHOO_COIN = re.compile(r"-[A-Z]{3,4}\b")
_COIN_PAIR = re.compile(rf"(.usd[tc]?|-({CURRENCY_CODE})|...(eur|gbp|jpy|btc|eth))$", re.IGNORECASE)
# How far a price may move where a contract rolls over or a ticker is renamed.
_LARGEST_ROLL = 0.1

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
    choose = partial(
        _choose_bar_columns, symbol, is_in_contracts="_PERP-" in path.name, is_okx_swap="-SWAP" in path.name
    )
    for table in find_tables(read_sheets(path, "bar", _LARGEST_BYTES), choose, partial(_headings, _UNHEADED_BARS)):
        yield from _with_volume(path, table, symbol, note)


def _with_volume(path: Path, table: Table, symbol: str, note: Note) -> Iterator[TimedRow]:
    header = table.header
    has_volume = "volume" in header.columns
    is_in_money = has_volume and _is_in_money(table, symbol)
    if is_in_money:
        note(f"{path.name} gives volume in money. It is divided by the close, to give coins.")
    elif header.columns and not has_volume:
        note(f"{path.name} has no column volume, so every bar's volume is 0.")
    elif has_volume and _may_be_yahoos_coin(path, header, symbol):
        note(
            f"{path.name} may be from yfinance, which gives a coin's volume in money. It is read as coins. "
            "If it is money, name the column Volume (quote)."
        )
    rows = _rows(path, table, (*PRICES, "volume") if has_volume else PRICES, note)
    return rows if has_volume and not is_in_money else map(_with_coins, rows)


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
    separator = table.start.separator
    times, numbers, notes = Times(table), Numbers(separator, comma_is_decimal=separator == ";"), Notes()
    rows = table.rows(notes)
    for name in table.header.take_labels("symbol", f"{_SYMBOL}|market|coin|s")[:1]:
        rows = _of_one_market(rows, name, numbers, notes)
    for row in rows:
        if (at_ms := times.read(row, "time")) < _EARLIEST_MS:
            raise row.refused("time", "is before 1990", "Give the bar's open, like 2025-06-01T12:00Z")
        yield TimedRow(path, row.place, at_ms, numbers.floats(row, columns))
    numbers.check()
    for each in notes:
        note(f"{path.name}, {each}")


def _of_one_market(rows: Iterable[Row], column: str, numbers: Numbers, notes: Notes) -> Iterator[Row]:
    """A symbol may give way to another for good, at about the same price. Anything else is a second market."""
    last, seen = None, set()
    for row in rows:
        if row[column].casefold() not in ("", "0", "nan", "null", "none"):
            if last and row[column] != last[column] and _coin(row[column]) != _coin(last[column]):
                seen.add(_coin(last[column]))
                change = f"the symbol changes from {quoted(last[column])} to {quoted(row[column])}"
                # A column called market may instead say "open" or "bull", so there only the price tells.
                is_surely_a_symbol = re.fullmatch(_SYMBOL, row.header.keys[row.header.columns[column]])
                if _jumps(last, row, numbers) or (is_surely_a_symbol and _coin(row[column]) in seen):
                    raise TableError(f"{change}. Give each market a file of its own.", row.place)
                if is_surely_a_symbol:
                    notes.add(f"{row.place}: {change}. They are read as one market.")
            last = row
        yield row


def _coin(symbol: str) -> str:
    """The same however its pair is spelt."""
    return re.sub(r"[\W_]", "", coin_of(symbol[:100]).casefold())


def _jumps(last: Row, row: Row, numbers: Numbers) -> bool:
    if not (last["close"] and row["close"]):
        return False
    before, after = (float(numbers.read(each, "close")) for each in (last, row))
    return abs(after - before) >= _LARGEST_ROLL * before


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
    header.take_half_days()


def _choose_bar_columns(symbol: str, header: Header, *, is_in_contracts: bool, is_okx_swap: bool) -> None:
    example = "time,open,high,low,close,volume"
    for index, heading in enumerate(header.headings):
        # Parquet and feather spell yfinance's two levels, in either order, as ('Open', 'BTC-USD').
        if levels := re.fullmatch(r"\('([^']*)', '([^']*)'\)", heading):
            name, ticker = sorted(levels.groups(), key=str.isupper)
            header.rename(index, f"{name} (quote)" if name == "Volume" and _YAHOO_COIN.search(ticker) else name)
    if "last" in header.keys and not any(key.startswith("close") for key in header.keys):
        header.keys[header.keys.index("last")] = "close"
    missing = [name for name in PRICES if not header.take(name, name, rf"{name}(price)?\$?|price{name}", name[0])]
    if missing:
        raise header.lacks(" or ".join(missing), f"The header must be like {example}")
    _take_time(header, example)
    name = re.sub(r"[\W_]", "", symbol.casefold())
    coins = "|".join(["from|base|traded|coins|shares|units", *(name[:length] for length in range(1, len(name) + 1))])
    in_coins = ["quotevolume"] if is_in_contracts else ["volume", f"vol|basevolume|vol(ume)? ?({coins})", "v"]
    if is_okx_swap and header.take("volume", "vol(ccy)?quote"):
        # Its `vol` counts contracts.
        header.keys[header.columns["volume"]] = "volume$"
    elif not header.take("volume", *in_coins, whole=True):
        quote = rf"vol(ume)?( \w+)?\$|vol(ume)? ?(quote\w*|to|value|{name[-3:]})|quote(asset)?vol(ume)?"
        if header.take("volume", quote, "turnover", whole=True):
            header.keys[header.columns["volume"]] = "volume$"


def _is_in_money(table: Table, symbol: str) -> bool:
    """Yahoo counts a coin's volume in money, and a share's in shares. Its ticker for a coin is like BTC-USD."""
    keys = table.header.keys
    for _, cells in islice(table.start.records(), 1, 2):
        if "Ticker" in map(str.strip, cells):
            return any(_YAHOO_COIN.search(cell) for cell in cells)
    is_from_yahoo = keys[table.header.columns["time"]] == "price" or not {"adjclose", "stocksplits"}.isdisjoint(keys)
    return keys[table.header.columns["volume"]] == "volume$" or (is_from_yahoo and bool(_COIN_PAIR.search(symbol)))


def _may_be_yahoos_coin(path: Path, header: Header, symbol: str) -> bool:
    """With one row of headings, only the columns' order or the file's name hints at yfinance."""
    is_like_yahoo = header.columns["close"] < header.columns["open"] or re.match(r"\w+-[A-Z]{3}[._-]", path.name)
    is_dated_so = header.headings[header.columns["time"]] in ("Datetime", "Date")
    return bool(is_like_yahoo and is_dated_so and _COIN_PAIR.search(symbol))
