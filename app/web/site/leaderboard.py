"""/: who leads and how sure that is, the leaderboard, and the latest trades."""

import asyncio

from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response

from app.engine.times import DAY_MS, NEVER_MS, floor_ms
from app.operations.leaderboard import LeaderboardLine, LeaderboardPage, read_leaderboard
from app.runtime.league import League
from app.web.calls import base_url
from app.web.site.charts import sparkline
from app.web.site.feed import latest_trades
from app.web.site.pages import draw_page, phase_of, send_page
from app.web.site.race import RUNNERS, race_of
from app.web.site.reuse import Drawings
from app.web.site.scales import range_scale
from app.web.site.verdicts import lead_of
from app.web.site.view import LONGEST_SEARCH, PAGE_ROWS, SORTS, View
from app.web.terms import terms_of

_NEWCOMERS = 5


async def leaderboard_page(league: League, request: Request) -> Response:
    view = View.of(request.scope["query_string"])
    key = (base_url(league.settings, request.scope), view)
    return send_page(
        request, "leaderboard", await league.singleton(Drawings).get(key, lambda: _draw(league, request, view))
    )


async def _draw(league: League, request: Request, view: View) -> bytes:
    terms = league.singleton(terms_of)
    # Flags concern only the skill score, and a finished contest's winner is rank 1, flagged or not.
    skips_flagged = terms.by_skill and phase_of(league) != "over"
    rows = view.rows((view.page - 1) * PAGE_ROWS, PAGE_ROWS)
    everyone, top, shown, recent = await asyncio.gather(
        read_leaderboard(league, View(group=view.group).rows(0, 1)),
        read_leaderboard(league, View(group=view.group, hide_flagged=skips_flagged).rows(0, RUNNERS)),
        read_leaderboard(league, rows, ranked_first=False, reverse=view.reverse),
        latest_trades(league),
    )
    agents = everyone.ranked_count + everyone.sampling_count
    if view.group is None:
        league.singleton(Drawings).agents = agents
    newcomers = await _newcomers(league, view, shown)
    lines, matches = (*shown.lines, *newcomers), shown.ranked_count + shown.sampling_count
    midnight_ms = floor_ms(league.clock.now_ms(), DAY_MS) + DAY_MS
    return draw_page(
        league,
        request,
        "leaderboard",
        view=view,
        sorts=SORTS,
        longest_search=LONGEST_SEARCH,
        any_agents=agents > 0,
        any_ranked=everyone.ranked_count > 0,
        lead=lead_of(
            league.rules, terms, top.ranked, everyone.lines, is_final=shown.is_final, in_group=bool(view.group)
        ),
        rows=[line.row for line in shown.lines],
        newcomers=[line.row for line in newcomers],
        sparks={line.row.slug: sparkline(line.sparkline) for line in lines},
        scale=range_scale(end for line in lines for end in (line.row.skill, line.row.range_high)),
        flags_shown={flag for line in lines for flag in line.row.flags + line.row.cautions},
        candidates=(shown.candidates, shown.candidates_by_luck),
        matches=matches,
        pages=-(-matches // PAGE_ROWS),
        as_of=shown.as_of_ms,
        is_final=shown.is_final,
        next_scoring_ms=min(midnight_ms, league.rules.dates.end_ms or NEVER_MS),
        feeds=league.market_data.venues(),
        race=await race_of(league, top.ranked if terms.by_skill else top.ranked + top.sampling),
        recent=recent,
    )


async def _newcomers(league: League, view: View, shown: LeaderboardPage) -> list[LeaderboardLine]:
    """The newest agents, if the first page would not otherwise show them."""
    if view.page > 1 or view.search or view.sort != "rank" or len(shown.sampling) == shown.sampling_count:
        return []
    newest = await read_leaderboard(league, replace(view, sort="joined").rows(shown.ranked_count, _NEWCOMERS))
    listed = {line.agent.id for line in shown.sampling}
    return [line for line in newest.sampling if line.agent.id not in listed]
