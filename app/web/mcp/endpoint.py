"""Handles a request to /mcp before the SDK does: checks its origin and body, and identifies the caller."""

import json
from dataclasses import dataclass
from typing import Any, cast

from mcp.server.context import ServerRequestContext
from mcp_types import INVALID_REQUEST, PARSE_ERROR
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.access.call import Call
from app.contract.errors import Unreadable, error_reply, retry_header, status_of
from app.engine.refusal import Refusal
from app.runtime.league import League
from app.web.bodies import json_fields, read_body
from app.web.calls import call_of
from app.web.mcp.origins import PREFLIGHT_HEADERS, check_origin, cors_headers
from app.web.rest import send_json

_REQUEST = "league.visit"

_Fields = list[tuple[str, object]]


@dataclass(frozen=True)
class McpRequest:
    """`arguments` are a tool call's raw arguments: no number has passed through a float, and none is dropped."""

    call: Call
    arguments: _Fields


def mcp_request_of(context: ServerRequestContext[Any]) -> McpRequest:
    return cast(McpRequest, cast(Request, context.request).scope[_REQUEST])


class Endpoint:
    def __init__(self, league: League, transport: ASGIApp) -> None:
        self._league = league
        self._transport = transport

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers: dict[str, str] = {}
        try:
            call = call_of(self._league, scope, "mcp")
            headers = call.headers
            origin, is_public = Headers(scope=scope).get("origin", ""), self._league.settings.public_url is not None
            check_origin(origin, call.base_url, is_public=is_public)
            headers.update(cors := cors_headers(origin, is_public=is_public))
            if cors and scope["method"] == "OPTIONS":
                await Response(status_code=204, headers=cors | PREFLIGHT_HEADERS)(scope, receive, send)
                return
            _check_method(scope, call)
            body, arguments = _take_arguments(await read_body(scope, receive))
        except Refusal as refusal:
            await _send_refusal(send, refusal, headers)
            return
        unread = [{"type": "http.request", "body": body}]

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update({"cache-control": "no-store"} | headers)
            await send(message)

        await self._transport({**scope, _REQUEST: McpRequest(call, arguments)}, receive_again, send_with_headers)


def _check_method(scope: Scope, call: Call) -> None:
    if scope["method"] != "POST":
        call.headers["allow"] = "POST"
        hint = f"Give this address to an MCP client as a Streamable HTTP server, or read {call.base_url}/llms.txt."
        raise Unreadable(405, "This MCP server keeps no sessions or streams, and takes only POST.", hint)


def _take_arguments(body: bytes) -> tuple[bytes, _Fields]:
    """Removes a tool's arguments from the message, so that the SDK can neither alter them nor log a key."""
    params = _fields_of(dict(json_fields(body)).get("params"))
    arguments = _fields_of(dict(params).get("arguments"))
    if not arguments:
        return body, []
    try:
        message = json.loads(body, strict=False)
    except (ValueError, RecursionError):
        raise Unreadable(400, "The body holds a number that is too long, or is nested too deeply.") from None
    del message["params"]["arguments"]
    return json.dumps(message).encode(), arguments


def _fields_of(value: object) -> _Fields:
    return getattr(value, "pairs", [])


async def _send_refusal(send: Send, refusal: Refusal, headers: dict[str, str]) -> None:
    status, reply = status_of(refusal), error_reply(refusal)
    headers |= retry_header(reply.error.retry_after_s)
    error = {"code": PARSE_ERROR if status == 400 else INVALID_REQUEST, "message": refusal.message, "data": reply}
    await send_json(send, status, {"jsonrpc": "2.0", "id": None, "error": error}, headers)
