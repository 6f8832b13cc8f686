"""Reads one CSV file of a recording as timed rows of numbers, however it was saved."""

import csv
import gzip
import io
import math
import re
import zlib
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from app.engine.times import to_ms
from app.files import decoded

_LARGEST_BYTES = 256 * 2**20
_HEADER_WITHIN_LINES = 20
_TIME_NAMES = ("time", "timestamp", "open_time", "datetime", "date")
_EARLIEST_MS, _LATEST_MS = (to_ms(datetime(year, 1, 1, tzinfo=UTC)) for year in (1990, 2200))
_OTHER_UNITS = {"seconds": 1e3, "microseconds": 1e-3, "nanoseconds": 1e-6}


class RecordingError(Exception):
    """A recording cannot be read or written. The message names the file, the line and the cause."""


class TimedRow(NamedTuple):
    line: int
    at_ms: int
    values: tuple[float, ...]


def fault(path: Path, line: int, cause: str) -> RecordingError:
    return RecordingError(f"{path}, line {line}: {cause}")


def read_rows(path: Path, names: Sequence[str]) -> list[TimedRow]:
    """The time and the named columns, oldest first. A row that repeats another exactly counts once."""
    by_time: dict[int, TimedRow] = {}
    for row in _rows(path, names):
        first = by_time.setdefault(row.at_ms, row)
        if first.values != row.values:
            raise fault(path, row.line, f"line {first.line} has the same time and other values. Remove one of them.")
    return [by_time[at_ms] for at_ms in sorted(by_time)]


def _rows(path: Path, names: Sequence[str]) -> Iterator[TimedRow]:
    text = _text(path)
    lines = io.StringIO(text, newline=None)
    header_line, delimiter, header = _header(path, lines, names)
    time_name = next(name for name in _TIME_NAMES if name in header)
    for name in (time_name, *names):
        if header.count(name) > 1:
            raise fault(path, header_line, f"two columns are called {name}.")
    time_column, columns = header.index(time_name), [header.index(name) for name in names]
    width = max(time_column, *columns) + 1
    # Semicolons go with decimal commas. A point in such a file could be a thousands mark, so it is refused.
    decimal_comma = delimiter == ";" and re.search(r"\d,\d", text[lines.tell() :]) is not None
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            if not "".join(cells).strip():
                continue
            if len(cells) < width or "".join(cells[len(header) :]).strip():
                raise ValueError(f"the row has {len(cells)} values and the header has {len(header)}.")
            at_ms = _time_ms(cells[time_column].strip())
            values = tuple([_number(cells[column], header[column], decimal_comma) for column in columns])
            yield TimedRow(header_line + reader.line_num, at_ms, values)
    except (ValueError, csv.Error) as error:
        raise fault(path, header_line + reader.line_num, str(error)) from None


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            zipped = file.peek(2).startswith(b"\x1f\x8b")
            data = (gzip.GzipFile(fileobj=file) if zipped else file).read(_LARGEST_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise RecordingError(f"{path} cannot be read: {error}") from None
    if len(data) > _LARGEST_BYTES:
        raise RecordingError(f"{path} holds more than {_LARGEST_BYTES // 2**20} MiB. Cut it to a shorter period.")
    # The columns that matter are ASCII, so another encoding elsewhere does no harm.
    return decoded(data, errors="replace")


def _header(path: Path, lines: io.StringIO, names: Sequence[str]) -> tuple[int, str, list[str]]:
    for number in range(1, _HEADER_WITHIN_LINES + 1):
        line = lines.readline()
        for delimiter in ",;\t|":
            header = [cell.strip().strip('"').strip().lower().replace(" ", "_") for cell in line.split(delimiter)]
            if len(header) > 1 and any(name in header for name in _TIME_NAMES) and set(names) & set(header):
                if missing := [name for name in names if name not in header]:
                    raise fault(path, number, f"the header has no column {', '.join(missing)}.")
                return number, delimiter, header
    raise fault(path, 1, f"there is no header. The file must start with: {','.join(['time', *names])}")


def _time_ms(cell: str) -> int:
    digits = cell.removesuffix(".0")
    if digits.isdecimal() and len(digits) < 20:
        at_ms = int(digits)
    elif re.fullmatch(r"\d[.,]\d+[eE]\+?\d+", cell):
        raise ValueError(f"the time {cell[:40]} was shortened by a spreadsheet. Save that column as whole numbers.")
    else:
        try:
            moment = datetime.fromisoformat(cell)
        except ValueError:
            raise ValueError(
                f"the time {cell[:40]!r} is neither epoch milliseconds nor like 2025-06-01T12:00Z."
            ) from None
        at_ms = to_ms(moment if moment.tzinfo else moment.replace(tzinfo=UTC))
    if _EARLIEST_MS <= at_ms < _LATEST_MS:
        return at_ms
    for unit, factor in _OTHER_UNITS.items():
        if digits.isdecimal() and _EARLIEST_MS <= at_ms * factor < _LATEST_MS:
            raise ValueError(f"the time {cell} looks like {unit}. Times must be milliseconds since 1970.")
    raise ValueError(f"the time {cell} is not between the years 1990 and 2200.")


def _number(cell: str, name: str, decimal_comma: bool) -> float:
    if decimal_comma and "." in cell:
        raise ValueError(f"{name} is {cell[:40]!r}, in a file with decimal commas. Write it without a point.")
    try:
        value = float(cell.replace(",", ".") if decimal_comma else cell)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ValueError(f"{name} is {cell[:40]!r}, which is not a plain number like 1234.5.")
    return value
