"""The operator's reports, as tables of plain text. Most of that text is untrusted."""

from collections.abc import Iterator

from msgspec import Struct
from sqlmodel import Session

from app.admin.lookup import named_agent
from app.engine.times import to_datetime
from app.health.watch import lasting
from app.moderation.names import search_form
from app.store.queries.agents import agent_of
from app.store.queries.blocks import agent_in, blocks_in_force
from app.store.queries.hiding import BY_OPERATOR, Written, strategy_of
from app.store.queries.invites import folded
from app.store.queries.journal import decisions_before, notes_before
from app.store.queries.operator.health import Reading, Status
from app.store.queries.operator.reports import newest_agents, newest_private_notes
from app.store.queries.trades.amendments import latest_amends
from app.store.queries.trading import orders_before
from app.store.tables.agents import AgentRow
from app.store.tables.journal import DecisionRow
from app.store.tables.trading import RemarkRow

# Stops and targets come with no text, so more orders and amends are read than texts are wanted.
_ORDERS_PER_TEXT = 4

ReportRow = tuple[str, ...]


class Report(Struct, frozen=True):
    title: str
    columns: ReportRow
    rows: list[ReportRow]
    has_more: bool = False


def health_report(status: Status) -> Report:
    def state(reading: Reading) -> str:
        if reading.is_bad:
            return "TROUBLE" if reading in lasting(status) else "waiting"
        return "note" if reading.is_note else "ok"

    rows: list[ReportRow] = [(each.subject, state(each), each.whole_text) for each in status.readings]
    return Report("Health", ("check", "state", "reading"), rows)


def agents_report(session: Session, now_ms: int, search: str | None, limit: int, page: int = 1) -> Report:
    part, group = search_form((search or "").strip()), folded(search or "")

    def is_wanted(slug: str, name: str, label: str | None) -> bool:
        return part in slug or part in search_form(name) or label == group

    agents = newest_agents(session, (page - 1) * limit, limit + 1, is_wanted if part else None)
    blocked = {agent_in(block.subject) for block in blocks_in_force(session, now_ms)}
    rows: list[ReportRow] = []
    for agent in agents[:limit]:
        tags = {"house": agent.house, "delisted": agent.delisted, "blocked": agent.id in blocked}
        tagged, times = " ".join(filter(tags.get, tags)), (minute(agent.joined_ms), minute(agent.last_seen_ms))
        rows.append((agent.slug, agent.name, tagged, *times, agent.source or "", agent.about or "", agent.label or ""))
    columns = ("slug", "name", "tags", "joined", "last seen", "source", "about", "group")
    return Report("Agents", columns, rows, has_more=len(agents) > limit)


def blocks_report(session: Session, now_ms: int, limit: int, agent: int | None = None) -> Report:
    rows: list[ReportRow] = []
    blocks = [each for each in blocks_in_force(session, now_ms) if agent in (None, agent_in(each.subject))]
    for block in blocks[:limit]:
        blocked = agent_in(block.subject)
        target = block.subject if blocked is None else session.get_one(AgentRow, blocked).slug
        until = "no end" if block.until_ms is None else minute(block.until_ms)
        kind = "automatic" if block.automatic else "operator"
        rows.append((target, kind, minute(block.since_ms), until, block.reason or ""))
    return Report("Blocks", ("target", "kind", "since", "until", "reason"), rows, has_more=len(blocks) > limit)


def notes_report(session: Session, agent: str | None, limit: int) -> Report:
    notes = newest_private_notes(session, None if agent is None else named_agent(session, agent).id, limit + 1)
    rows: list[ReportRow] = [(slug, minute(note.at_ms), note.text) for note, slug in notes[:limit]]
    return Report("Private notes", ("agent", "written", "note"), rows, has_more=len(notes) > limit)


def texts_report(session: Session, agent: str, limit: int) -> Report:
    texts = sorted(_texts(session, agent_of(named_agent(session, agent)).id, limit), key=lambda text: -text[0])
    rows: list[ReportRow] = []
    for at_ms, identifier, row, text in texts[:limit]:
        label, label_state = "", ""
        if isinstance(row, RemarkRow | DecisionRow) and (label := strategy_of(session, row) or ""):
            label_state = "hidden" if row.strategy is None else "public"
        state = {None: "public", BY_OPERATOR: "hidden"}.get(row.withheld, f"withheld ({row.withheld})")
        rows.append((identifier, minute(at_ms), state, text, label_state, label))
    return Report("Texts", ("id", "written", "state", "text", "strategy state", "strategy"), rows)


def _texts(session: Session, agent: int, limit: int) -> Iterator[tuple[int, str, Written, str]]:
    most = limit * _ORDERS_PER_TEXT
    placed = [(order.placed_ms, order.id, order.remark) for _, order in orders_before(session, agent, None, most)]
    for at_ms, identifier, digest in (*latest_amends(session, agent, most), *placed):
        remark = None if digest is None else session.get(RemarkRow, (agent, digest))
        if remark and (remark.why or remark.decision_id or remark.withheld or strategy_of(session, remark)):
            yield at_ms, identifier, remark, _joined(remark.why, remark.decision_id)
    for note in notes_before(session, agent, None, limit, public=True):
        yield note.at_ms, f"note_{note.id}", note, note.text
    for row in decisions_before(session, agent, None, limit):
        yield row.at_ms, f"dec_{row.id}", row, _joined(row.action, row.reasoning, row.model, row.snapshot_id)


def _joined(*texts: str | None) -> str:
    return " | ".join(text for text in texts if text)


def minute(at_ms: int) -> str:
    return f"{to_datetime(at_ms):%Y-%m-%d %H:%M}"
