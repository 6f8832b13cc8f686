"""Finds the table in a file, and gives its rows as the text of the columns that the caller takes."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import islice

from msgspec import Struct

from app.tables.sheets import Sheet, Start, TableError

CURRENCY_CODE = (
    "usd[tc]?|eur|gbp|jpy|chf|aud|cad|inr|nzd|sgd|hkd|cny|krw|twd|thb|idr|myr|php|vnd|aed|ils|try|zar|ngn|brl|mxn|"
    "czk|pln|huf|ron|sek|nok|dkk|rub|uah"
)
CURRENCY = f"[$€£¥₹¤]|{CURRENCY_CODE}|kč|zł|kr"
_MAX_NOTES = 10
_REMARK = re.compile(r"[(\[]([^()\[\]]*)[)\]]$|(?<=[ _])(utc|gmt)$", re.IGNORECASE)
_BARE_ZONE = re.compile(
    r"(?:(?<=time)|(?<=date)|(?<=stamp)|(?<=ed)|(?<=ed.at))[ _,-]+(?:in )?((?:utc|gmt) ?[-+]\d[\d:]*|[ecmpw]e?[sd]?t|"
    r"ae[sd]t|[bijk]st|msk|sgt|hkt|(?:america|europe|asia|australia)/\S+|local|eastern|central|nyc?|new.york|london)$",
    re.IGNORECASE,
)
# In "R (1R = $100)" the money is not the column's unit.
_SIZE_OF_R = re.compile(r" ?\(1 ?R ?=[^()]*\)$", re.IGNORECASE)
HALF_DAY = r"(entry|exit|open|close)?(time)?(am(or)?pm|meridiem)(in|out|\d)?"
_MONEY = re.compile(rf"[$€£¥₹]|(?<![a-z])({CURRENCY}|dollars?|currency|cash)[)\]]?$")
_PERCENT = re.compile(r"%|(pct|percent(age)?)[)\]]?$")
_UNIT = re.compile(r"r|pips|points|pts|ticks|lots|value|risk")
_SUMMARY = re.compile(r"((grand |sub)?totals?|sum(me)?|gesamt|average|mean):?", re.IGNORECASE)
# Cells, joined by commas, that `_plain` would leave as they are.
_TIDY = re.compile(r"(?:[\w.:+/,-]++|(?<=\w) (?=\w))*+", re.ASCII)
_FULL_WIDTH = {chr(code + 0xFEE0): chr(code) for code in range(ord("!"), ord("~") + 1)}
_INVISIBLE = dict.fromkeys("\u200b\u200e\u200f")
_PLAIN = str.maketrans(_FULL_WIDTH | _INVISIBLE | dict.fromkeys("−‐‑‒–—", "-") | dict.fromkeys("‘’", "'"))


class WrongHeader(TableError):
    """These headings are not the table's. Another row's may be."""


class Notes(list[str]):
    """The first few remarks on a file's rows, and a count of the rest."""

    more = 0

    def add(self, note: str) -> None:
        self.more += len(self) >= _MAX_NOTES
        self[_MAX_NOTES:] = [f"and {self.more} more like these." if self.more else note]


