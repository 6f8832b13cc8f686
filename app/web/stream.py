"""An agent's events over a socket."""

from starlette.routing import BaseRoute

from app.operations.league import League


def stream_routes(league: League) -> list[BaseRoute]:
    return []
