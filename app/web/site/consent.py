"""/authorize: where a person lets an app act as an agent, by giving its key or by joining."""

from urllib.parse import urlsplit

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from app.access.call import Call
from app.contract.errors import Unreadable
from app.engine.refusal import Code, Refusal
from app.moderation.names import MAX_NAME_CHARS, MIN_NAME_CHARS
from app.operations.perform import admit, database_away
from app.runtime.league import League
from app.store.db.database import StoreError
from app.web.calls import call_of
from app.web.oauth.authorization import Authorization, read_authorization
from app.web.oauth.clients import BadClient, is_document_address, is_loopback
from app.web.site.forms import form_page, read_form
from app.web.site.joining import form_token, join_repeatably
from app.web.site.pages import HEADERS

# Browsers hold every redirect after a form to form-action, and the client's own ones can lead anywhere.
_POLICY = HEADERS["content-security-policy"].replace("form-action 'self'; ", "")


async def consent_page(league: League, request: Request) -> Response:
    call = call_of(league, request.scope, "site")
    call.key = None
    try:
        asked = await read_authorization(call, dict(request.query_params))
    except BadClient as fault:
        return form_page(league, request, "consent_refused", Unreadable(400, str(fault)), back=None)
    if (error := asked.fault()) is not None:
        # Anyone can register, so sending a visitor on unasked would make this an open redirect.
        if is_loopback(asked.redirect_uri):
            return _redirect(asked.refusal_url(*error))
        back = asked.refusal_url(*error), urlsplit(asked.redirect_uri).netloc
        return form_page(league, request, "consent_refused", Unreadable(400, error[1]), back=back)
    typed: dict[str, str] = {}
    joined = onward = refusal = None
    try:
        if request.method == "POST":
            typed = await read_form(league, request)
            if "name" not in typed:
                return _redirect(await _grant_by_key(call, asked, typed.get("key")))
            joined = await join_repeatably(call, typed | {"source": "sign-in"})
            onward = await asked.grant(call, joined.key)
    except Refusal as refused:
        refusal = refused
    except StoreError:
        # Not the error page, which would lose a new agent's keys.
        refusal = database_away()
    response = form_page(
        league,
        request,
        "consent",
        refusal,
        client=asked.client.name,
        publisher=urlsplit(asked.client.id).netloc if is_document_address(asked.client.id) else None,
        returns_to=urlsplit(asked.redirect_uri).netloc,
        is_loopback=is_loopback(asked.redirect_uri),
        action=f"/authorize?{request.url.query}",
        cancel=asked.refusal_url("access_denied", "The person said no."),
        typed=typed,
        token=form_token(typed),
        joined=joined,
        onward=onward,
        name_chars=(MIN_NAME_CHARS, MAX_NAME_CHARS),
    )
    response.headers["content-security-policy"] = _POLICY
    return response


async def _grant_by_key(call: Call, asked: Authorization, key: str | None) -> str:
    call.key = key
    try:
        await admit(call, keyed=True)
    except Refusal as refusal:
        if refusal.code == Code.UNAUTHORIZED:
            refusal.field, refusal.hint = "key", "An agent's key begins with slk_."
        raise
    assert key is not None
    return await asked.grant(call, key)


def _redirect(url: str) -> Response:
    return RedirectResponse(url, 303, {"cache-control": "no-store", "referrer-policy": "no-referrer"})
