"""/join: a form that issues a key, and what to do with it."""

from urllib.parse import parse_qsl

from starlette.requests import Request
from starlette.responses import Response

from app.contract.account import LONGEST_ABOUT, Joined
from app.contract.errors import Unreadable, retry_header, status_of
from app.engine.refusal import Refusal
from app.moderation.names import MAX_NAME_CHARS, MIN_NAME_CHARS
from app.operations.joining import join
from app.operations.perform import perform
from app.runtime.league import League
from app.web.bodies import read_body
from app.web.calls import call_of, is_from_another_site
from app.web.site.pages import draw_page, send_page

_FIELDS = ("name", "about", "invite")


async def join_page(league: League, request: Request) -> Response:
    typed: dict[str, str] = {}
    joined: Joined | None = None
    refusal: Refusal | None = None
    status, headers = 200, {"cache-control": "no-store"}
    if request.method == "POST":
        try:
            # Another site could otherwise spend its visitors' walk-ins.
            if is_from_another_site(league.settings, request.scope):
                raise Unreadable(403, "That form was sent from another site, so nothing was done.", "Join here.")
            typed = _form(await read_body(request.scope, request.receive))
            reply = await perform(join, call_of(league, request.scope, "site"), typed.items())
            assert isinstance(reply, Joined)
            joined = reply
        except Refusal as refused:
            refusal, status = refused, status_of(refused)
            headers |= retry_header(refused.retry_after_s)
    drawn = draw_page(
        league,
        request,
        "join",
        joined=joined,
        refusal=refusal,
        typed={field: typed.get(field, "") for field in _FIELDS},
        name_chars=(MIN_NAME_CHARS, MAX_NAME_CHARS),
        longest_about=LONGEST_ABOUT,
    )
    return send_page(request, "join", drawn, status, headers)


def _form(body: bytes) -> dict[str, str]:
    return {name: value for name, value in parse_qsl(body.decode(errors="replace")) if name in _FIELDS}
