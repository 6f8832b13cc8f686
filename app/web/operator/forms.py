"""What each form of the operator's page does."""

from collections.abc import Mapping

from sqlmodel import Session

from app.access.invites import MOST_USES
from app.access.keys import secret_hash
from app.admin import actions as acts
from app.admin import invites
from app.engine.refusal import Code, Refusal
from app.runtime.league import League
from app.store.idempotency import short_digest
from app.store.queries.operator.sessions import lock_session
from app.store.tables.operator import OperatorSessionRow
from app.web.operator.sessions import cipher_of, end_of


def carry_out_once(session: Session, league: League, cookie: str, form: Mapping[str, str]) -> str:
    """Returns the id under which `outcome_of` finds what was done. A form that comes again does nothing more."""
    row, form_id = lock_session(session, secret_hash(cookie), end_of(cookie)), short_digest(repr(form).encode())
    if row.last_form != form_id:
        row.outcome = cipher_of(cookie).encrypt(_carry_out(session, league, form).encode()).decode()
        row.last_form = form_id
    return form_id


def outcome_of(row: OperatorSessionRow | None, cookie: str, form_id: str | None) -> str:
    if row is None or row.outcome is None or row.last_form != form_id:
        return ""
    return cipher_of(cookie).decrypt(row.outcome).decode()


def sign_out(session: Session, cookie: str) -> None:
    row = lock_session(session, secret_hash(cookie), end_of(cookie))
    row.signed_out, row.last_form, row.outcome = True, None, None


def _carry_out(session: Session, league: League, form: Mapping[str, str]) -> str:
    """Runs the form's action, and returns a sentence that says what was done."""
    act, target, now_ms = form.get("act"), form.get("target", ""), league.clock.now_ms()
    match act:
        case "invite":
            terms = {"label": form.get("label"), "expires": form.get("expires")}
            code = invites.invite(session, now_ms, house="house" in form, uses=_uses(form.get("uses", "1")), **terms)
            return f"The invite is shown only now: {code}"
        case "revoke":
            return invites.revoke(session, now_ms, target)
        case "group":
            return invites.set_label(session, target, form.get("label"))
        case "notice" | "clear-notice":
            return acts.set_notice(session, now_ms, form.get("text", "") if act == "notice" else "", form.get("for"))
        case "reissue-key":
            return f"The new key is shown only now: {acts.reissue_key(session, target, new_owner='new-owner' in form)}"
        case "clear-profile":
            return acts.clear_profile(session, target)
        case "erase":
            if form.get("confirm", "").strip().lower() != target:
                raise Refusal(Code.INVALID_REQUEST, "Nothing was erased.", hint="Type the agent's slug to confirm.")
            return acts.erase(session, target)
        case "block":
            return acts.block(session, lambda: league.secret, now_ms, target, form.get("for"), form.get("reason"))
        case "unblock":
            return acts.unblock(session, lambda: league.secret, target)
        case "hide" | "unhide":
            return acts.set_text_hidden(session, target, hidden=act == "hide")
        case "hide-strategy" | "unhide-strategy":
            return acts.set_strategy_hidden(session, target, hidden=act == "hide-strategy")
        case "rename":
            return acts.rename(session, target, form.get("name", ""))
        case "delist" | "relist":
            return acts.set_delisted(session, target, delisted=act == "delist")
    raise Refusal(Code.INVALID_REQUEST, "The form names nothing that can be done.")


def _uses(text: str) -> int:
    if not (text.isdecimal() and len(text) <= len(str(MOST_USES)) and 1 <= int(text) <= MOST_USES):
        raise Refusal(Code.INVALID_REQUEST, f"An invite has from 1 to {MOST_USES} uses.")
    return int(text)
