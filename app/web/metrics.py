"""Prometheus metrics."""

from starlette.routing import BaseRoute

from app.operations.league import League


def metrics_routes(league: League) -> list[BaseRoute]:
    return []
