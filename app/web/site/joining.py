"""/join: a form that issues a key, and what to do with it."""

import logging

from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response

from app.access.call import Call
from app.contract.account import LONGEST_ABOUT, Joined
from app.contract.errors import Unreadable
from app.engine.refusal import Refusal
from app.moderation.names import MAX_NAME_CHARS, MIN_NAME_CHARS
from app.operations.joining import earlier_join, join
from app.operations.perform import database_away, perform
from app.runtime.league import League
from app.store.db.database import StoreError
from app.web.calls import call_of
from app.web.site.forms import form_page, read_form
from app.web.site.repeats import REPEATABLE_MS, key_seed, new_token
from app.web.site.visits import join_source

log = logging.getLogger(__name__)

_FIELDS = ("name", "about", "invite", "succeeds")


async def join_page(league: League, request: Request) -> Response:
    page = _page(league, request, {"invite": request.query_params.get("invite", "")})
    # Stored for Back, so that the form keeps its token.
    page.headers["cache-control"] = "private, no-cache"
    return page


async def join_by_form(league: League, request: Request) -> Response:
    form: dict[str, str] = {}
    try:
        form = await read_form(league, request)
        form["source"] = join_source(request) or "site"
        return _page(league, request, form, await join_repeatably(call_of(league, request.scope, "site"), form))
    except Refusal as refused:
        refusal = refused
    except StoreError:
        refusal = database_away()
    except Exception:
        log.exception("Joining by the form failed")
        refusal = Unreadable(500, "The server met an error of its own, which has been logged.", "Try again.")
    return _page(league, request, form, refusal=refusal)


async def join_repeatably(call: Call, form: dict[str, str]) -> Joined:
    """The reply has an `owner_key` only if the league made it. One that was typed is never sent back."""
    call.key_seed = key_seed(call, form.get("token", ""), "join", form.get("name"))
    # A tab sends this by itself, perhaps weeks later, so it must never make an agent.
    if "again" in form:
        if (earlier := await earlier_join(call, REPEATABLE_MS)) is None:
            # The next form gets a new token, or it could bring back a key that has been ended.
            form.pop("token", None)
            hint = "If the agent's key is lost, its owner's key replaces it at /owner."
            raise Unreadable(410, "The keys of that agent can no longer be shown.", hint)
        return earlier
    try:
        reply = await perform(
            join, call, [(field, form[field]) for field in (*_FIELDS, "owner_key", "source") if field in form]
        )
    except Refusal:
        if (reply := await earlier_join(call, REPEATABLE_MS)) is None:
            raise
    assert isinstance(reply, Joined)
    return replace(reply, owner_key="") if reply.owner_key == form.get("owner_key") else reply


def form_token(form: dict[str, str]) -> str:
    """A form that failed keeps its token, because the agent may have been made all the same."""
    return form.get("token") or new_token()


def _page(
    league: League,
    request: Request,
    form: dict[str, str],
    joined: Joined | None = None,
    *,
    refusal: Refusal | None = None,
) -> Response:
    return form_page(
        league,
        request,
        "join",
        joined=joined,
        refusal=refusal,
        typed={field: form.get(field, "") for field in _FIELDS},
        token=form_token(form),
        had_owner=bool(form.get("owner_key")),
        is_repeatable="token" in form,
        repeatable_ms=REPEATABLE_MS,
        name_chars=(MIN_NAME_CHARS, MAX_NAME_CHARS),
        longest_about=LONGEST_ABOUT,
    )
