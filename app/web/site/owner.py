"""/owner: where an owner sees its agents, replaces a key and signs an app out.

The store does not say when a key was replaced, so a form's token begins with the time at which it was drawn. It can
replace a key for `REPEATABLE_MS`, and show that key for as long again.
"""

from sqlmodel import Session
from starlette.requests import Request
from starlette.responses import Response

from app.access.call import Call
from app.access.keys import new_key, new_owner_key, secret_hash
from app.contract.errors import Unreadable
from app.engine.refusal import Code, Refusal
from app.operations.owners import get_owner, replace_owned_key, replace_owner_key, revoke_owned_grant
from app.operations.perform import database_away, perform
from app.runtime.league import League
from app.store.db.database import StoreError
from app.store.queries.owners import agents_of_owner, owner_by_key_hash
from app.web.calls import call_of
from app.web.site.forms import form_page, read_form
from app.web.site.repeats import REPEATABLE_MS, key_seed, new_token

_MARK_CHARS = 16
_FIELDS = ("owner_key", "token", "replaces", "slug", "grant_id", "renew")


class _Visit:
    """Carries out one form, and gathers what the page shows."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self.owner: object = None
        # By slug, the start of each key's hash. A form names the key that it replaces, and revives no ended one.
        self.marks: dict[str, str] = {}
        self.new_key: str | None = None
        self.slug: str | None = None
        self.signed_out: str | None = None

    async def carry_out(self, form: dict[str, str]) -> None:
        call, token = self._call, form.get("token", "")
        call.key, age_ms = form.get("owner_key"), call.league.clock.now_ms() - _drawn_ms(token)
        if age_ms <= 2 * REPEATABLE_MS:
            call.key_seed = key_seed(call, token, "owner", call.key, form.get("slug"))
        is_fresh = call.key_seed is not None and age_ms <= REPEATABLE_MS
        if "renew" in form:
            await self._replace_owner_key(is_fresh=is_fresh)
            return
        await self._read()
        if "slug" in form:
            await self._replace_agent_key(form["slug"], form.get("replaces"), is_fresh=is_fresh)
        elif "grant_id" in form:
            await perform(revoke_owned_grant, call, [("grant_id", form["grant_id"])])
            self.signed_out = form["grant_id"]

    async def _read(self) -> None:
        """Comes first, so that nothing can fail between making a key and showing it."""
        owner = await perform(get_owner, self._call, ())
        self.marks, self.owner = await self._call.league.database.read(_marks, self._call.key or ""), owner

    async def _replace_agent_key(self, slug: str, replaces: str | None, *, is_fresh: bool) -> None:
        call, mark = self._call, self.marks.get(slug)
        if mark != _mark(new_key(call.key_seed)):
            if not is_fresh:
                raise _out_of_date()
            if mark != replaces:
                # This form's usual key may have come and gone. To refuse would let a thief who rotates keys keep them.
                call.key_seed = key_seed(call, new_token())
            await perform(replace_owned_key, call, [("slug", slug)])
        self.new_key = new_key(call.key_seed)
        self.slug, self.marks[slug] = slug, _mark(self.new_key)

    async def _replace_owner_key(self, *, is_fresh: bool) -> None:
        call, key = self._call, new_owner_key(self._call.key_seed)
        # Asked first, or a repeat's old key would count towards a block.
        if not await self._is_owners(key):
            try:
                await self._read()
                if not is_fresh:
                    raise _out_of_date()
                await perform(replace_owner_key, call, ())
                self.new_key = call.key = key
                return
            except Refusal:
                # The first of two clicks may have been carried out meanwhile.
                if not await self._is_owners(key):
                    raise
        call.key = key
        await self._read()
        self.new_key = key

    async def _is_owners(self, key: str) -> bool:
        return await self._call.league.database.read(owner_by_key_hash, secret_hash(key)) is not None


async def owner_page(league: League, request: Request) -> Response:
    call, form, refusal = call_of(league, request.scope, "site"), {}, None
    visit = _Visit(call)
    if request.method == "POST":
        try:
            form = await read_form(league, request)
            await visit.carry_out(form)
        except Refusal as refused:
            refusal = refused
        except StoreError:
            refusal = database_away()
    # After a failure the key may have been replaced all the same, and only this token can show it.
    kept = form.get("token") if refusal and refusal.code == Code.UNAVAILABLE else None
    token = kept or f"{league.clock.now_ms()}.{new_token()}"
    unsent = {name: form[name] for name in _FIELDS if name in form} if kept else {}
    shown = {name: getattr(visit, name) for name in ("owner", "marks", "new_key", "slug", "signed_out")}
    return form_page(league, request, "owner", refusal, owner_key=call.key, token=token, unsent=unsent, **shown)


def _drawn_ms(token: str) -> int:
    digits = token.partition(".")[0][:15]
    return int(digits) if digits.isdecimal() else 0


def _marks(session: Session, owner_key: str) -> dict[str, str]:
    owner = owner_by_key_hash(session, secret_hash(owner_key))
    return {row.slug: row.key_hash[:_MARK_CHARS] for row in agents_of_owner(session, owner.id if owner else None)}


def _mark(key: str) -> str:
    return secret_hash(key)[:_MARK_CHARS]


def _out_of_date() -> Refusal:
    return Unreadable(409, "That page was out of date, so no key was replaced.", "To replace one, do so below.")
