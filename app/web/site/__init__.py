"""The public site."""

import inspect
from collections.abc import Awaitable, Callable
from functools import lru_cache, partial

from slowapi import Limiter
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route

from app.access.keys import address_hmac
from app.access.pacing import ReaderPacing
from app.runtime.league import League
from app.web.calls import client_address
from app.web.site.agents.compare import compare_page
from app.web.site.agents.decisions import decisions_page, one_decision_page
from app.web.site.agents.record import agent_badge, agent_page, agent_updates
from app.web.site.agents.trade import trade_page
from app.web.site.assets import Assets, asset_url
from app.web.site.consent import consent_page
from app.web.site.errors import site_error_handlers
from app.web.site.feed import feed_list
from app.web.site.joining import join_by_form, join_page
from app.web.site.leaderboard import leaderboard_page
from app.web.site.owner import owner_page
from app.web.site.page_counts import PAGE_COUNTS_URI
from app.web.site.prose import privacy_page, rules_page
from app.web.site.reference import reference_page
from app.web.site.report import report_page
from app.web.site.visits import PIXEL_PATH, count_visit

__all__ = ["site_error_handlers", "site_routes"]

_Page = Callable[[League, Request], Awaitable[Response]]

_ADDRESSES_REMEMBERED = 4096


def site_routes(league: League) -> list[BaseRoute]:
    salted = lru_cache(_ADDRESSES_REMEMBERED)(lambda address: address_hmac(league.secret, address))

    def visitor(request: Request) -> str:
        return salted(client_address(request.scope, league.settings))

    # slowapi inspects this signature at every request, and caching it is several times quicker.
    visitor.__dict__["__signature__"] = inspect.signature(visitor)
    limiter = Limiter(visitor, storage_uri=PAGE_COUNTS_URI, key_style="endpoint")

    def route(path: str, page: _Page, *methods: str, allowance: str = "pages") -> Route:
        async def endpoint(request: Request) -> Response:
            if request.method == "POST" or allowance == "visits":
                return await page(league, request)
            async with league.singleton(ReaderPacing).throttle(visitor(request)):
                return await page(league, request)

        # slowapi keys its limits by the function's name.
        endpoint.__name__ = page.__name__
        limited = limiter.shared_limit(league.settings.address_rate, allowance)(endpoint)
        return Route(path, limited, methods=["GET", *methods])

    return [
        route("/", leaderboard_page),
        route("/agents/{slug}", agent_page),
        route("/agents/{slug}/badge.svg", agent_badge),
        route("/agents/{slug}/trades/{id}", trade_page),
        route("/agents/{slug}/decisions", decisions_page),
        route("/agents/{slug}/decisions/{id}", one_decision_page),
        route("/compare", compare_page),
        route("/report", report_page),
        route("/join", join_page),
        # Joining applies the API's limits itself, and a refusal there keeps what was typed.
        Route("/join", partial(join_by_form, league), methods=["POST"]),
        route("/owner", owner_page, "POST"),
        route("/authorize", consent_page, "POST"),
        route("/rules", rules_page),
        route("/reference", reference_page),
        route("/privacy", privacy_page),
        # A page's own background requests must not use up the visitor's limit on pages.
        route("/recent-trades", feed_list, allowance="updates"),
        route("/agents/{slug}/updates", agent_updates, allowance="updates"),
        route(PIXEL_PATH, count_visit, allowance="visits"),
        Route("/favicon.ico", RedirectResponse(asset_url("mark.png"))),
        Mount("/static", Assets()),
    ]
