"""/agents/{slug}/decisions: what an agent thought, in full, and /agents/{slug}/decisions/{id}: one of them."""

import re

from msgspec import Struct
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from app.contract.exports import DecisionLine
from app.operations.decisions import decision_line
from app.runtime.league import League
from app.store.queries.trades.trade_story import LoggedDecision, decision_page, decisions_by_id, orders_of_decision
from app.views.trading import order_view, remarks_for
from app.web.site.agents.common import agent_path, named_agent
from app.web.site.pages import show_page
from app.web.site.view import is_on, whole_number

# A decision can carry 64 KiB of text.
_PAGE = 10
_ID = re.compile(r"dec_([1-9][0-9]{0,14})")


class ShownDecision(Struct, frozen=True):
    """`has_transcript` tells a prompt or reply that is withheld from one that was never kept."""

    line: DecisionLine
    traded: bool
    has_transcript: bool

    @classmethod
    def of(cls, logged: LoggedDecision) -> "ShownDecision":
        return cls(decision_line(logged.row, logged.transcript), logged.traded, logged.transcript is not None)


def decision_number(decision_id: str | None) -> int | None:
    match = _ID.fullmatch(decision_id or "")
    return int(match[1]) if match else None


async def decisions_page(league: League, request: Request) -> Response:
    agent = await named_agent(league, request)
    before, traded = whole_number(request.query_params.get("before")), is_on(request.query_params.get("traded"))
    logged, older = await league.database.read(
        lambda session: decision_page(session, agent.id, before, _PAGE, traded=traded)
    )
    return show_page(
        league,
        request,
        "decisions",
        agent=agent,
        agent_path=agent_path(request, agent.slug),
        decisions=[ShownDecision.of(each) for each in logged],
        before=before,
        older=older,
        traded=traded,
    )


async def one_decision_page(league: League, request: Request) -> Response:
    agent = await named_agent(league, request)
    found = await league.database.read(decisions_by_id, agent.id, [decision_number(request.path_params["id"]) or 0])
    if not found:
        raise HTTPException(404)
    orders = await league.database.read(orders_of_decision, found[0].row)
    remarks = await remarks_for(league, agent.id, orders)
    return show_page(
        league,
        request,
        "decision",
        agent=agent,
        agent_path=agent_path(request, agent.slug),
        decision=ShownDecision.of(found[0]),
        orders=[order_view(order, remarks, public=True) for order in orders],
    )
