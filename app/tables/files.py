"""Opens a file by what it holds: text, a zip, an xlsx workbook, feather or parquet."""

import gzip
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import Any

from app.tables.sheets import Record, Sheet, TableError, as_cells, check_size, starts_of, text_sheets
from app.tables.table import CURRENCY

_BATCH_ROWS = 256
_TEXT_MEMBER = re.compile(r"(^|/)[^./][^/]*\.(csv|tsv|txt|json)$", re.IGNORECASE)
_NO_TABLES = {
    r"(?i)\s*<(!doctype|!--|\?xml|html|head|body|meta|table|div)": "a web page (HTML), such as a broker's statement",
    r"%PDF": "a PDF document",
    r"\xd0\xcf\x11\xe0": "an old or locked Excel workbook",
    r"(?s)PK.*mimetype": "an OpenDocument workbook",
}


def read_sheets(path: Path, item: str, most_bytes: int) -> list[Sheet]:
    """`item` is what a row stands for, such as "trade". The limit holds for the unpacked size too."""
    with _unreadable_as("the file"), path.open("rb") as file:
        check_size(path.stat().st_size, most_bytes)
        start = file.peek(64)[:64]
        for mark, kind in _NO_TABLES.items():
            # Without its byte-order mark and zeros, the start of a page is ASCII in any encoding.
            if re.match(mark, start.lstrip(b"\xef\xbb\xbf\xff\xfe").replace(b"\0", b"").decode("latin-1")):
                raise TableError(f"this is {kind}. Open it in a spreadsheet, and save its table as CSV or xlsx.")
        if start.startswith((b"PAR1", b"ARROW1")):
            return [_arrow_sheet(path, most_bytes, is_parquet=start.startswith(b"PAR1"))]
        text = gzip.GzipFile(fileobj=file) if start.startswith(b"\x1f\x8b") else file
        is_zip = start.startswith(b"PK\x03\x04")
        if sheets := _zip_sheets(file, item, most_bytes) if is_zip else text_sheets("", text, item, most_bytes):
            return sheets
        raise TableError(f"it holds no {item}s. Give a table, or a JSON list of them.")


@contextmanager
def _unreadable_as(kind: str) -> Iterator[None]:
    try:
        # openpyxl warns of each style that it does not know.
        with warnings.catch_warnings(action="ignore"):
            yield
    except TableError:
        raise
    # The libraries raise errors of many classes for a damaged file.
    except Exception as error:
        raise TableError(f"{kind} cannot be read: {getattr(error, 'strerror', None) or error}.") from error


def _zip_sheets(file: io.BufferedReader, item: str, most_bytes: int) -> list[Sheet]:
    with _unreadable_as("the zip or workbook"), zipfile.ZipFile(file) as archive:
        is_workbook = "xl/workbook.xml" in archive.namelist()
        members = [each for each in archive.infolist() if is_workbook or _TEXT_MEMBER.search(each.filename)]
        check_size(sum(each.file_size for each in members), most_bytes)
        if not is_workbook:
            return [s for each in members for s in text_sheets(each.filename, archive.open(each), item, most_bytes)]
        import openpyxl

        file.seek(0)
        sheets = openpyxl.load_workbook(io.BytesIO(file.read()), read_only=True, data_only=True).worksheets
        return [Sheet(sheet.title, "row", starts_of(partial(_workbook_records, sheet))) for sheet in sheets]


def _workbook_records(sheet: Any) -> Iterator[Record]:
    # Some programs state too small a size for the sheet.
    sheet.reset_dimensions()
    rows = enumerate(([*map(_shown, cells)] for cells in sheet.iter_rows()), 1)
    while True:
        with _unreadable_as("the workbook"):
            batch = list(islice(rows, _BATCH_ROWS))
        if not batch:
            return
        yield from ((number, as_cells(values)) for number, values in batch)


def _shown(cell: Any) -> object:
    """A number with the unit that its format shows, and with all its digits."""
    if type(value := cell.value) not in (int, float) or not (unit := _unit_of(cell.number_format)):
        return value
    if unit == "%":
        return f"{value * 100:g}%"
    # A fourth decimal keeps 1.234 from being read as thousands.
    return f"{value}{'0' * (str(value)[-4:-3] == '.' and 'e' not in str(value))} {unit}"


@lru_cache(maxsize=256)
def _unit_of(number_format: str) -> str:
    # Padding, colours and locales such as [$-409] show nothing.
    shown = re.sub(r'[_*].|\[(?!\$[^-\]])[^]]*]|["\\]', "", number_format)
    unit = re.search(rf"(?i)%|(?<!\[)(?:{CURRENCY})|pips|points|ticks", shown)
    return unit[0] if unit else "¤" if "[$" in shown else ""


def _arrow_sheet(path: Path, most_bytes: int, *, is_parquet: bool) -> Sheet:
    try:
        from pyarrow import ipc, parquet
    except ImportError:
        raise TableError("feather and parquet need the extra 'arrow', or pip install pyarrow.") from None
    table = parquet.ParquetFile(path).read() if is_parquet else ipc.open_file(path).read_all()
    check_size(table.nbytes, most_bytes)

    def records() -> Iterator[Record]:
        # pandas makes up this name for an index that has none.
        yield 0, [name.replace("__index_level_0__", "index") for name in table.column_names]
        for first in range(0, len(table), _BATCH_ROWS):
            with _unreadable_as("the table"):
                columns = [column.to_pylist() for column in table.slice(first, _BATCH_ROWS).columns]
            yield from ((n, as_cells(row)) for n, row in enumerate(zip(*columns, strict=True), first + 1))

    return Sheet("", "row", starts_of(records))
