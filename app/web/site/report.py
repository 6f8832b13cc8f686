"""/report: a contest's result, or its last scoring until there is one, and its data."""

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from app.leaderboard.results import results_of
from app.operations.leaderboard import read_leaderboard
from app.runtime.league import League
from app.store.queries.nights import latest_night
from app.web.calls import base_url
from app.web.site.pages import draw_page, send_page
from app.web.site.race import RUNNERS, race_of
from app.web.site.reuse import Drawings
from app.web.site.scales import range_scale
from app.web.site.verdicts import tie_break, told_apart, verdict
from app.web.site.view import View
from app.web.terms import terms_of

_MOST_ROWS = 100


async def report_page(league: League, request: Request) -> Response:
    if not league.rules.is_contest:
        raise HTTPException(404)
    key = (base_url(league.settings, request.scope), "report")
    return send_page(request, "report", await league.singleton(Drawings).get(key, lambda: _draw(league, request)))


async def _draw(league: League, request: Request) -> bytes:
    night = await league.database.read(latest_night)
    is_final = night is not None and night.is_final(league.rules)
    results = [] if night is None else await league.database.read(results_of, league.rules, night, _MOST_ROWS + 1)
    lines = results[:_MOST_ROWS]
    # The leaderboard is current, so it agrees with these lines only once nothing changes any more.
    race = await race_of(league, (await read_leaderboard(league, View().rows(0, RUNNERS))).ranked) if is_final else None
    terms, ranked = league.singleton(terms_of), [line for line in results if line.rank]
    figures = [getattr(line, terms.figure.field) for line in ranked]
    return draw_page(
        league,
        request,
        "report",
        as_of=None if night is None else night.cutoff_ms,
        is_final=is_final,
        lines=lines,
        is_cut=len(results) > len(lines),
        scale=range_scale(end for line in lines for end in (line.skill, line.range_high)),
        verdict=verdict(lines[0], lines[0].trades, league.rules.scoring, is_over=is_final) if lines else None,
        race=race,
        tie=tie_break(ranked, terms),
        tied=sum(figure == figures[0] for figure in figures),
        top_figures=told_apart(figures[0], figures[:2][-1], "R" if terms.by_skill else "%") if figures else None,
    )
