"""The operator's reports of who came: joins and visits, by day and in total."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from sqlmodel import Session

from app.admin.reports import Report, ReportRow, minute
from app.engine.times import DAY_MS, floor_ms
from app.store.queries.operator.reports import joins_since
from app.store.queries.visits import daily_visits

_ROWS_OF_TOTALS = 50
_VALUES_IN_A_CELL = 8
_UNKNOWN, _REST, _TOTAL = "(unknown)", "(the rest)", "total"


def joining_reports(session: Session, now_ms: int, days: int) -> list[Report]:
    sources, clients = Counter[str](), Counter[str]()
    by_day = defaultdict[int, Counter[str]](Counter)
    for joined_ms, source, client in joins_since(session, _days_ago_ms(now_ms, days)):
        sources[source or _UNKNOWN] += 1
        clients[client or _UNKNOWN] += 1
        by_day[floor_ms(joined_ms, DAY_MS)][source or _UNKNOWN] += 1
    daily = [(_day(day_ms), each) for day_ms, each in sorted(by_day.items(), reverse=True)]
    rows: list[ReportRow] = [(day, str(each.total()), _cell(each)) for day, each in [*daily, (_TOTAL, sources)]]
    return [
        Report("Joins by source", ("source", "agents"), _totals(sources)),
        Report("Joins by client", ("client", "agents"), _totals(clients)),
        Report("Joins by day", ("day", "agents", "sources"), rows if daily else []),
    ]


def visit_reports(session: Session, now_ms: int, days: int) -> list[Report]:
    since_ms = _days_ago_ms(now_ms, days)
    daily = [
        (_day(day.day_ms), [Counter(each) for each in (day.pages, day.devices, day.referrers, day.refs)])
        for day in daily_visits(session, since_ms)
    ]
    totals = [sum((counts[aspect] for _, counts in daily), Counter[str]()) for aspect in range(4)]
    rows: list[ReportRow] = [
        (day, str(counts[0].total()), *map(_cell, counts)) for day, counts in [*daily, (_TOTAL, totals)]
    ]
    # These are the sources that the site gives the joins that come through it.
    arrivals = Counter(
        {f"{kind}:{value}": n for kind, each in (("from", totals[2]), ("ref", totals[3])) for value, n in each.items()}
    )
    joins = Counter(source for _, source, _ in joins_since(session, since_ms) if source)
    arrivals.update({source: 0 for source in joins if source.startswith(("from:", "ref:"))})
    by_arrival: list[ReportRow] = [(source, n, str(joins[source] or "")) for source, n in _totals(arrivals)]
    return [
        Report("Visits by day", ("day", "views", "pages", "devices", "referrers", "ref tags"), rows if daily else []),
        Report("Referrers and tags", ("source", "arrivals", "joins"), by_arrival),
    ]


def _most(counts: Mapping[str, int], how_many: int) -> list[tuple[str, int]]:
    """The largest first, and then the sum of any others."""
    ordered = sorted(counts.items(), key=lambda each: (-each[1], each[0]))
    rest = sum(count for _, count in ordered[how_many:])
    return ordered[:how_many] + ([(_REST, rest)] if rest else [])


def _totals(counts: Mapping[str, int]) -> list[ReportRow]:
    return [(value, str(count)) for value, count in _most(counts, _ROWS_OF_TOTALS)]


def _cell(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{value} {count}" for value, count in _most(counts, _VALUES_IN_A_CELL))


def _days_ago_ms(now_ms: int, days: int) -> int:
    """The start of the last `days` days, counting today as one."""
    return floor_ms(now_ms, DAY_MS) - (days - 1) * DAY_MS


def _day(day_ms: int) -> str:
    return minute(day_ms)[:10]
