"""The operator's page."""

from starlette.routing import BaseRoute

from app.operations.league import League


def operator_routes(league: League) -> list[BaseRoute]:
    return []
