"""Invites, and the groups that their labels make."""

import unicodedata
from typing import Literal

from sqlmodel import Session, col, select

from app.store.tables.agents import AgentRow, Invite

InviteState = Literal["open", "revoked", "used up", "expired"]


def folded(text: str) -> str:
    """The same for texts that differ only in letter case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def invite_state(invite: Invite, now_ms: int) -> InviteState:
    if invite.revoked:
        return "revoked"
    if invite.uses_left <= 0:
        return "used up"
    return "expired" if invite.expires_ms is not None and invite.expires_ms <= now_ms else "open"


def lock_invite(session: Session, code_hash: str) -> Invite | None:
    return session.get(Invite, code_hash, with_for_update=True)


def all_invites(session: Session) -> list[Invite]:
    """Newest first."""
    return list(session.exec(select(Invite).order_by(col(Invite.created_ms).desc(), col(Invite.code_hash))))


def group_members(session: Session, label: str) -> set[int]:
    return {agent for agent in session.exec(select(AgentRow.id).where(AgentRow.label == folded(label))) if agent}
