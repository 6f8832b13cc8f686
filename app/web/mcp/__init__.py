"""The operations as MCP tools."""

import asyncio

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from starlette.routing import BaseRoute, Route

from app.runtime.league import League
from app.web.mcp.endpoint import Endpoint
from app.web.mcp.reading import RUN_INSTRUCTIONS
from app.web.mcp.server import mcp_server


class McpApp:
    def __init__(self, league: League, instructions: str | None = None) -> None:
        self._manager = StreamableHTTPSessionManager(
            mcp_server(league, instructions),
            # Any process can then answer any request, also after a restart, and a disconnect cancels no order.
            stateless=True,
            json_response=True,
            # Like REST, this answers under any host name. The endpoint checks Origin itself.
            security_settings=TransportSecuritySettings(enable_dns_rebinding_protection=False),
        )
        self._endpoint = Endpoint(league, self._manager.handle_request)

    def routes(self) -> list[BaseRoute]:
        # Many clients follow no redirect, and behind a proxy its address could be wrong.
        return [Route("/mcp", self._endpoint), Route("/mcp/", self._endpoint)]

    async def run(self) -> None:
        """Must be running for the routes to answer."""
        async with self._manager.run():
            await asyncio.Event().wait()


def run_mcp_app(league: League) -> McpApp:
    """The same tools at every practice run's address."""
    return McpApp(league, RUN_INSTRUCTIONS)
