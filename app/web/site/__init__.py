"""The public site."""

from typing import Any

from starlette.routing import BaseRoute

from app.operations.league import League


def site_routes(league: League) -> list[BaseRoute]:
    return []


def site_error_handlers(league: League) -> dict[Any, Any]:
    return {}
