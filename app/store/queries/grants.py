"""OAuth grants and their access tokens."""

from collections.abc import Collection, Sequence

from sqlalchemy import ColumnElement
from sqlmodel import Session, col, delete, select

from app.store.tables.oauth import AccessTokenRow, GrantRow


def grants_of(session: Session, agents: Collection[int], now_ms: int) -> Sequence[GrantRow]:
    """Newest first."""
    query = select(GrantRow).where(col(GrantRow.agent_id).in_(agents), GrantRow.expires_ms > now_ms)
    return session.exec(query.order_by(col(GrantRow.granted_ms).desc(), col(GrantRow.id))).all()


def end_grants(session: Session, *conditions: ColumnElement[bool]) -> int:
    """Deletes the grants and their tokens, and returns how many grants there were."""
    # Locked first, so that a refresh that is under way cannot leave a token behind.
    grants = session.exec(select(GrantRow.id).where(*conditions).with_for_update()).all()
    session.exec(delete(AccessTokenRow).where(col(AccessTokenRow.grant_id).in_(grants)))
    session.exec(delete(GrantRow).where(col(GrantRow.id).in_(grants)))
    return len(grants)
