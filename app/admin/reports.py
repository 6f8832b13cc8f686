"""The operator's reports, as tables of plain text. Most of that text is untrusted."""

from collections.abc import Iterator, Mapping
from itertools import islice

from msgspec import Struct
from sqlmodel import Session, col

from app.admin.lookup import is_storable, named_agent
from app.engine.times import DAY_MS, floor_ms, to_datetime
from app.store.queries.admin import joining_totals, newest_agents, newest_private_notes
from app.store.queries.agents import agent_of
from app.store.queries.blocks import agent_in, blocks_in_force
from app.store.queries.hiding import BY_OPERATOR, Written, strategy_of
from app.store.queries.journal import decisions_before, notes_before
from app.store.queries.trading import orders_before
from app.store.queries.visits import daily_visits
from app.store.tables.agents import AgentRow
from app.store.tables.journal import DecisionRow
from app.store.tables.trading import RemarkRow

_JOINING_VALUES = 50
_VISIT_VALUES = 8
# Stops and targets come with no text, so more orders are read than texts are wanted.
_ORDERS_PER_TEXT = 4

ReportRow = tuple[str, ...]


class Report(Struct, frozen=True):
    title: str
    columns: ReportRow
    rows: list[ReportRow]


def agents_report(session: Session, search: str | None, limit: int) -> Report:
    agents = newest_agents(session, search, limit) if is_storable(search or "") else []
    rows = [_agent_row(agent) for agent in agents]
    return Report("Agents", ("slug", "name", "tags", "joined", "last seen", "source", "about"), rows)


def blocks_report(session: Session, now_ms: int, limit: int) -> Report:
    rows: list[ReportRow] = []
    for block in blocks_in_force(session, now_ms, limit):
        agent = agent_in(block.subject)
        target = block.subject if agent is None else session.get_one(AgentRow, agent).slug
        until = "lifted" if block.until_ms is None else _minute(block.until_ms)
        kind = "automatic" if block.automatic else "operator"
        rows.append((target, kind, _minute(block.since_ms), until, block.reason or ""))
    return Report("Blocks", ("target", "kind", "since", "until", "reason"), rows)


def notes_report(session: Session, agent: str | None, limit: int) -> Report:
    notes = newest_private_notes(session, None if agent is None else named_agent(session, agent).id, limit)
    rows: list[ReportRow] = [(slug, _minute(note.at_ms), note.text) for note, slug in notes]
    return Report("Private notes", ("agent", "written", "note"), rows)


def texts_report(session: Session, agent: str, limit: int) -> Report:
    texts = sorted(_texts(session, agent_of(named_agent(session, agent)).id, limit), key=lambda text: -text[0])
    rows: list[ReportRow] = []
    for at_ms, identifier, row, text in texts[:limit]:
        label, label_state = "", ""
        if isinstance(row, RemarkRow | DecisionRow) and (label := strategy_of(session, row) or ""):
            label_state = "hidden" if row.strategy is None else "public"
        state = {None: "public", BY_OPERATOR: "hidden"}.get(row.withheld, f"withheld ({row.withheld})")
        rows.append((identifier, _minute(at_ms), state, text, label_state, label))
    return Report("Texts", ("id", "written", "state", "text", "strategy state", "strategy"), rows)


def joining_reports(session: Session, now_ms: int, days: int) -> list[Report]:
    def totals(name: str) -> Report:
        counts = joining_totals(session, col(getattr(AgentRow, name)), _days_ago_ms(now_ms, days), _JOINING_VALUES)
        return Report(f"Joins by {name}", (name, "agents"), [(value or "(unknown)", str(n)) for value, n in counts])

    return [totals("source"), totals("client")]


def visits_report(session: Session, now_ms: int, days: int) -> Report:
    rows: list[ReportRow] = [
        (_minute(day.day_ms)[:10], str(day.views), *map(_most, (day.pages, day.devices, day.referrers, day.refs)))
        for day in daily_visits(session, _days_ago_ms(now_ms, days))
    ]
    return Report("Visits", ("day", "views", "pages", "devices", "referrers", "ref tags"), rows)


def _agent_row(agent: AgentRow) -> ReportRow:
    tags = " ".join(tag for tag, applies in (("house", agent.house), ("delisted", agent.delisted)) if applies)
    times = (_minute(agent.joined_ms), _minute(agent.last_seen_ms))
    return (agent.slug, agent.name, tags, *times, agent.source or "", agent.about or "")


def _texts(session: Session, agent: int, limit: int) -> Iterator[tuple[int, str, Written, str]]:
    for _, order in orders_before(session, agent, None, limit * _ORDERS_PER_TEXT):
        remark = None if order.remark is None else session.get(RemarkRow, (agent, order.remark))
        if remark and (remark.why or remark.decision_id or remark.withheld or strategy_of(session, remark)):
            yield order.placed_ms, order.id, remark, _joined(remark.why, remark.decision_id)
    for note in notes_before(session, agent, None, limit, public=True):
        yield note.at_ms, f"note_{note.id}", note, note.text
    for row in decisions_before(session, agent, None, limit):
        yield row.at_ms, f"dec_{row.id}", row, _joined(row.action, row.reasoning, row.model, row.snapshot_id)


def _joined(*texts: str | None) -> str:
    return " | ".join(text for text in texts if text)


def _most(views: Mapping[str, int]) -> str:
    named = [f"{value} {count}" for value, count in islice(views.items(), _VISIT_VALUES)]
    rest = sum(islice(views.values(), _VISIT_VALUES, None))
    return ", ".join([*named, f"the rest {rest}"] if rest else named)


def _days_ago_ms(now_ms: int, days: int) -> int:
    """The start of the last `days` days, counting today as one."""
    return floor_ms(now_ms, DAY_MS) - (days - 1) * DAY_MS


def _minute(at_ms: int) -> str:
    return f"{to_datetime(at_ms):%Y-%m-%d %H:%M}"
