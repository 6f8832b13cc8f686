"""Adding to and reading the daily totals of visits."""

from collections import Counter
from collections.abc import Mapping
from typing import Literal, NamedTuple, get_args

from msgspec import Struct
from sqlmodel import Session, col, select

from app.store.db.bulk import add_counts
from app.store.tables.visits import VisitRow

Aspect = Literal["page", "device", "referrer", "ref"]

# Visitors control the referrer and the tag, so a day keeps only this many distinct values of each.
VALUES_PER_DAY = 200
OTHER = "(other)"


class Tally(NamedTuple):
    day_ms: int
    aspect: Aspect
    value: str


class DayOfVisits(Struct, frozen=True):
    """Each mapping gives views by value, most first."""

    day_ms: int
    views: int
    pages: dict[str, int]
    devices: dict[str, int]
    referrers: dict[str, int]
    refs: dict[str, int]


def add_visits(session: Session, views: Mapping[Tally, int]) -> None:
    named: dict[tuple[int, Aspect], set[str]] = {}
    kept: Counter[Tally] = Counter()
    for tally, count in Counter(views).most_common():
        day_ms, aspect, value = tally
        if (values := named.get((day_ms, aspect))) is None:
            stored = select(VisitRow.value).where(VisitRow.day_ms == day_ms, VisitRow.aspect == aspect)
            values = named[day_ms, aspect] = set(session.exec(stored))
        if len(values) < VALUES_PER_DAY:
            values.add(value)
        kept[tally if value in values else tally._replace(value=OTHER)] += count
    add_counts(session, VisitRow, kept)


def daily_visits(session: Session, since_ms: int) -> list[DayOfVisits]:
    """The days with any visit that begin at or after `since_ms`, newest first."""
    order = (col(VisitRow.day_ms).desc(), col(VisitRow.views).desc(), col(VisitRow.value))
    days: dict[int, dict[str, dict[str, int]]] = {}
    for row in session.exec(select(VisitRow).where(VisitRow.day_ms >= since_ms).order_by(*order)):
        day = days.setdefault(row.day_ms, {aspect: {} for aspect in get_args(Aspect)})
        day[row.aspect][row.value] = row.views
    return [
        DayOfVisits(day_ms, sum(day["page"].values()), day["page"], day["device"], day["referrer"], day["ref"])
        for day_ms, day in days.items()
    ]
