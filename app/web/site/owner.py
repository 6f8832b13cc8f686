"""/owner: where an owner sees its agents, replaces a key and signs an app out."""

from starlette.requests import Request
from starlette.responses import Response

from app.contract.owners import AgentKey, NewOwnerKey
from app.engine.refusal import Refusal
from app.operations.owners import get_owner, replace_owned_key, replace_owner_key, revoke_owned_grant
from app.operations.perform import perform
from app.runtime.league import League
from app.web.calls import call_of
from app.web.site.forms import form_page, read_form

# By the name of the button. Its value is the operation's one field, if it has one.
_ACTIONS = {"slug": replace_owned_key, "grant_id": revoke_owned_grant, "renew": replace_owner_key}


async def owner_page(league: League, request: Request) -> Response:
    call, typed = call_of(league, request.scope, "site"), {}
    owner = done = refusal = None
    if request.method == "POST":
        try:
            typed = await read_form(league, request)
            call.key = typed.get("owner_key")
            # Read first, so that nothing can fail between making a key and showing it.
            owner = await perform(get_owner, call, ())
            if (button := next((name for name in _ACTIONS if name in typed), None)) is not None:
                action = _ACTIONS[button]
                done = await perform(action, call, [(button, typed[button])] if action.input.model_fields else ())
        except Refusal as refused:
            refusal = refused
    return form_page(
        league,
        request,
        "owner",
        refusal,
        owner=owner,
        owner_key=done.owner_key if isinstance(done, NewOwnerKey) else call.key,
        is_renewed=isinstance(done, NewOwnerKey),
        new_key=done.key if isinstance(done, AgentKey) else None,
        slug=typed.get("slug") if done else None,
        signed_out=typed.get("grant_id") if done else None,
    )
