"""Feed outages: the missed bars that are still to be fetched, and the gaps whose bars never came."""

from collections.abc import Mapping

import msgspec
from sqlmodel import Session, col, select

from app.engine.debts import DebtState, Gap
from app.store.db.bulk import insert_rows
from app.store.tables.league import GapRow, OwedBarsRow


def write_debts(session: Session, by_market: Mapping[str, list[DebtState]]) -> None:
    rows = [(market, msgspec.json.encode(debts).decode()) for market, debts in by_market.items()]
    insert_rows(session, OwedBarsRow, rows, replacing=("debts",))


def all_debts(session: Session) -> dict[str, list[DebtState]]:
    stored = {
        row.market: msgspec.json.decode(row.debts, type=list[DebtState]) for row in session.exec(select(OwedBarsRow))
    }
    return {market: debts for market, debts in stored.items() if debts}


def record_gap(session: Session, gap: Gap, reason: str) -> None:
    session.merge(GapRow(market=gap.market, from_ms=gap.from_ms, to_ms=gap.to_ms, reason=reason))


def latest_gaps(session: Session, limit: int) -> list[GapRow]:
    return list(session.exec(select(GapRow).order_by(col(GapRow.to_ms).desc()).limit(limit)))
