"""The recent usage of each venue's rate limits, saved for the next engine."""

import msgspec
from sqlmodel import Session

from app.store.tables.league import Fact
from app.venues.common.spending import SavedSpending


def read_spending(session: Session, limit: str) -> SavedSpending | None:
    fact = session.get(Fact, _name(limit))
    return None if fact is None else msgspec.json.decode(fact.value, type=SavedSpending)


def save_spending(session: Session, limit: str, spending: SavedSpending) -> None:
    session.merge(Fact(name=_name(limit), value=msgspec.json.encode(spending).decode()))


def _name(limit: str) -> str:
    return f"spending:{limit}"
