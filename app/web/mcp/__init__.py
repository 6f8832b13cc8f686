"""The operations as MCP tools."""

from contextlib import AbstractAsyncContextManager, nullcontext

from starlette.routing import BaseRoute

from app.operations.league import League


class McpDoor:
    def __init__(self, league: League) -> None:
        self._league = league

    def routes(self) -> list[BaseRoute]:
        return []

    def running(self) -> AbstractAsyncContextManager[None]:
        return nullcontext()
