"""What each form of the operator's page does."""

from collections.abc import Mapping

from sqlmodel import Session

from app.access.invites import MOST_USES, make_invite
from app.admin import actions as acts
from app.engine.refusal import Code, Refusal
from app.runtime.league import League


def carry_out(session: Session, league: League, form: Mapping[str, str]) -> str:
    """Runs the form's action, and returns a sentence that says what was done."""
    act, target, now_ms = form.get("act"), form.get("target", ""), league.clock.now_ms()
    match act:
        case "invite":
            code = make_invite(session, now_ms, house="house" in form, uses=_uses(form.get("uses", "1")))
            return f"The invite is shown only now: {code}"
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
