"""Serves a practice run's address: the league's own API and MCP tools, and the run's guide and pages."""

from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.practice.runs import PATH, Runs
from app.runtime.league import League
from app.web.calls import RUN_TOKEN, call_of
from app.web.guides import guide_routes
from app.web.mcp import run_mcp_app
from app.web.site import site_error_handlers, site_routes
from app.web.stream import PATH as STREAM_PATH
from app.web.stream import stream_routes

# The address is a secret, so no other site, search engine or cache gets it.
_PRIVATE = {"referrer-policy": "no-referrer", "x-robots-tag": "noindex, nofollow", "cache-control": "no-store"}


class RunAddresses:
    """Passes every other request to `live`."""

    def __init__(self, league: League, live: ASGIApp) -> None:
        self._league = league
        self._live = live
        self._mcp = Starlette(routes=[Route(*each) for each in league.singleton(run_mcp_app).paths().items()])
        self._pages = Starlette(exception_handlers=site_error_handlers(league))
        # In place of its routes, so that a refusal becomes an error page.
        self._pages.router.default = self._serve_page

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not scope.get("path", "").startswith(f"{PATH}/"):
            await self._live(scope, receive, send)
            return
        token, _, rest = scope["path"].removeprefix(f"{PATH}/").partition("/")
        path = f"/{rest}"
        # An operation enters its run by itself, so those routes are the live league's.
        is_operation = path.startswith("/api/") and path != STREAM_PATH
        app = self._live if is_operation else self._mcp if path in ("/mcp", "/mcp/") else self._pages
        await app({**scope, "path": path, RUN_TOKEN: token or "none"}, receive, send)

    async def _serve_page(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_privately(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_PRIVATE)
            await send(message)

        run = await self._league.singleton(Runs).enter(call_of(self._league, scope, "site"))
        root = f"{PATH}/{run.head.token}"
        path = f"/agents/{run.agent.slug}" if scope["path"] == "/" else scope["path"]
        scope = {**scope, "root_path": root, "path": root + path, RUN_TOKEN: None}
        await run.league.singleton(_own_routes)(scope, receive, send_privately)


def _own_routes(league: League) -> ASGIApp:
    pages = [route for route in site_routes(league) if isinstance(route, Route) and route.path.startswith("/agents/")]
    routes = [*stream_routes(league), *guide_routes(league), *pages]
    return Starlette(routes=routes, exception_handlers=site_error_handlers(league))
