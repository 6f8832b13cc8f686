"""Reads a CSV or JSON file of trades into the text of the columns that the score needs."""

import codecs
import csv
import io
import json
import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from msgspec import Struct

MAX_FILE_MB = 200
_HEADER_WITHIN_LINES = 200
_SEPARATORS = ",;\t|"
# UTF-32 comes first, because its mark begins with UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
# The first name wins over the others.
_NAMES = {
    "closed_at": ("closedat", "closed", "closetime", "closedate", "exittime", "exitdate"),
    "opened_at": ("openedat", "opened", "opentime", "opendate", "entrytime", "entrydate"),
    "r": ("r", "rmultiple"),
    "time_zone": ("timezone", "tz"),
}
_REMARK = re.compile(r"[(\[]([^()\[\]]*)[)\]]$|(?<=[ _])(utc|gmt)$", re.IGNORECASE)
_SUMMARY = re.compile(r"(grand |sub)?totals?|sum(me)?|gesamt|average|mean", re.IGNORECASE)
_FULL_WIDTH = {chr(code + 0xFEE0): chr(code) for code in range(ord("!"), ord("~") + 1)}
_INVISIBLE = dict.fromkeys("\ufeff\u200b\u200e\u200f")
_PLAIN = str.maketrans(_FULL_WIDTH | _INVISIBLE | dict.fromkeys("−‐‑‒–—", "-") | dict.fromkeys("‘’", "'"))
_CODE_FENCE = re.compile(r"\A\s*```[a-z]*(.*)```\s*\Z", re.DOTALL)
_JSON_START = re.compile(r'(?:\s*(?://|#).*+)*+(?=\s*(?:\{\s*["}]|\[\s*[{\]]))')


class ScoreFileError(ValueError):
    """What is wrong with the file, where, and how to fix it."""


class Cell(Struct, frozen=True):
    place: str
    column: str
    text: str

    def refused(self, cause: str, fix: str) -> ScoreFileError:
        return ScoreFileError(f"{self.place}: {self.column} is {_quoted(self.text)}, which {cause}. {fix}.")


class TradeCells(Struct, frozen=True):
    opened_at: Cell
    closed_at: Cell
    r: Cell
    time_zone: Cell


class TradeTable(Struct, frozen=True):
    rows: list[TradeCells]
    # What the header says of a column, such as the zone in "Closed at (UTC+2)".
    remarks: dict[str, Cell]
    notes: list[str]


def read_table(path: Path) -> TradeTable:
    text = _decode(_read_bytes(path)).lstrip("\ufeff")
    text = _CODE_FENCE.sub(r"\1", text)
    if not text.strip():
        raise ScoreFileError("the file is empty. It needs a header with closed_at and r, and a row for each trade.")
    if comments := _JSON_START.match(text):
        # Blank lines take the comments' place, so that messages count lines as the file does.
        return _json_table("\n" * comments[0].count("\n") + text[comments.end() :])
    return _csv_table(text)


def _read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_MB * 10**6 + 1)
    except OSError as error:
        raise ScoreFileError(f"{error.strerror}. Give the path of a CSV or JSON file.") from error
    if len(data) > MAX_FILE_MB * 10**6:
        raise ScoreFileError(f"the file is over {MAX_FILE_MB} MB. Keep only the columns opened_at, closed_at and r.")
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise ScoreFileError("this is a workbook or an archive. Save the sheet as CSV, or unpack the file.")
    return data


def _decode(data: bytes) -> str:
    for mark, encoding in _MARKS.items():
        if data.startswith(mark):
            return data.decode(encoding, errors="replace")
    start = data[:1000]
    if start.count(0) > len(start) // 5:
        return data.decode("utf-16-le" if start[1::2].count(0) > start[::2].count(0) else "utf-16-be", errors="replace")
    try:
        return data.decode()
    except UnicodeDecodeError:
        # Legacy encodings agree on digits and separators, and no other text is read.
        return data.removeprefix(codecs.BOM_UTF8).decode("cp1252", errors="replace")


