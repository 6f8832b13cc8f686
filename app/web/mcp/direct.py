"""Hands a well-formed tool call straight to the SDK's server, which validates it and shapes its result.

The SDK's HTTP transport costs more than an order does: before the revision of 2026-07-28 it builds a whole session
for every request. It still answers everything else, and every call that is at fault.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import anyio
from mcp.server.connection import Connection
from mcp.server.lowlevel import Server
from mcp.server.runner import ServerRunner, modern_error_data
from mcp.shared.dispatcher import CallOptions
from mcp.shared.exceptions import NoBackChannelError
from mcp.shared.inbound import InboundModernRoute, classify_inbound_request
from mcp.shared.message import ServerMessageMetadata
from mcp.shared.transport_context import TransportContext
from mcp_types import DEFAULT_NEGOTIATED_VERSION, INVALID_PARAMS, RequestId
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS
from starlette.requests import Request

_TRANSPORT = TransportContext(kind="streamable-http", can_send_request=False)


@dataclass
class _OneReply:
    """The SDK's `DispatchContext`, for a request whose only way back is its JSON reply."""

    request_id: RequestId | None
    message_metadata: ServerMessageMetadata
    transport: TransportContext
    cancel_requested: anyio.Event
    can_send_request: bool = False

    async def send_raw_request(
        self, method: str, params: Mapping[str, Any] | None, opts: CallOptions | None = None
    ) -> dict[str, Any]:
        raise NoBackChannelError(method)

    async def notify(self, method: str, params: Mapping[str, Any] | None, opts: CallOptions | None = None) -> None:
        pass

    async def progress(self, progress: float, total: float | None = None, message: str | None = None) -> None:
        pass


class DirectCalls:
    def __init__(self, server: Server[Any]) -> None:
        self._server = server
        self._never = anyio.Event()
        # A stateless server knows nothing of these revisions' clients, so they can share a connection.
        self._anonymous = {each: Connection.from_envelope(each, None, None) for each in HANDSHAKE_PROTOCOL_VERSIONS}

    async def answer(self, request: Request, message: dict[str, Any]) -> dict[str, Any] | None:
        """The JSON-RPC reply. With None, nothing has been done, and the call is left to the transport."""
        request_id, params = message.get("id"), message.get("params")
        has_id = type(request_id) is int or (type(request_id) is str and request_id.isascii())
        if not (has_id and message.get("jsonrpc") == "2.0" and isinstance(params, dict)):
            return None
        if (connection := self._connection(request, message)) is None:
            return None
        context = _OneReply(request_id, ServerMessageMetadata(request_context=request), _TRANSPORT, self._never)
        try:
            result = await ServerRunner(self._server, connection, None).on_request(context, "tools/call", params)
        except Exception as failure:
            if (error := modern_error_data(failure)).code == INVALID_PARAMS:
                return None
            return {"jsonrpc": "2.0", "id": request_id, "error": error.model_dump(mode="json", exclude_none=True)}
        return {"jsonrpc": "2.0", "id": request_id, "result": result}

    def _connection(self, request: Request, message: dict[str, Any]) -> Connection | None:
        lines = request.headers.items()
        headers = dict(lines)
        if not (
            len(headers) == len(lines)
            and headers.get("content-type", "").partition(";")[0] == "application/json"
            and "application/json" in headers.get("accept", "").replace(" ", "").split(",")
        ):
            return None
        if (known := self._anonymous.get(headers.get("mcp-protocol-version", DEFAULT_NEGOTIATED_VERSION))) is not None:
            return known
        route = classify_inbound_request(message, headers=headers)
        if not isinstance(route, InboundModernRoute):
            return None
        return Connection.from_envelope(route.protocol_version, route.client_info, route.client_capabilities)
