"""/agents/{slug}: one agent's record, and its badge."""

from functools import partial

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from app.contract.inputs import Paged
from app.leaderboard.reviews import review_of
from app.leaderboard.standings import row_of
from app.operations.account import stored_account
from app.operations.agent_record import agent_view
from app.operations.decisions import decision_view
from app.operations.history import trade_page
from app.operations.journal import note_page
from app.operations.owners import sibling_views
from app.runtime.league import League
from app.scoring.evidence import CONFIRMING_EVIDENCE, LEAST_FIELD
from app.scoring.ranking import ranked_from_ms
from app.scoring.skill import Score
from app.store.queries.agent_queries import trade_counts
from app.store.queries.agents import Agent
from app.store.queries.journal import decisions_before
from app.store.queries.scores import results_before
from app.store.queries.trades.shown_trades import fills_of, latest_rs
from app.views.trading import order_view, remarks_for
from app.web.site.agents.badge import draw_badge
from app.web.site.agents.common import agent_path, drawn_once, named_agent
from app.web.site.agents.order_changes import changes_of
from app.web.site.charts import Point, drawdown_chart, evidence_chart, line_chart, r_chart, range_chart
from app.web.site.equity import curves_of
from app.web.site.pages import HEADERS, draw_page, phase_of, send_page
from app.web.site.verdicts import verdict
from app.web.site.view import whole_number

_TRADES = 20
_NOTES = 5
_DECISIONS = 3
_CHANGES = 3
_BARS = 80
_NIGHTS = 180
_EQUITY_POINTS = 300
_EVIDENCE_NEEDED = CONFIRMING_EVIDENCE * LEAST_FIELD


async def agent_page(league: League, request: Request) -> Response:
    return send_page(request, "agent", await _drawn(league, request))


async def agent_updates(league: League, request: Request) -> Response:
    """The page again, for an open one that keeps itself current. It counts as no visit."""
    return HTMLResponse(await _drawn(league, request), headers=HEADERS | {"x-robots-tag": "noindex"})


async def _drawn(league: League, request: Request) -> bytes:
    agent = await named_agent(league, request)
    paged = {name: whole_number(request.query_params.get(name)) for name in ("trades", "notes")}
    return await drawn_once(
        league, request, agent, ("agent", *paged.values()), partial(_draw, league, request, agent, paged)
    )


async def _draw(league: League, request: Request, agent: Agent, paged: dict[str, int | None]) -> bytes:
    read = league.database.read
    record = await agent_view(league, agent, recent_trades=0)
    trades = await trade_page(league, agent.id, _page(_TRADES, paged["trades"]))
    results = await read(results_before, agent.id, None, _NIGHTS)
    nights = [(night.cutoff_ms, result.score) for night, result in reversed(results)]
    ranged = [(at_ms, score) for at_ms, score in nights if score.skill is not None]
    curves = await curves_of(league, agent, record, _EQUITY_POINTS)
    rs = await read(latest_rs, agent.id, _BARS)
    trade_count = (await read(trade_counts, [agent.id])).get(agent.id, 0)
    scored = nights[-1][1].trades if nights else 0
    stored = await stored_account(league, agent.id)
    waiting = list(stored.account.orders.values())
    remarks = await remarks_for(league, agent.id, waiting)
    return draw_page(
        league,
        request,
        "agent",
        agent=record,
        capital=league.rules.joined_under(agent.id).capital,
        path=agent_path(request, agent.slug),
        siblings=await sibling_views(league, agent.id),
        review=await review_of(league, agent.id),
        trade_count=trade_count,
        scored_trades=scored,
        waiting=[order_view(order, remarks, public=True) for order in waiting],
        changes=await changes_of(league, agent.id, waiting, stored.head.seq, _CHANGES),
        verdict=verdict(record, trade_count, league.rules.scoring, scored=scored, is_over=phase_of(league) == "over"),
        charts={
            "equity": line_chart([("hold", curves.hold), ("first", curves.own)]),
            "drawdown": drawdown_chart(curves.own),
            "rs": r_chart(rs),
            "ranges": range_chart(*(_series(ranged, figure) for figure in ("skill", "average_r", "range_high"))),
            "evidence": evidence_chart(_series(nights, "evidence"), _EVIDENCE_NEEDED),
        },
        ranked_from_ms=ranked_from_ms(agent.joined_ms, league.rules),
        rs=rs,
        evidence_needed=_EVIDENCE_NEEDED,
        paged=paged,
        trades=trades,
        fills=await read(fills_of, agent.id, [trade.id for trade in trades.trades]),
        notes=await note_page(league, agent.id, _page(_NOTES, paged["notes"]), public=True),
        decisions=[decision_view(row) for row in await read(decisions_before, agent.id, None, _DECISIONS)],
    )


async def agent_badge(league: League, request: Request) -> Response:
    agent = await named_agent(league, request)
    row = await row_of(league, agent, (await stored_account(league, agent.id)).account)
    headers = HEADERS | {"cache-control": "max-age=600"}
    return Response(draw_badge(league, row), headers=headers, media_type="image/svg+xml")


def _page(limit: int, before: int | None) -> Paged:
    return Paged(limit=limit) if before is None else Paged(limit=limit, cursor=str(before))


def _series(nights: list[tuple[int, Score]], figure: str) -> list[Point]:
    return [(at_ms, value) for at_ms, score in nights if (value := getattr(score, figure)) is not None]