def _plain(text: str) -> str:
    """A cell without what spreadsheets add: odd spaces, dashes and digits, a leading apostrophe, ="..."."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).translate(_PLAIN)
    return " ".join(text.split()).removeprefix("=").strip("'\" ")


def _quoted(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")


def _name(heading: str) -> str:
    return re.sub(r"[\W_]", "", _REMARK.sub("", heading)).casefold()


def _columns(headings: list[str], place: str) -> dict[str, int] | None:
    """Where each column is, or None if these are not the headings of a table of trades."""
    names = [_name(heading) for heading in headings]
    found = {
        column: [i for i, name in enumerate(names) if name == known[0]]
        or [i for i, name in enumerate(names) if name in known]
        for column, known in _NAMES.items()
    }
    if not (found["closed_at"] and found["r"]):
        return None
    for column, indexes in found.items():
        if len(indexes) > 1:
            rivals = " and ".join(_quoted(headings[i]) for i in indexes[:2])
            raise ScoreFileError(f"{place}: {rivals} could both be {column}. Keep one column, named {column}.")
    return {column: indexes[0] for column, indexes in found.items() if indexes}


def _missing_columns(headings: list[str], place: str) -> ScoreFileError:
    names = {_name(heading) for heading in headings}
    missing = " or ".join(column for column in ("closed_at", "r") if names.isdisjoint(_NAMES[column]))
    return ScoreFileError(
        f"{place}: there is no column named {missing} among {', '.join(map(_quoted, headings[:20])) or 'none'}. "
        "Name the closing time closed_at, and the net profit divided by the risk r."
    )


def _row(cells: list[str], columns: dict[str, int], place: str) -> TradeCells:
    texts = {column: _plain(cells[index]) for column, index in columns.items() if index < len(cells)}
    return TradeCells(**{column: Cell(place, column, texts.get(column, "")) for column in _NAMES})


def _json_table(text: str) -> TradeTable:
    try:
        # Numbers stay text, so that none passes through a float.
        document = json.loads(text, parse_float=str, parse_int=str, parse_constant=str)
    except json.JSONDecodeError as error:
        raise ScoreFileError(
            f"line {error.lineno}: the JSON breaks at column {error.colno} ({error.msg}). "
            "Export it again, as one list of trades."
        ) from error
    except RecursionError as error:
        raise ScoreFileError("the JSON is nested too deeply. Give one flat list of trades.") from error

    envelope: dict[str, Any] = {"trades": document}
    if isinstance(document, dict):
        envelope = {_name(key): value for key, value in document.items()}
    trades = envelope.get("trades")
    if not isinstance(trades, list):
        raise ScoreFileError('the JSON holds no trades. Give a list of them, or {"trades": [...]}.')
    rows = [_json_row(trade, f"trade {number}") for number, trade in enumerate(trades, 1)]
    notes = ["this is one page of a longer list. The trades export has them all."] if envelope.get("next") else []
    return TradeTable(rows, {}, notes)


def _json_row(trade: object, place: str) -> TradeCells:
    if not isinstance(trade, dict):
        raise ScoreFileError(f"{place}: this is not an object. Give each trade as an object with closed_at and r.")
    headings = [_plain(key) for key in trade]
    columns = _columns(headings, place)
    if columns is None:
        raise _missing_columns(headings, place)
    return _row(["" if value is None else str(value) for value in trade.values()], columns, place)


def _csv_table(text: str) -> TradeTable:
    # The default stops at 128 KB, even in a column that is not read.
    csv.field_size_limit(MAX_FILE_MB * 10**6)
    lines = list(io.StringIO(text, newline=None))
    start, separator, headings, columns = _find_header(lines)
    remarks = {
        column: Cell(f"line {start + 1}", f"the zone in the heading of {column}", remark[1] or remark[2] or "")
        for column, index in columns.items()
        if (remark := _REMARK.search(headings[index]))
    }
    rows: list[TradeCells] = []
    notes: list[str] = []
    for place, cells in islice(_records(lines, start, separator), 1, None):
        row = _row(cells, columns, place)
        words = [cell for cell in map(str.strip, cells) if any(map(str.isalnum, cell))]
        if not words or (_name(row.r.text) in _NAMES["r"] and _name(row.closed_at.text) in _NAMES["closed_at"]):
            continue
        if kind := _aside(row, words, is_first=not rows):
            notes.append(f"{place} is left out as {kind}.")
            continue
        _check_width(row, cells, headings, columns["r"], separator)
        rows.append(row)
    return TradeTable(rows, remarks, notes)


def _find_header(lines: list[str]) -> tuple[int, str, list[str], dict[str, int]]:
    declared = re.match(r'"?sep=(.)', lines[0], re.IGNORECASE)
    separators = (declared[1].strip('" ') if declared else "") + _SEPARATORS
    likeliest: list[str] = []
    likeliest_place, best_fit = "line 1", (False, 0)
    for start, line in enumerate(lines[:_HEADER_WITHIN_LINES]):
        place = f"line {start + 1}"
        # A heading may wrap onto further lines, within quotes.
        record = lines[start : start + 10] if line.count('"') % 2 else [line]
        for separator in separators:
            headings = [_plain(cell) for cell in next(csv.reader(record, delimiter=separator, skipinitialspace=True))]
            if columns := _columns(headings, place):
                return start, separator, headings, columns
            fit = (any(_name(heading) in known for heading in headings for known in _NAMES.values()), len(headings))
            if fit > best_fit:
                likeliest, likeliest_place, best_fit = headings, place, fit
    raise _missing_columns(likeliest, likeliest_place)


def _records(lines: list[str], start: int, separator: str) -> Iterator[tuple[str, list[str]]]:
    """Parses strictly, because a stray quote would otherwise swallow the trades below it."""
    spaces_after_quote = re.compile(f'" +(?={re.escape(separator)}|$)')
    tidied: Iterable[str] = (spaces_after_quote.sub('"', line) for line in lines[start:])
    reader = csv.reader(tidied, delimiter=separator, skipinitialspace=True, strict=True)
    number = start + 1
    try:
        for cells in reader:
            yield f"line {number}", cells
            number = start + reader.line_num + 1
    except csv.Error as error:
        raise ScoreFileError(
            f"line {number}: a quoted cell in {_quoted(lines[number - 1].strip())} does not end where it should. "
            'Close its quote, and write a quote inside a cell as "".'
        ) from error


def _aside(row: TradeCells, words: list[str], *, is_first: bool) -> str | None:
    """What the row is, if it is plainly not a trade."""
    is_dated = any(map(str.isdigit, row.closed_at.text))
    if re.match(r"#\s", words[0]) and not (is_dated and row.r.text):
        return "a comment"
    if not is_dated and _SUMMARY.fullmatch(words[0].rstrip(":")):
        return "a total"
    if is_first and not any(map(str.isdigit, "".join(words))):
        return "part of the header"
    if not (row.opened_at.text or row.closed_at.text or row.r.text):
        return "it has no time and no r"
    return None


def _check_width(row: TradeCells, cells: list[str], headings: list[str], r_index: int, separator: str) -> None:
    """A decimal comma without quotes would turn 1,5 into an R of 1."""
    after_r = cells[r_index + 1].strip() if r_index + 1 < len(cells) else ""
    is_spilled = len(cells) > len(headings) or (bool(after_r) and not headings[r_index + 1])
    if is_spilled and separator == "," and after_r.isdigit() and re.fullmatch(r"[-+]?\d+", row.r.text):
        raise Cell(row.r.place, "r", f"{row.r.text},{after_r}").refused(
            "its comma splits into two cells", "Write it with a decimal point, or save the file with semicolons"
        )
    if any(cell.strip() for cell in cells[len(headings) :]):
        raise ScoreFileError(
            f"{row.r.place}: {len(cells)} cells under {len(headings)} headings end with {_quoted(cells[-1])}. "
            f"Put quotes around any value that holds {separator!r}, or name every column."
        )
