"""Files of any length, read from the store a page at a time."""

from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass

from msgspec import Struct
from msgspec.structs import astuple
from sqlmodel import Session

from app.contract.exports import Format
from app.engine.codec import encode
from app.exports.spreadsheet import csv_line
from app.store.db.database import Database

# The rows after a cursor, each with its own cursor. Cursors are above zero.
Page = Sequence[tuple[int, Struct]]


@dataclass(frozen=True)
class ExportTable:
    line: type[Struct]
    page_after: Callable[[Session, int], Page]


async def table_chunks(database: Database, table: ExportTable, form: Format) -> AsyncIterator[bytes]:
    def written(session: Session, after: int) -> tuple[int, bytes] | None:
        if not (page := table.page_after(session, after)):
            return None
        if form == "csv":
            return page[-1][0], "".join(csv_line(astuple(row)) for _, row in page).encode()
        return page[-1][0], (b",\n" if after else b"") + b",\n".join(encode(row) for _, row in page)

    yield f"{','.join(table.line.__struct_fields__)}\r\n".encode() if form == "csv" else b"["
    after = 0
    while (found := await database.read(written, after)) is not None:
        after, text = found
        yield text
    if form == "json":
        yield b"]\n"
