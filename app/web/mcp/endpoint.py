"""Handles a request to /mcp before the SDK does: checks its origin and body, and identifies the caller."""

import json
from dataclasses import dataclass
from typing import Any, cast

from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from mcp_types import INVALID_REQUEST, PARSE_ERROR
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from app.access.call import Call
from app.access.callers import find_caller
from app.contract.errors import Unreadable, error_reply, retry_header, status_of
from app.engine.refusal import Code, Refusal
from app.operations.perform import database_away
from app.runtime.league import League
from app.store.db.database import StoreError
from app.web.bodies import json_fields, read_body, replaying
from app.web.calls import call_of
from app.web.mcp.direct import DirectCalls
from app.web.oauth.discovery import challenge
from app.web.origins import PREFLIGHT_HEADERS, check_origin, cors_headers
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
    """With `signed_in`, every request needs an access token."""

    def __init__(self, league: League, server: Server[Any], *, signed_in: bool = False) -> None:
        self._league = league
        self._direct = DirectCalls(server)
        self._signed_in = signed_in
        self.transport = StreamableHTTPSessionManager(
            server,
            # Any process can then answer any request, also after a restart, and a disconnect cancels no order.
            stateless=True,
            json_response=True,
            # Like REST, this answers under any host name. Origin is checked below.
            security_settings=TransportSecuritySettings(enable_dns_rebinding_protection=False),
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, headers = Request(scope), dict[str, str]()
        try:
            call = call_of(self._league, scope, "mcp")
            headers = call.headers
            if origin := request.headers.get("origin"):
                is_public = self._league.settings.public_url is not None
                check_origin(origin, call.base_url, is_public=is_public)
                headers.update(cors := cors_headers(origin, is_public=is_public))
                if cors and scope["method"] == "OPTIONS":
                    await Response(status_code=204, headers=cors | PREFLIGHT_HEADERS)(scope, receive, send)
                    return
            if self._signed_in:
                await _check_token(call)
            _check_method(scope, call)
            body = await read_body(scope, receive)
            tool_call, arguments = _take_arguments(body)
        except Refusal as refusal:
            await _send_refusal(send, refusal, headers)
            return
        scope[_REQUEST] = McpRequest(call, arguments)
        if tool_call is not None:
            if (reply := await self._direct.answer(request, tool_call)) is not None:
                await send_json(send, 200, reply, headers)
                return
            body = json.dumps(tool_call).encode()

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update({"cache-control": "no-store"} | headers)
            await send(message)

        await self.transport.handle_request(scope, replaying(body, receive), send_with_headers)


async def _check_token(call: Call) -> None:
    """A bad token counts towards no block: a chat client's users share its address, and their tokens expire."""
    call.is_signed_in = True
    try:
        call.caller = await find_caller(call)
    except StoreError:
        raise database_away() from None
    if call.caller is None:
        call.headers["www-authenticate"] = challenge(call.base_url, has_token=call.key is not None)
        message = "That is no valid access token." if call.key else "Sign in with OAuth to use this address."
        raise Refusal(
            Code.UNAUTHORIZED, message, hint=f"To use an agent's key instead, connect to {call.base_url}/mcp."
        )


def _check_method(scope: Scope, call: Call) -> None:
    if scope["method"] != "POST":
        call.headers["allow"] = "POST"
        hint = f"Give this address to an MCP client as a Streamable HTTP server, or read {call.base_url}/llms.txt."
        raise Unreadable(405, "This MCP server keeps no sessions or streams, and takes only POST.", hint)


def _take_arguments(body: bytes) -> tuple[dict[str, Any] | None, _Fields]:
    """Splits a tool call from its arguments, so that the SDK can neither alter them nor log a key."""
    fields = dict(json_fields(body))
    if fields.get("method") != "tools/call":
        return None, []
    try:
        message = json.loads(body, strict=False)
    except (ValueError, RecursionError):
        raise Unreadable(400, "The body holds a number that is too long, or is nested too deeply.") from None
    if arguments := _fields_of(dict(_fields_of(fields.get("params"))).get("arguments")):
        del message["params"]["arguments"]
    return message, arguments


def _fields_of(value: object) -> _Fields:
    return getattr(value, "pairs", [])


async def _send_refusal(send: Send, refusal: Refusal, headers: dict[str, str]) -> None:
    status, reply = status_of(refusal), error_reply(refusal)
    headers |= retry_header(reply.error.retry_after_s)
    error = {"code": PARSE_ERROR if status == 400 else INVALID_REQUEST, "message": refusal.message, "data": reply}
    await send_json(send, status, {"jsonrpc": "2.0", "id": None, "error": error}, headers)
