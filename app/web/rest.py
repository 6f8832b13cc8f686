"""The REST routes, made from the operations. They are plain ASGI, because this is the order path."""

import asyncio
import logging
from collections.abc import Iterator, Mapping
from urllib.parse import parse_qsl

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import BaseRoute, Route, compile_path
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.access.call import Call
from app.contract.errors import Unreadable, error_reply, retry_header, status_of
from app.contract.fields import shown
from app.engine.codec import encode
from app.engine.refusal import Code, Refusal
from app.exports.downloads import Download, Downloads
from app.operations.operation import Operation
from app.operations.perform import perform
from app.operations.registry import OPERATIONS
from app.runtime.league import League
from app.web.bodies import json_fields, read_body
from app.web.calls import call_of
from app.web.site.errors import refusal_page

log = logging.getLogger(__name__)

# A client that reads nothing for this long is disconnected.
LONGEST_STALL_S = 30

_ALWAYS = {"x-content-type-options": "nosniff", "cache-control": "no-store"}
_JSON_HEADERS = [(b"content-type", b"application/json"), *((k.encode(), v.encode()) for k, v in _ALWAYS.items())]


class RestApi:
    """Serves the paths of the operations and of MCP itself, and passes every other request to `others`.

    Operations handle their own errors, and Starlette's middleware and router would cost a tenth of an order's time.
    """

    def __init__(self, league: League, mcp: Mapping[str, ASGIApp], others: ASGIApp) -> None:
        by_path: dict[str, dict[str, Operation]] = {}
        # Patterns are tried in order, so those of the commands come first.
        for operation in sorted(OPERATIONS, key=lambda each: not each.writes):
            for path in operation.paths:
                by_path.setdefault(path, {})[operation.method] = operation
        endpoints = {path: _Endpoint(league, methods) for path, methods in by_path.items()}
        self._fixed = dict(mcp)
        self._fixed.update((path, endpoint) for path, endpoint in endpoints.items() if "{" not in path)
        self._patterned = [(compile_path(path)[0], endpoint) for path, endpoint in endpoints.items() if "{" in path]
        self._others = others

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._route(scope)(scope, receive, send)

    def _route(self, scope: Scope) -> ASGIApp:
        if scope["type"] == "http" and (path := scope["path"]).startswith(("/api/", "/mcp")):
            if endpoint := self._fixed.get(path):
                return endpoint
            for pattern, endpoint in self._patterned:
                if match := pattern.fullmatch(path):
                    scope["path_params"] = match.groupdict()
                    return endpoint
        return self._others


def no_such_route() -> BaseRoute:
    return Route("/api/{rest:path}", _NoSuchRoute())


class _Endpoint:
    def __init__(self, league: League, operations: Mapping[str, Operation]) -> None:
        self._league = league
        self._operations = operations

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        call: Call | None = None
        try:
            call = call_of(self._league, scope, "rest")
            operation = self._operation(scope["method"], call)
            body = await read_body(scope, receive) if operation.writes else b""
            reply = await perform(operation, call, _fields(scope, body))
        except Refusal as refusal:
            await _refuse(self._league, scope, receive, send, refusal, call.headers if call else {})
        except Exception:
            log.exception("A request to %s failed", next(iter(self._operations.values())).paths[0])
            failure = Refusal(Code.UNAVAILABLE, "The server met an error of its own, which has been logged.")
            await send_json(send, 500, error_reply(failure), {})
        else:
            if isinstance(reply, Download):
                await send_download(reply, call, scope, receive, send)
            else:
                await send_json(send, call.status or operation.status, reply, call.headers)

    def _operation(self, method: str, call: Call) -> Operation:
        if (operation := self._operations.get("GET" if method == "HEAD" else method)) is None:
            call.headers["allow"] = allowed = ", ".join(self._operations)
            raise Unreadable(405, f"This route does not take {shown(method)}.", f"It takes {allowed}.")
        return operation


class _NoSuchRoute:
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        hint = "/llms.txt and /openapi.json list the routes. None ends in a slash."
        await send_refusal(send, Refusal(Code.NOT_FOUND, "There is no such route.", hint=hint), {})


def _fields(scope: Scope, body: bytes) -> Iterator[tuple[str, object]]:
    if "path_params" in scope:
        yield from scope["path_params"].items()
    if query := scope["query_string"]:
        yield from parse_qsl(query.decode(errors="replace"), keep_blank_values=True)
    yield from json_fields(body)


async def send_download(download: Download, call: Call, scope: Scope, receive: Receive, send: Send) -> None:
    headers = _ALWAYS | call.headers
    if download.filename is not None:
        headers["content-disposition"] = f'attachment; filename="{download.filename}"'
    if isinstance(download.chunks, bytes):
        await Response(download.chunks, media_type=download.media_type, headers=headers)(scope, receive, send)
        return

    async def send_in_time(message: Message) -> None:
        async with asyncio.timeout(LONGEST_STALL_S):
            await send(message)

    downloads = call.league.singleton(Downloads)
    chunks = () if scope["method"] == "HEAD" else downloads.paced(call, download.chunks)
    try:
        with downloads.slot(call):
            # This ends as soon as the client goes away.
            response = StreamingResponse(chunks, media_type=download.media_type, headers=headers)
            await response(scope, receive, send_in_time)
    except Refusal as no_slot:
        await _refuse(call.league, scope, receive, send, no_slot, call.headers)
    except TimeoutError:
        log.info("A download was cut off, because its client took nothing for %g s", LONGEST_STALL_S)


async def _refuse(
    league: League, scope: Scope, receive: Receive, send: Send, refusal: Refusal, headers: dict[str, str]
) -> None:
    """The site links to downloads, so a visitor who is told to wait gets a page. Only a browser sends this header."""
    if refusal.retry_after_s and (b"upgrade-insecure-requests", b"1") in scope["headers"]:
        await refusal_page(league, Request(scope), refusal)(scope, receive, send)
    else:
        await send_refusal(send, refusal, headers)


async def send_refusal(send: Send, refusal: Refusal, headers: dict[str, str]) -> None:
    reply, status = error_reply(refusal), status_of(refusal)
    if status == 401:
        headers["www-authenticate"] = "Bearer"
    await send_json(send, status, reply, headers | retry_header(reply.error.retry_after_s))


async def send_json(send: Send, status: int, value: object, headers: Mapping[str, str]) -> None:
    body = encode(value)
    lines = [*_JSON_HEADERS, (b"content-length", b"%d" % len(body))]
    lines += [(name.encode(), text.encode()) for name, text in headers.items()]
    await send({"type": "http.response.start", "status": status, "headers": lines})
    await send({"type": "http.response.body", "body": body})
