"""A snapshot's bars, stored whole now and then, and in between as their difference from the last whole ones.

A difference is a JSON list. A pair in it copies that slice of the base's bars, and a string is a bar of its own.
It is always taken from whole bars, so reading needs two rows at most, and gives back the very same bytes.
"""

import zlib

import msgspec
from msgspec import Struct
from sqlalchemy.orm import aliased
from sqlmodel import Session, and_, col, func, select

from app.store.tables.snapshots import SnapshotBarsRow

_BETWEEN_BARS = "],["
_Steps = list[tuple[int, int] | str]
_decode_steps = msgspec.json.Decoder(_Steps).decode


class Base(Struct, frozen=True):
    """A market's whole bars, compressed, and the number of the difference that would be taken from them next."""

    cycle_ms: int
    body: bytes
    uses: int


def latest_bases(session: Session, cycle_ms: int, period_ms: int) -> dict[str, Base]:
    """For each market of the last snapshot before this cycle, the whole bars that it has or refers to."""
    last, base = aliased(SnapshotBarsRow), SnapshotBarsRow
    last_ms = session.exec(select(func.max(base.cycle_ms)).where(base.cycle_ms < cycle_ms)).one()
    is_its_base = and_(last.market == base.market, func.coalesce(last.base_ms, last.cycle_ms) == base.cycle_ms)
    rows = session.exec(select(base).join(last, is_its_base).where(last.cycle_ms == last_ms))
    return {row.market: Base(row.cycle_ms, row.body, (cycle_ms - row.cycle_ms) // period_ms) for row in rows}


def bars_row(cycle_ms: int, market: str, packed: bytes, base: Base | None) -> SnapshotBarsRow:
    if base is not None:
        body = zlib.compress(msgspec.json.encode(_difference(_split(zlib.decompress(base.body)), _split(packed))))
        # Differences grow evenly, so the total is least if the next base comes once they have cost as much as one.
        if len(body) * (base.uses + 1) / 2 < len(base.body):
            return SnapshotBarsRow(cycle_ms=cycle_ms, market=market, body=body, base_ms=base.cycle_ms)
    return SnapshotBarsRow(cycle_ms=cycle_ms, market=market, body=zlib.compress(packed, 3))


def bars_of_cycle(session: Session, cycle_ms: int, market: str | None = None) -> dict[str, bytes]:
    """The packed bars of one market or of all, by market."""
    row, base = SnapshotBarsRow, aliased(SnapshotBarsRow)
    query = select(row.market, row.body, row.base_ms, base.body).where(row.cycle_ms == cycle_ms)
    query = query.outerjoin(base, and_(col(base.cycle_ms) == row.base_ms, base.market == row.market))
    return {
        key: zlib.decompress(body) if base_ms is None else _applied(zlib.decompress(whole), zlib.decompress(body))
        for key, body, base_ms, whole in sorted(session.exec(query.where(row.market == market) if market else query))
        if base_ms is None or whole is not None
    }


def _split(packed: bytes) -> list[str]:
    return packed.decode().split(_BETWEEN_BARS)


def _difference(base: list[str], bars: list[str]) -> _Steps:
    places = {bar: place for place, bar in enumerate(base)}
    steps: _Steps = []
    for bar in bars:
        if (place := places.get(bar)) is None:
            steps.append(bar)
        elif steps and isinstance(run := steps[-1], tuple) and run[1] == place:
            steps[-1] = run[0], place + 1
        else:
            steps.append((place, place + 1))
    return steps


def _applied(whole: bytes, difference: bytes) -> bytes:
    base = _split(whole)
    bars: list[str] = []
    for step in _decode_steps(difference):
        bars += [step] if isinstance(step, str) else base[step[0] : step[1]]
    return _BETWEEN_BARS.join(bars).encode()
