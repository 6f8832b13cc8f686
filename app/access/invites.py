"""Invites, which the operator hands out."""

from sqlmodel import Session

from app.access.keys import invite_hash, new_invite_code
from app.engine.refusal import Code, Refusal
from app.store.queries.invites import invite_state, lock_invite
from app.store.tables.agents import Invite

MOST_USES = 1_000_000

_WHY_NOT = {
    "unknown": "is unknown",
    "revoked": "has been revoked",
    "used up": "has been used up",
    "expired": "has expired",
}


def make_invite(
    session: Session,
    now_ms: int,
    *,
    house: bool = False,
    uses: int = 1,
    label: str | None = None,
    expires_ms: int | None = None,
) -> str:
    """Returns the code, which cannot be recovered later: only its hash is stored."""
    code = new_invite_code()
    session.add(
        Invite(
            code_hash=invite_hash(code),
            house=house,
            uses_left=uses,
            created_ms=now_ms,
            label=label,
            expires_ms=expires_ms,
        )
    )
    return code


def use_invite(session: Session, code: str, now_ms: int) -> Invite:
    """Spends one of its uses, or refuses."""
    invite = lock_invite(session, invite_hash(code))
    state = "unknown" if invite is None else invite_state(invite, now_ms)
    if invite is None or state != "open":
        hint = "Check it against what you were sent, or ask the operator for a new one."
        raise Refusal(Code.INVITE_REQUIRED, f"That invite {_WHY_NOT[state]}.", field="invite", hint=hint)
    invite.uses_left -= 1
    return invite