class Header:
    """A row of headings, from which the caller takes columns under names of its own."""

    def __init__(self, unit: str, number: int, cells: list[str]) -> None:
        self.unit, self.place = unit, f"{unit} {number}"
        self.headings = [_plain(cell) for cell in cells]
        self._names = [_SIZE_OF_R.sub("", heading[:200]) for heading in self.headings]
        self.keys = [key_of(name) for name in self._names]
        self.whole_keys = [whole_key_of(name) for name in self._names]
        self.has_unnamed = not all(self.headings[1:])
        self.columns: dict[str, int] = {}
        self.time_columns: list[str] = []
        self.labels: list[str] = []
        self.notes: list[str] = []
        for index, name in enumerate(self._names):
            # "Exit time EST" is the exit time, unless a column is called just that.
            if (bracketed := _BARE_ZONE.sub(r" (\1)", name)) != name and key_of(bracketed) not in self.keys:
                self.rename(index, bracketed)
            elif name.casefold() == f"{self.keys[index]}_utc" and self.keys[index] in map(str.casefold, self._names):
                self.rename(index, name.replace("_", ""))

    def rename(self, index: int, name: str) -> None:
        """Reads a heading as `name`. Messages still quote the file."""
        self._names[index], self.keys[index], self.whole_keys[index] = name, key_of(name), whole_key_of(name)

    def is_renamed(self, column: str) -> bool:
        return not self.headings[index := self.columns[column]].startswith(self._names[index])

    def find(self, pattern: str, *, whole: bool = False) -> list[int]:
        """With `whole`, the pattern must fit a heading's remark too."""
        return [
            index for index, key in enumerate(self.whole_keys if whole else self.keys) if re.fullmatch(pattern, key)
        ]

    def take(self, column: str, *patterns: str, whole: bool = False) -> bool:
        """Takes the column whose key fits the first pattern that fits any."""
        for pattern in patterns:
            if found := self.find(pattern, whole=whole):
                self.columns[column] = found[0]
                if len(found) == 1:
                    return True
                rivals = " and ".join(quoted(self.headings[index]) for index in found[:2])
                raise WrongHeader(f"{rivals} could both be {column}. Keep one column, named {column}.", self.place)
        return False

    def take_time(self, column: str, *patterns: str, day: tuple[str, ...] = ()) -> bool:
        """`day` fits a column of dates, which stands alone or goes with a column of times of day."""
        if self.take(column, *patterns):
            self.take(f"{column} date", *day)
        elif not self.take(column, *day):
            return False
        self.time_columns += [name for name in (column, f"{column} date") if name in self.columns]
        return True

    def take_labels(self, kind: str, pattern: str) -> list[str]:
        """Takes all that fit, and gives their names. A label describes a row, but does not make it data."""
        found = {f"{kind} {index}": index for index in self.find(pattern)}
        self.columns |= found
        self.labels += found
        return list(found)

    def data_columns(self) -> dict[str, int]:
        return {name: index for name, index in self.columns.items() if name not in self.labels}

    def take_half_days(self) -> None:
        """Pairs columns of AM and PM with the times in their order, if each time has one."""
        times = sorted((name for name in self.time_columns if not name.endswith(" date")), key=self.columns.__getitem__)
        if len(halves := self.find(HALF_DAY)) == len(times):
            for name, index in zip(times, halves, strict=True):
                self.columns[f"{name} half"] = index
                self.labels.append(f"{name} half")

    def heading(self, column: str) -> str:
        return quoted(self.headings[self.columns[column]])

    def remark(self, column: str) -> str:
        """What the heading adds to the name, such as the zone in "Closed at (UTC+2)"."""
        found = _REMARK.search(self._names[self.columns[column]]) if column in self.columns else None
        return found[1] or found[2] or "" if found else ""

    def lacks(self, name: str, fix: str) -> WrongHeader:
        among = ", ".join(map(quoted, self.headings[:20])) or "none"
        return WrongHeader(f"there is no column named {name} among {among}. {fix}.", self.place)


class Row(Struct):
    header: Header
    number: int
    texts: dict[str, str]

    def __getitem__(self, column: str) -> str:
        return self.texts.get(column, "")

    @property
    def place(self) -> str:
        return f"{self.header.unit} {self.number}"

    def refused(self, column: str, cause: str, fix: str) -> TableError:
        return TableError(f"{column} is {quoted(self[column])}, which {cause}. {fix}.", self.place)


class Table(Struct):
    sheet: Sheet
    start: Start
    header: Header
    is_headed: bool = True

    def rows(self, notes: Notes) -> Iterator[Row]:
        """Reads a row at a time, from the top at each call."""
        header, is_first, is_json = self.header, True, self.sheet.unit not in ("line", "row")
        for number, cells in islice(self.start.records(), self.is_headed, None):
            width = len(cells)
            texts = {name: cells[i] for name, i in header.columns.items() if i < width}
            is_tidy = _TIDY.fullmatch(",".join(texts.values()))
            row = Row(header, number, texts if is_tidy else {name: _plain(text) for name, text in texts.items()})
            is_plain = width and "#" not in cells[0] and row.texts.get(header.time_columns[0], "")[:1].isdigit()
            if is_plain or is_json or not _is_aside(row, cells, notes, is_first=is_first):
                if width > len(header.headings) or header.has_unnamed:
                    _check_width(row, cells, self.start.separator)
                is_first = False
                yield row


