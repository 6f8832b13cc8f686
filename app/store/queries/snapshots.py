"""Stores snapshots, so that every process serves the same one. `cycle_ms` is the start of a snapshot's cycle."""

import zlib
from collections.abc import Mapping

import msgspec
from msgspec import Struct
from sqlmodel import Session, col, delete, select

from app.contract.snapshot import Snapshot
from app.engine.codec import encode
from app.store.queries.snapshot_bars import Base, bars_of_cycle, bars_row
from app.store.tables.snapshots import SnapshotBarsRow, SnapshotRow


class StoredSnapshot(Struct, frozen=True):
    cycle_ms: int
    snapshot: Snapshot


def snapshot_rows(
    stored: StoredSnapshot, packed: Mapping[str, bytes], bases: Mapping[str, Base] | None = None
) -> list[SnapshotRow | SnapshotBarsRow]:
    """Compressing takes a while, so it is done before the transaction."""
    head = SnapshotRow(cycle_ms=stored.cycle_ms, id=stored.snapshot.id, body=zlib.compress(encode(stored.snapshot)))
    bars = (bars_row(stored.cycle_ms, market, body, (bases or {}).get(market)) for market, body in packed.items())
    return [head, *bars]


def save_snapshot(session: Session, rows: list[SnapshotRow | SnapshotBarsRow], keep: int | None) -> None:
    """Does nothing if the cycle already has a snapshot. With `keep`, deletes all but that many of the latest."""
    if session.get(SnapshotRow, rows[0].cycle_ms) is not None:
        return
    session.add_all(rows)
    if keep is not None:
        newest_first = select(SnapshotRow.cycle_ms).order_by(col(SnapshotRow.cycle_ms).desc())
        if (spare_ms := session.exec(newest_first.offset(keep).limit(1)).first()) is not None:
            session.exec(delete(SnapshotBarsRow).where(col(SnapshotBarsRow.cycle_ms) <= spare_ms))
            session.exec(delete(SnapshotRow).where(col(SnapshotRow.cycle_ms) <= spare_ms))


def snapshot_of_cycle(session: Session, cycle_ms: int) -> StoredSnapshot | None:
    return _stored(session.get(SnapshotRow, cycle_ms))


def snapshot_by_id(session: Session, snapshot_id: str) -> StoredSnapshot | None:
    return _stored(session.exec(select(SnapshotRow).where(SnapshotRow.id == snapshot_id)).first())


def packed_bars(session: Session, cycle_ms: int, market: str) -> bytes | None:
    return bars_of_cycle(session, cycle_ms, market).get(market)


def whole_snapshot_after(session: Session, after_ms: int) -> tuple[int, bytes, dict[str, bytes]] | None:
    """The first snapshot after `after_ms`: its `cycle_ms`, its JSON, and its packed bars by market."""
    later = select(SnapshotRow).where(SnapshotRow.cycle_ms > after_ms)
    if (row := session.exec(later.order_by(col(SnapshotRow.cycle_ms)).limit(1)).first()) is None:
        return None
    return row.cycle_ms, zlib.decompress(row.body), bars_of_cycle(session, row.cycle_ms)


def _stored(row: SnapshotRow | None) -> StoredSnapshot | None:
    if row is None:
        return None
    return StoredSnapshot(row.cycle_ms, msgspec.json.decode(zlib.decompress(row.body), type=Snapshot))
