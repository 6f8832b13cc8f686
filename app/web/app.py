"""The league as one ASGI application."""

from starlette.applications import Starlette
from starlette.types import ASGIApp

from app.runtime.league import League
from app.web.guides import guide_routes
from app.web.health import health_routes, status_route
from app.web.listings import listing_routes
from app.web.mcp import live_mcp_app
from app.web.metrics import metrics_routes
from app.web.oauth.routes import oauth_routes
from app.web.operator import operator_routes
from app.web.practice import RunAddresses
from app.web.rest import RestApi, no_such_route
from app.web.site import site_error_handlers, site_routes
from app.web.stream import stream_routes


def create_app(league: League) -> ASGIApp:
    routes = [
        *stream_routes(league),
        no_such_route(),
        *oauth_routes(league),
        *health_routes(league),
        status_route(league),
        *metrics_routes(league),
        *site_routes(league),
        *guide_routes(league),
        *listing_routes(league),
        *operator_routes(league),
    ]
    others = Starlette(routes=routes, exception_handlers=site_error_handlers(league))
    return RunAddresses(league, RestApi(league, league.singleton(live_mcp_app).paths(), others))


def create_health_app(league: League) -> Starlette:
    """For the roles that serve no agents and no visitors."""
    return Starlette(routes=[*health_routes(league), *metrics_routes(league)])
