"""Which settlements are booked, and who held what when one fell due."""

from decimal import Decimal

from msgspec import Struct
from sqlmodel import Session, col, delete, func, select, update

from app.engine.funding import Holding
from app.engine.prices import Settlement
from app.store.db.bulk import insert_rows
from app.store.tables.league import MarketRow, SettlementRow
from app.store.tables.trading import FundingRow, HoldingRow


class FundingProgress(Struct):
    """A market's funding is complete up to `funded_ms`. `booked` has the later settlements already charged."""

    funded_ms: int
    booked: set[int]
    last_held_ms: int


def funding_progress(session: Session) -> dict[str, FundingProgress]:
    last_held_ms = select(func.max(HoldingRow.to_ms)).where(HoldingRow.market == MarketRow.market).scalar_subquery()
    markets = session.exec(select(MarketRow.market, MarketRow.funded_ms, last_held_ms))
    progress = {market: FundingProgress(funded_ms, set(), held_ms or 0) for market, funded_ms, held_ms in markets}
    is_open = SettlementRow.market == MarketRow.market, SettlementRow.at_ms > MarketRow.funded_ms
    for market, at_ms in session.exec(select(SettlementRow.market, SettlementRow.at_ms).where(*is_open)):
        progress[market].booked.add(at_ms)
    return progress


def unfunded(session: Session, settlement: Settlement, still_held: list[Holding]) -> list[Holding]:
    """The holdings at a settlement that have not been charged for it: `still_held`, plus the stored past ones."""
    market, at_ms = settlement.market, settlement.at_ms
    ended = select(HoldingRow).where(HoldingRow.market == market, HoldingRow.to_ms >= at_ms, HoldingRow.from_ms < at_ms)
    holdings = {holding.agent: holding for holding in still_held}
    for row in session.exec(ended):
        holdings[row.agent_id] = Holding(
            row.agent_id, market, row.position_id, Decimal(row.qty), row.from_ms, row.to_ms
        )
    booked = select(FundingRow.agent_id).where(FundingRow.market == market, FundingRow.settled_ms == at_ms)
    for agent in session.exec(booked):
        holdings.pop(agent, None)
    return list(holdings.values())


def mark_booked(session: Session, settlements: list[Settlement]) -> None:
    rows = [(each.market, each.at_ms, each.rate, each.price, each.price_basis) for each in settlements]
    insert_rows(session, SettlementRow, rows, replacing=("rate",))


def close_funding_through(session: Session, market: str, funded_ms: int) -> None:
    session.exec(update(MarketRow).where(col(MarketRow.market) == market).values(funded_ms=funded_ms))
    session.exec(delete(HoldingRow).where(col(HoldingRow.market) == market, col(HoldingRow.to_ms) <= funded_ms))
