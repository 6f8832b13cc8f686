"""The record of outages that could not be made good from bars."""

from sqlmodel import Session, col, select

from app.engine.markets import Gap
from app.store.tables.league import GapRow


def record_gap(session: Session, gap: Gap, reason: str) -> None:
    session.merge(GapRow(market=gap.market, from_ms=gap.from_ms, to_ms=gap.to_ms, reason=reason))


def latest_gaps(session: Session, limit: int) -> list[GapRow]:
    return list(session.exec(select(GapRow).order_by(col(GapRow.to_ms).desc()).limit(limit)))
