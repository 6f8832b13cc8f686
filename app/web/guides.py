"""The documents that machines read."""

from starlette.routing import BaseRoute

from app.operations.league import League


def guide_routes(league: League) -> list[BaseRoute]:
    return []
