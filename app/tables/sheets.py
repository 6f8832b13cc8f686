"""Cuts CSV and JSON into sheets of text cells."""

import codecs
import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from itertools import islice
from typing import Any, NamedTuple

import msgspec

_HEADER_WITHIN_ROWS = 200
_LONGEST_LINE = 2**20
_LONG_LINE = re.compile(rb"(?m)^.{%d}" % _LONGEST_LINE)
_MOST_KEYS = 1000
_JSON_START = re.compile(rb'(?:\s*(?://|#|```).*+)*+\s*(?=\{\s*["}]|\[\s*[{[\]])')
_JSON_ROWS = re.compile(rb"\[\s*[{[]")
_JSON_NAN = re.compile(rb"(?:NaN|-?Infinity)(?=\s*[,}\]])")
# Numbers stay text, so that none passes through a float.
_JSON_ROW = msgspec.json.Decoder(dict[str, Any] | list[Any], float_hook=str)

# Bytes that are not Unicode are read as Windows writes them. Legacy encodings agree on digits and separators.
codecs.register_error("windows", lambda e: (e.object[e.start : e.end].decode("cp1252", "replace"), e.end))  # type: ignore[union-attr]
csv.field_size_limit(_LONGEST_LINE)

# A row's number and its cells.
Record = tuple[int, list[str]]


class TableError(ValueError):
    """What is wrong with a file, where, and how to fix it."""

    def __init__(self, cause: str, place: str = "") -> None:
        super().__init__(f"{place}: {cause}" if place else cause)
        self.place = place


class Start(NamedTuple):
    """A record that may begin the table. `records` reads from it on, as often as it is called."""

    record: Record
    records: Callable[[], Iterator[Record]]
    separator: str = ""


class Sheet(NamedTuple):
    """`unit` is what a row is called in messages."""

    name: str
    unit: str
    starts: Iterable[Start]
    has_next_page: bool = False


def check_size(size: int, most_bytes: int) -> None:
    if size > most_bytes:
        raise TableError(f"the file holds over {most_bytes // 10**6} MB. Keep fewer columns, or a shorter period.")


def as_cells(values: Iterable[object]) -> list[str]:
    return ["" if value is None else str(value) for value in values]


def starts_of(records: Callable[[], Iterator[Record]]) -> Iterator[Start]:
    for skipped, record in enumerate(islice(records(), _HEADER_WITHIN_ROWS)):
        yield Start(record, partial(lambda count: islice(records(), count, None), skipped))


def text_sheets(name: str, stream: Any, item: str, most_bytes: int) -> list[Sheet]:
    data = _as_utf8(stream, most_bytes)
    if not _JSON_START.match(data):
        if long := _LONG_LINE.search(data):
            line = data.count(b"\n", 0, long.end()) + 1
            raise TableError("the line is over a million characters long. Shorten it.", f"line {line}")
        return [Sheet(name, "line", _csv_starts(data))]
    data = _JSON_NAN.sub(b"null", data)
    offset, end = next(_JSON_START.finditer(data)).end(), len(data.rstrip(b"` \t\n"))
    try:
        return list(_json_sheets(name, memoryview(data)[offset:end], item))
    except msgspec.DecodeError as error:
        byte = re.search(r"byte (\d+)", str(error))
        line = data.count(b"\n", 0, offset + int(byte[1]) if byte else end) + 1
        raise TableError(f"the JSON breaks ({error}). Export it again, as one list.", f"line {line}") from error
    except RecursionError as error:
        raise TableError(f"the JSON is nested too deeply. Give one flat list of {item}s.") from error


def _as_utf8(stream: Any, most_bytes: int) -> bytes:
    """A piece at a time: as one string, a text with a single emoji takes four bytes a character."""
    data = io.BytesIO()
    with io.TextIOWrapper(stream, json.detect_encoding(stream.peek(4)[:4]), "windows") as text:
        while piece := text.read(2**18):
            data.write(piece.replace("\ufeff", "").encode())
            check_size(data.tell(), most_bytes)
    return data.getvalue()


def _csv_starts(data: bytes) -> Iterator[Start]:
    lines = data[: _LONGEST_LINE // 2].decode(errors="replace").split("\n")
    declared = re.match(r'"?sep=([^"\s])', lines[0], re.IGNORECASE)
    for skipped, line in enumerate(lines[:_HEADER_WITHIN_ROWS]):
        # A heading may wrap onto further lines, within quotes.
        record = [f"{each}\n" for each in lines[skipped : skipped + (10 if line.count('"') % 2 else 1)]]
        for separator in (declared[1] if declared else "") + ",;\t|":
            cells = next(csv.reader(record, delimiter=separator, skipinitialspace=True))
            yield Start((skipped + 1, cells), partial(_csv_records, data, skipped, separator), separator)


def _csv_records(data: bytes, skipped: int, separator: str) -> Iterator[Record]:
    """Parses strictly, because a stray quote would otherwise swallow the rows below it."""
    number, lines = skipped + 1, map(bytes.decode, islice(io.BytesIO(data), skipped, None))
    if b'" ' in data:
        lines = map(partial(re.compile(f'" +(?={re.escape(separator)}|$)').sub, '"'), lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            yield number, cells
            number = skipped + reader.line_num + 1
    except csv.Error as error:
        cause = 'a quoted cell does not end where it should. Close its quote, and write a quote inside a cell as "".'
        raise TableError(cause, f"line {number}") from error


def _json_sheets(name: str, text: memoryview, item: str, *, depth: int = 0, is_page: bool = False) -> Iterator[Sheet]:
    """The document if it is a list, or each list called "trades", "bars" or "data". A row is decoded at a time."""
    if text[0] == ord("["):
        rows = msgspec.json.decode(text, type=list[msgspec.Raw])
        headings: dict[str, str] = {}
        for number, raw in enumerate(rows, 1):
            try:
                row = _JSON_ROW.decode(raw)
            except msgspec.DecodeError as error:
                raise TableError(f"this is not an object with a {item} ({error}).", f"{item} {number}") from error
            for key in row if isinstance(row, dict) and len(headings) < _MOST_KEYS else ():
                headings.setdefault(_folded(key), key)
        yield Sheet(name, item, starts_of(partial(_json_records, rows, headings)) if rows else (), is_page)
    elif text[0] == ord("{") and depth < 3:
        members = {key: memoryview(raw) for key, raw in msgspec.json.decode(text, type=dict[str, msgspec.Raw]).items()}
        lists = {_folded(key): value for key, value in members.items() if value[0] == ord("[")}
        wrapped = [lists[key] for key in ("data", "list", "candles") if key in lists and _JSON_ROWS.match(lists[key])]
        if own := [lists[f"{item}s"]] if f"{item}s" in lists else wrapped:
            yield from _json_sheets(name, own[0], item, is_page=bytes(members.get("next", b"null")) != b"null")
        for key, value in () if own else members.items():
            yield from _json_sheets(key, value, item, depth=depth + 1) if value[0] == ord("{") else ()


def _json_records(rows: list[msgspec.Raw], headings: dict[str, str]) -> Iterator[Record]:
    if headings:
        yield 1, list(headings.values())
    for number, row in enumerate(map(_JSON_ROW.decode, rows), 1):
        values = {_folded(key): value for key, value in reversed(row.items())} if isinstance(row, dict) else None
        yield number, as_cells(row if values is None else map(values.get, headings))


@lru_cache(maxsize=_MOST_KEYS)
def _folded(key: str) -> str:
    return re.sub(r"[ _]", "", key).casefold()
