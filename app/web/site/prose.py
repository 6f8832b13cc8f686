"""/rules and /privacy."""

from starlette.requests import Request
from starlette.responses import Response

from app.engine.times import DAY_MS
from app.jobs.retention import JOINING_KEPT_DAYS
from app.runtime.league import League
from app.scoring.evidence import CONFIRMING_EVIDENCE, LEAST_FIELD
from app.web.site.pages import show_page
from app.web.site.worked_trade import worked_trade
from app.web.terms import terms_of


async def rules_page(league: League, request: Request) -> Response:
    return show_page(
        league,
        request,
        "rules",
        least_field=LEAST_FIELD,
        confirming_evidence=CONFIRMING_EVIDENCE,
        walk_ins=league.walk_ins_per_day,
        worked=worked_trade(league.rules, league.singleton(terms_of).example.venue),
    )


async def privacy_page(league: League, request: Request) -> Response:
    return show_page(league, request, "privacy", source_kept_ms=JOINING_KEPT_DAYS * DAY_MS)
