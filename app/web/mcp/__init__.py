"""The operations as MCP tools: at /mcp with a key as an argument, and at /mcp/account behind OAuth."""

import asyncio
from collections.abc import Mapping
from contextlib import AsyncExitStack

from app.runtime.league import League
from app.web.mcp.endpoint import Endpoint
from app.web.mcp.reading import RUN_INSTRUCTIONS, instructions
from app.web.mcp.server import mcp_server
from app.web.oauth.discovery import RESOURCE_PATH


class McpApp:
    def __init__(self, endpoints: Mapping[str, Endpoint]) -> None:
        self._endpoints = endpoints

    def paths(self) -> dict[str, Endpoint]:
        # Many clients follow no redirect, and behind a proxy its address could be wrong.
        return {path + slash: endpoint for path, endpoint in self._endpoints.items() for slash in ("", "/")}

    async def run(self) -> None:
        """Must be running for the endpoints to answer."""
        async with AsyncExitStack() as running:
            for endpoint in self._endpoints.values():
                await running.enter_async_context(endpoint.transport.run())
            await asyncio.Event().wait()


def live_mcp_app(league: League) -> McpApp:
    with_key = mcp_server(league, instructions(league))
    signed_in = mcp_server(league, instructions(league, signed_in=True), signed_in=True)
    return McpApp({"/mcp": Endpoint(league, with_key), RESOURCE_PATH: Endpoint(league, signed_in, signed_in=True)})


def run_mcp_app(league: League) -> McpApp:
    """The same tools at every practice run's address."""
    return McpApp({"/mcp": Endpoint(league, mcp_server(league, RUN_INSTRUCTIONS))})
