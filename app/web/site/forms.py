"""Forms that hold a secret. The site sets no cookie, so each form carries all that it needs."""

from urllib.parse import parse_qsl

from starlette.requests import Request
from starlette.responses import Response

from app.contract.errors import Unreadable, retry_header, status_of
from app.engine.refusal import Refusal
from app.runtime.league import League
from app.web.bodies import read_body
from app.web.calls import is_from_another_site
from app.web.site.pages import draw_page, send_page


async def read_form(league: League, request: Request) -> dict[str, str]:
    if is_from_another_site(league.settings, request.scope):
        raise Unreadable(403, "That form was sent from another site, so nothing was done.")
    body = await read_body(request.scope, request.receive)
    return {name: value.strip() for name, value in parse_qsl(body.decode(errors="replace"))}


def form_page(league: League, request: Request, page: str, /, refusal: Refusal | None, **context: object) -> Response:
    """A page that no cache keeps, with the status of its refusal if it has one."""
    headers = {"cache-control": "no-store"} | retry_header(refusal.retry_after_s if refusal else None)
    drawn = draw_page(league, request, page, refusal=refusal, **context)
    return send_page(request, page, drawn, 200 if refusal is None else status_of(refusal), headers)
