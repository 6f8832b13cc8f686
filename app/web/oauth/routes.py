"""The routes that a client calls. The consent page, /authorize, is part of the site."""

from collections.abc import Awaitable, Callable

from mcp.server.auth.handlers.register import RegistrationHandler
from mcp.server.auth.handlers.revoke import RevocationHandler
from mcp.server.auth.handlers.token import TokenHandler
from mcp.server.auth.middleware.client_auth import ClientAuthenticator
from mcp.server.auth.settings import ClientRegistrationOptions
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Route

from app.access.call import Call
from app.contract.errors import Unreadable, retry_header, status_of
from app.engine.refusal import Refusal
from app.operations.perform import admit, database_away
from app.runtime.league import League
from app.store.db.database import StoreError
from app.web.bodies import read_body, replaying
from app.web.calls import call_of
from app.web.oauth.discovery import RESOURCE_METADATA_PATH, SERVER_METADATA_PATH, resource_metadata, server_metadata
from app.web.oauth.provider import Provider
from app.web.origins import PREFLIGHT_HEADERS, check_origin, cors_headers

_Handler = Callable[[Call, Request], Awaitable[Response]]


def oauth_routes(league: League) -> list[BaseRoute]:
    def route(method: str, path: str, handler: _Handler) -> Route:
        async def endpoint(request: Request) -> Response:
            origin, is_public = request.headers.get("origin", ""), league.settings.public_url is not None
            headers = {"cache-control": "no-store"}
            try:
                call = call_of(league, request.scope, "mcp")
                check_origin(origin, call.base_url, is_public=is_public)
                headers |= cors_headers(origin, is_public=is_public)
                if request.method == "OPTIONS":
                    return Response(status_code=204, headers=headers | PREFLIGHT_HEADERS)
                response = await handler(call, request)
            except Refusal as refusal:
                response = _refused(refusal)
            except StoreError:
                response = _refused(database_away())
            response.headers.update(headers)
            return response

        return Route(path, endpoint, methods=[method, "OPTIONS"])

    return [
        route("GET", RESOURCE_METADATA_PATH, _document(resource_metadata)),
        route("GET", SERVER_METADATA_PATH, _document(server_metadata)),
        route("POST", "/register", _register),
        route("POST", "/token", _token),
        route("POST", "/revoke", _revoke),
    ]


def _document(write: Callable[[str], object]) -> _Handler:
    async def serve(call: Call, request: Request) -> Response:
        return JSONResponse(write(call.base_url))

    return serve


async def _register(call: Call, request: Request) -> Response:
    handler = RegistrationHandler(Provider(call, {}), ClientRegistrationOptions(enabled=True))
    return await handler.handle(await _admitted(call, request))


async def _token(call: Call, request: Request) -> Response:
    provider, request = await _with_form(call, request)
    response: Response = await TokenHandler(provider, ClientAuthenticator(provider)).handle(request)
    return response


async def _revoke(call: Call, request: Request) -> Response:
    provider, request = await _with_form(call, request)
    return await RevocationHandler(provider, ClientAuthenticator(provider)).handle(request)


async def _with_form(call: Call, request: Request) -> tuple[Provider, Request]:
    if not request.headers.get("content-type", "").startswith("application/x-www-form-urlencoded"):
        raise Unreadable(400, "Send the fields as application/x-www-form-urlencoded.")
    request = await _admitted(call, request)
    try:
        return Provider(call, await request.form()), request
    except HTTPException as error:
        raise Unreadable(400, error.detail) from None


async def _admitted(call: Call, request: Request) -> Request:
    """Applies the address's limits, and the bounds on a body's size and time."""
    # An Authorization header here holds the client's secret, and no agent's key.
    call.key = None
    await admit(call, keyed=False)
    return Request(request.scope, replaying(await read_body(request.scope, request.receive), request.receive))


def _refused(refusal: Refusal) -> Response:
    status = status_of(refusal)
    error = "temporarily_unavailable" if status in (429, 503) else "invalid_request"
    reply = {"error": error, "error_description": refusal.message}
    return JSONResponse(reply, status, retry_header(refusal.retry_after_s))
