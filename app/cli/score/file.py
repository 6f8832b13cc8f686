"""The trades in a file that is given to league score."""

import re
from datetime import UTC, tzinfo
from pathlib import Path

from msgspec import Struct

from app.cli.score.numbers import read_numbers
from app.cli.score.table import Cell, ScoreFileError, TradeCells, TradeTable, read_table
from app.cli.score.times import read_times, read_zone
from app.engine.money import ZERO
from app.engine.times import DAY_MS, floor_ms
from app.scoring.trades import Trade

# Forty years. Drawing the resamples takes 50 KB a day.
MAX_TRADING_DAYS = 15_000
_MAX_NOTES = 10
_FORMAT_REMARK = re.compile(r"yy|iso|rfc|unix|epoch|^(m?s|date|time|optional)?$", re.IGNORECASE)


class TradeFile(Struct, frozen=True):
    finished: list[Trade]
    # Rows with only an opening time. They have no R, and count for evidence alone.
    still_open: list[Trade]
    # The first midnight after the last close.
    as_of_ms: int
    notes: list[str]


def read_trades(path: Path) -> TradeFile:
    table = read_table(path)
    times_ms = _times_ms(table)
    closed = [row for row in table.rows if not _is_open(row)]
    finished = []
    for row, r in zip(closed, read_numbers([row.r for row in closed]), strict=True):
        opened_ms, closed_ms = times_ms.get(row.opened_at), times_ms[row.closed_at]
        if opened_ms is not None and opened_ms > closed_ms:
            raise row.opened_at.refused(
                f"is after its closed_at, {row.closed_at.text!r}", "Mend one of them, and give both in the same zone"
            )
        finished.append(Trade.from_r(opened_ms, closed_ms, r))

    days = {floor_ms(trade.closed_ms, DAY_MS) for trade in finished}
    if len(days) > MAX_TRADING_DAYS:
        raise ScoreFileError(f"it has {len(days)} trading days. Score at most {MAX_TRADING_DAYS} at a time.")
    as_of_ms = max(days, default=0) + DAY_MS
    unfinished = [row for row in table.rows if _is_open(row)]
    still_open = [Trade.from_r(times_ms[row.opened_at], as_of_ms, ZERO) for row in unfinished]

    notes = table.notes + [f"{row.r.place} has no closed_at and no r, so it is an open trade." for row in unfinished]
    undated = [row for row in closed if not row.opened_at.text]
    if 0 < len(undated) < len(closed):
        notes.insert(0, f"{undated[0].r.place} has no opened_at, so there is no evidence.")
    if len(notes) > _MAX_NOTES:
        notes[_MAX_NOTES:] = [f"and {len(notes) - _MAX_NOTES} more like these."]
    return TradeFile(finished, still_open, as_of_ms, notes)


def _is_open(row: TradeCells) -> bool:
    return bool(row.opened_at.text) and not row.closed_at.text and not row.r.text


def _times_ms(table: TradeTable) -> dict[Cell, int]:
    heading_zones = {
        column: read_zone(remark.text, remark)
        for column, remark in table.remarks.items()
        if column in ("opened_at", "closed_at") and not _FORMAT_REMARK.search(remark.text)
    }
    cells: list[tuple[Cell, tzinfo]] = []
    for row in table.rows:
        row_zone = read_zone(row.time_zone.text, row.time_zone) if row.time_zone.text else UTC
        for cell, is_needed in ((row.opened_at, False), (row.closed_at, not _is_open(row))):
            if cell.text or is_needed:
                cells.append((cell, heading_zones.get(cell.column, row_zone)))
    return {cell: at_ms for (cell, _), at_ms in zip(cells, read_times(cells), strict=True)}