def find_tables(
    sheets: Iterable[Sheet], choose: Callable[[Header], None], unheaded: Callable[[list[str]], list[str] | None] | None
) -> list[Table]:
    """Each sheet's table, under the first row that `choose` accepts. `unheaded` gives headings for a row of data."""
    tables: list[Table] = []
    best_fit, failure = (-1, 0), TableError("it is empty, with no header and no rows.")
    for sheet in sheets:
        if sheet.starts == ():
            tables.append(Table(sheet, Start((0, []), lambda: iter(())), Header(sheet.unit, 0, [])))
        widths: dict[int, int] = {}
        for start in sheet.starts:
            number, cells = start.record
            if not (width := max((n for n, cell in enumerate(cells, 1) if cell.strip()), default=0)):
                continue
            # A row above that is as wide may be a header, which gives the columns another order.
            is_widest = all(other < width for above, other in widths.items() if above < number)
            widths[number] = max(width, widths.get(number, 0))
            given = unheaded(cells) if unheaded and is_widest else None
            try:
                choose(header := Header(sheet.unit, number, given or cells))
            except WrongHeader as error:
                if (fit := (len(header.columns), len(header.headings))) > best_fit:
                    best_fit, failure = fit, error
            else:
                tables.append(Table(sheet, start, header, is_headed=not given))
                break
    if not tables:
        raise failure
    return tables


@lru_cache(maxsize=1024)
def key_of(heading: str) -> str:
    """Letters and digits in lower case, then any unit: "Net P&L (USDT)" is netpl$, and "Closed at (UTC)" closedat."""
    text = heading.casefold()
    remark = _REMARK.search(text)
    name = re.sub(r"[\W_]", "", _PERCENT.sub("", _MONEY.sub("", _REMARK.sub("", text).strip())))
    unit = remark[1] if remark and remark[1] != name and _UNIT.fullmatch(remark[1] or "") else ""
    return name + ("%" if _PERCENT.search(text) else "$" if _MONEY.search(text) else unit)


@lru_cache(maxsize=1024)
def whole_key_of(heading: str) -> str:
    """The key, with a remark that says more than its unit: "P&L (gross, USD)" is "pl gross$"."""
    key, remark = key_of(heading), _REMARK.search(heading)
    words = key_of(remark[1] or "").rstrip("$%") if remark else ""
    name = key_of(_REMARK.sub("", heading).strip()).rstrip("$%")
    unit = key[-1] if key.endswith(("$", "%")) else ""
    return key if words in ("", "in", "r", name) else f"{name} {words}{unit}"


def quoted(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")


def _plain(text: str) -> str:
    """A cell without what spreadsheets add: odd spaces, dashes and digits, a leading apostrophe, ="..."."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).translate(_PLAIN)
    return " ".join(text.split()).removeprefix("=").strip("'\" ")


def _is_aside(row: Row, cells: list[str], notes: Notes, *, is_first: bool) -> bool:
    """Whether the row is plainly not data. Blank rows, rules and repeated headers need no note."""
    header = row.header
    data = header.data_columns()
    words = [cell for cell in map(str.strip, cells) if any(map(str.isalnum, cell))]
    if not words or all(key_of(row[name][:200]) == key_of(header.headings[i][:200]) for name, i in data.items()):
        return True
    is_dated = any(char.isdigit() for name in header.time_columns for char in row[name])
    has_values = any(row[name] for name in data if name not in header.time_columns)
    if re.match(r"#\s", words[0]) and not (is_dated and has_values):
        kind = "a comment"
    elif not is_dated and _SUMMARY.fullmatch(words[0]):
        kind = "a total"
    elif is_first and ("Ticker" in words or not any(map(str.isdigit, "".join(words)))):
        kind = "part of the header"
    elif not any(row[name] for name in data):
        kind = "it has no time and no value"
    else:
        return False
    notes.add(f"{row.place} is left out as {kind}.")
    return True


def _check_width(row: Row, cells: list[str], separator: str) -> None:
    """A decimal comma without quotes would turn 1,5 into 1."""
    headings, columns = row.header.headings, row.header.data_columns()
    for name, index in columns.items():
        after = cells[index + 1].strip() if index + 1 < len(cells) and index + 1 not in columns.values() else ""
        is_spilled = after and separator == "," and (len(cells) > len(headings) or not headings[index + 1])
        if is_spilled and re.fullmatch(r"[-+]?\d{1,9},\d{1,9}", joined := f"{row[name]},{after}"):
            row.texts[name] = joined
            fix = "Write it with a decimal point, or save the file with semicolons"
            raise row.refused(name, "its comma splits into two cells", fix)
    if separator and any(cell.strip() for cell in cells[len(headings) :]):
        raise TableError(
            f"{len(cells)} cells under {len(headings)} headings end with {quoted(cells[-1])}. "
            f"Put quotes around any value that holds {separator!r}, or name every column.",
            row.place,
        )
