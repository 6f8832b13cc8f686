"""/: who leads and how sure that is, the leaderboard, and the latest trades."""

import asyncio

from msgspec import Struct
from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from app.contract.standings import Row
from app.contract.trading import TradeView
from app.engine.times import DAY_MS, floor_ms
from app.operations.leaderboard import BoardPage, Line, board_page
from app.operations.league import League
from app.operations.views import trade_view
from app.store.shown_trades import recent_trades
from app.web.calls import base_url
from app.web.site.charts import Chart, line_chart, sparkline
from app.web.site.equity import curves_of
from app.web.site.pages import HEADERS, Templates, draw_page, send_page
from app.web.site.reuse import Drawings
from app.web.site.scales import range_scale
from app.web.site.verdicts import headline, verdict
from app.web.site.view import LONGEST_SEARCH, PAGE_ROWS, SORTS, View

_LEADER_STYLES = ("first", "second", "third")
_RACE_POINTS = 150
_NEWCOMERS = 5
_RECENT_TRADES = 6


class _Race(Struct, frozen=True):
    chart: Chart
    leaders: list[tuple[str, Row]]
    since_ms: int
    hold_pct: float | None


async def leaderboard_page(league: League, request: Request) -> Response:
    view = View.of(request.scope["query_string"])
    key = (base_url(league.settings, request.scope), view)
    return send_page(request, "leaderboard", await league.part(Drawings).get(key, lambda: _draw(league, request, view)))


async def recent_trades_list(league: League, request: Request) -> Response:
    async def draw() -> bytes:
        return league.part(Templates).render("recent.html", recent=await _recent(league))

    return HTMLResponse(await league.part(Drawings).get("recent", draw), headers=HEADERS | {"x-robots-tag": "noindex"})


async def _draw(league: League, request: Request, view: View) -> bytes:
    everyone, unflagged, shown, recent = await asyncio.gather(
        board_page(league, View().rows(0, 0)),
        board_page(league, View(hide_flagged=True).rows(0, len(_LEADER_STYLES))),
        board_page(league, view.rows((view.page - 1) * PAGE_ROWS, PAGE_ROWS)),
        _recent(league),
    )
    agents = league.part(Drawings).agents = everyone.ranked_count + everyone.sampling_count
    newcomers = await _newcomers(league, view, shown)
    leader = unflagged.ranked[0].row if unflagged.ranked else None
    ranked, matches = [line.row for line in shown.ranked], shown.ranked_count + shown.sampling_count
    return draw_page(
        league,
        request,
        "leaderboard",
        view=view,
        sorts=SORTS,
        longest_search=LONGEST_SEARCH,
        any_agents=agents > 0,
        any_ranked=everyone.ranked_count > 0,
        leader=leader,
        headline=leader and headline(leader),
        leader_verdict=leader and verdict(leader, leader.trades, league.rules.scoring),
        ranked=ranked,
        sampling=[line.row for line in shown.sampling],
        newcomers=[line.row for line in newcomers],
        sparks={line.row.slug: sparkline(line.sparkline) for line in (*shown.ranked, *shown.sampling, *newcomers)},
        scale=range_scale(end for row in ranked for end in (row.skill, row.range_high)),
        flags_shown={flag for row in ranked for flag in row.flags},
        matches=matches,
        pages=-(-matches // PAGE_ROWS),
        as_of=shown.as_of_ms,
        next_scoring_ms=floor_ms(league.clock.now_ms(), DAY_MS) + DAY_MS,
        feeds=league.board.venues(),
        race=await _race(league, unflagged.ranked),
        recent=recent,
    )


async def _newcomers(league: League, view: View, shown: BoardPage) -> list[Line]:
    """The latest to join, where the first page would otherwise end before it reached them."""
    if view.page > 1 or view.search or len(shown.sampling) == shown.sampling_count:
        return []
    newest = await board_page(league, replace(view, sort="joined").rows(shown.ranked_count, _NEWCOMERS))
    listed = {line.agent.id for line in shown.sampling}
    return [line for line in newest.sampling if line.agent.id not in listed]


async def _race(league: League, leaders: list[Line]) -> _Race | None:
    if not leaders:
        return None
    curves = await asyncio.gather(*(curves_of(league, line.agent, line.row, _RACE_POINTS) for line in leaders))
    eldest, its_curves = min(zip(leaders, curves, strict=True), key=lambda pair: pair[0].agent.joined_ms)
    lines = [(style, each.own) for style, each in zip(_LEADER_STYLES, curves, strict=False)]
    if (chart := line_chart([("hold", its_curves.hold), *reversed(lines)])) is None:
        return None
    rows = [(style, line.row) for style, line in zip(_LEADER_STYLES, leaders, strict=False)]
    return _Race(chart, rows, eldest.agent.joined_ms, its_curves.hold[-1][1] if its_curves.hold else None)


async def _recent(league: League) -> list[tuple[str, str, TradeView]]:
    recent = await league.database.read(recent_trades, _RECENT_TRADES)
    return [(each.slug, each.name, trade_view(each.trade, each.remarks)) for each in recent]
