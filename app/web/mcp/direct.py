"""Hands a tool call of the revisions before 2026-07-28 straight to the SDK's server.

For those revisions the SDK's transport builds a session for every request, with several tasks and streams, which
costs more than the order does. For later ones it takes this same short way itself.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import anyio
from mcp.server.connection import Connection
from mcp.server.lowlevel import Server
from mcp.server.runner import ServerRunner, modern_error_data
from mcp.server.streamable_http import check_accept_headers
from mcp.shared.dispatcher import CallOptions
from mcp.shared.exceptions import NoBackChannelError
from mcp.shared.message import ServerMessageMetadata
from mcp.shared.transport_context import TransportContext
from mcp_types import DEFAULT_NEGOTIATED_VERSION, RequestId
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS
from starlette.requests import Request

_TRANSPORT = TransportContext(kind="streamable-http", can_send_request=False)


@dataclass
class _OneReply:
    """The SDK's `DispatchContext`, for a request whose only way back is its JSON reply."""

    request_id: RequestId | None
    message_metadata: ServerMessageMetadata
    transport: TransportContext = field(default_factory=lambda: _TRANSPORT)
    cancel_requested: anyio.Event = field(default_factory=anyio.Event)
    can_send_request: bool = False

    async def send_raw_request(
        self, method: str, params: Mapping[str, Any] | None, opts: CallOptions | None = None
    ) -> dict[str, Any]:
        raise NoBackChannelError(method)

    async def notify(self, method: str, params: Mapping[str, Any] | None, opts: CallOptions | None = None) -> None:
        pass

    async def progress(self, progress: float, total: float | None = None, message: str | None = None) -> None:
        pass


async def answer_directly(server: Server[Any], request: Request, message: Mapping[str, Any]) -> dict[str, Any] | None:
    """The JSON-RPC reply to a well-formed tool call. Anything else gets None, and is left to the transport."""
    headers, request_id = request.headers, message.get("id")
    revision = headers.get("mcp-protocol-version", DEFAULT_NEGOTIATED_VERSION)
    if not (
        revision in HANDSHAKE_PROTOCOL_VERSIONS
        and (message.get("jsonrpc"), message.get("method")) == ("2.0", "tools/call")
        and isinstance(message.get("params"), dict)
        and (type(request_id) is int or (type(request_id) is str and request_id.isascii()))
        and headers.get("content-type", "").partition(";")[0] == "application/json"
        and check_accept_headers(request)[0]
    ):
        return None
    runner = ServerRunner(server, Connection.from_envelope(revision, None, None), None)
    context = _OneReply(request_id, ServerMessageMetadata(request_context=request))
    try:
        outcome = {"result": await runner.on_request(context, "tools/call", message["params"])}
    except Exception as error:
        outcome = {"error": modern_error_data(error).model_dump(mode="json", exclude_none=True)}
    return {"jsonrpc": "2.0", "id": request_id, **outcome}
