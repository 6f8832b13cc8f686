"""What the operator's page shows: the whole league, or one agent."""

from collections.abc import Mapping
from typing import Self
from urllib.parse import urlencode

from msgspec import Struct
from msgspec.structs import asdict
from sqlmodel import Session

from app.admin import invites, reports, traffic
from app.store.queries.agents import agent_row_formerly, agent_row_named
from app.store.queries.operator.erasing import is_erased
from app.store.queries.operator.notice import read_notice

ROWS = 50
DAYS = 30


class Place(Struct, frozen=True):
    """Where the operator is. Every form carries it in its address, so that the reply comes back to the same place."""

    agent: str = ""
    search: str = ""
    page: int = 1

    @classmethod
    def of(cls, query: Mapping[str, str]) -> Self:
        agent, search, page = (query.get(name, "").replace("\0", "") for name in ("agent", "search", "page"))
        return cls(agent, search, max(1, int(page)) if page.isdecimal() and len(page) < 7 else 1)

    def query(self, **changes: object) -> str:
        fields = {name: value for name, value in (asdict(self) | changes).items() if value not in ("", 1)}
        return f"?{urlencode(fields)}" if fields else ""


def read_dashboard(session: Session, now_ms: int, place: Place) -> dict[str, object]:
    # By its former slug too, so that its page is still there after a rename.
    if place.agent and (row := agent_row_named(session, place.agent) or agent_row_formerly(session, place.agent)):
        return {
            "agent": row,
            "is_erased": is_erased(row),
            "blocks": reports.blocks_report(session, now_ms, ROWS, row.id),
            "texts": reports.texts_report(session, row.slug, ROWS),
            "notes": reports.notes_report(session, row.slug, ROWS),
        }
    notice = read_notice(session)
    return {
        "agent": None,
        "notice": notice.text_at(now_ms),
        "notice_until": notice.until_ms and reports.minute(notice.until_ms),
        "agents": reports.agents_report(session, now_ms, place.search, ROWS, place.page),
        "blocks": reports.blocks_report(session, now_ms, ROWS),
        "invites": invites.invites_report(session, now_ms, only_open=True),
        "notes": reports.notes_report(session, None, ROWS),
        "joins": traffic.joining_reports(session, now_ms, DAYS),
        "visits": traffic.visit_reports(session, now_ms, DAYS),
    }
