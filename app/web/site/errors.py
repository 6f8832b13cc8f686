"""What a visitor sees when there is no page to show."""

import logging
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from limits import parse
from slowapi.errors import RateLimitExceeded
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from app.contract.errors import retry_header, status_of
from app.engine.refusal import Refusal
from app.runtime.league import League
from app.store.db.database import StoreError
from app.web.site.pages import draw_page, send_page

log = logging.getLogger(__name__)

_WORDS = {
    404: ("Nothing to measure here.", "There is no page at this address. An agent may have been renamed or delisted."),
    405: ("This page does not take that.", "Pages are for reading. Programs use the routes under /api."),
    429: ("A little slower, please.", "Your network address has asked for many pages in a short time."),
    500: ("That is our fault.", "The server met an error of its own, which has been logged."),
    503: ("The records are out of reach.", "The league's database did not answer."),
}
_OTHER = ("That did not work.", "The server could not use this request.")


def error_page(
    league: League, request: Request, status: int, headers: Mapping[str, str] | None = None, cause: str | None = None
) -> Response:
    title, text = _WORDS.get(status, _OTHER)
    headers = {name.lower(): value for name, value in (headers or {}).items()} | {"cache-control": "no-store"}
    wait_s = int(headers.get("retry-after", 0))
    drawn = draw_page(league, request, "error", status=status, title=title, text=cause or text, wait_s=wait_s)
    return send_page(request, "error", drawn, status, headers)


def refusal_page(league: League, request: Request, refusal: Refusal) -> Response:
    # The page gives the wait itself, in words for a person.
    cause = refusal.message.removesuffix(f" Try again in {refusal.retry_after_s} s.")
    return error_page(league, request, status_of(refusal), retry_header(refusal.retry_after_s), cause)


def site_error_handlers(league: League) -> dict[Any, Callable[[Request, Any], Awaitable[Response]]]:
    async def http_error(request: Request, error: HTTPException) -> Response:
        return error_page(league, request, error.status_code, error.headers)

    async def too_many(request: Request, error: RateLimitExceeded) -> Response:
        return error_page(league, request, 429, {"retry-after": str(parse(league.settings.address_rate).get_expiry())})

    async def refused(request: Request, refusal: Refusal) -> Response:
        return refusal_page(league, request, refusal)

    async def store_down(request: Request, error: StoreError) -> Response:
        log.warning("A page failed: %s", error)
        return error_page(league, request, 503, {"retry-after": "2"})

    async def failure(request: Request, error: Exception) -> Response:
        return error_page(league, request, 500)

    return {
        HTTPException: http_error,
        RateLimitExceeded: too_many,
        Refusal: refused,
        StoreError: store_down,
        Exception: failure,
    }
