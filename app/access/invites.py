"""Invites, which the operator hands out."""

from sqlmodel import Session

from app.access.keys import new_invite_code, secret_hash
from app.store.tables.agents import Invite

MOST_USES = 1_000_000


def make_invite(session: Session, now_ms: int, *, house: bool = False, uses: int = 1) -> str:
    """Returns the code, which cannot be recovered later: only its hash is stored."""
    code = new_invite_code()
    session.add(Invite(code_hash=secret_hash(code), house=house, uses_left=uses, created_ms=now_ms))
    return code
