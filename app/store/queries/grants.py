"""OAuth grants and their access tokens."""

from collections.abc import Collection, Sequence

from sqlalchemy import ColumnElement
from sqlmodel import Session, col, delete, select

from app.store.db.bulk import select_rows
from app.store.db.raw_connection import Reader
from app.store.queries.agents import Agent, agents_by
from app.store.tables.oauth import AccessTokenRow, ClientRow, GrantRow

_EXPIRED_AT_A_TIME = 1000


def agents_by_token_hash(reader: Reader, token_hashes: Collection[str]) -> dict[str, tuple[Agent, int]]:
    """Each access token's agent, and when the token expires."""
    keys = [(each,) for each in token_hashes]
    tokens = select_rows(reader, AccessTokenRow, ("token_hash",), keys, ("token_hash", "agent_id", "expires_ms"))
    agents = agents_by(reader, "id", {agent for _, agent, _ in tokens})
    return {token_hash: (agents[agent], expires_ms) for token_hash, agent, expires_ms in tokens}


def grants_of(session: Session, agents: Collection[int], now_ms: int) -> Sequence[GrantRow]:
    """Newest first."""
    query = select(GrantRow).where(col(GrantRow.agent_id).in_(agents), GrantRow.expires_ms > now_ms)
    return session.exec(query.order_by(col(GrantRow.granted_ms).desc(), col(GrantRow.id))).all()


def find_grant(session: Session, condition: ColumnElement[bool], now_ms: int, *, lock: bool = False) -> GrantRow | None:
    query = select(GrantRow).where(condition, GrantRow.expires_ms > now_ms)
    return session.exec(query.with_for_update() if lock else query).first()


def with_access_token(token_hash: str) -> ColumnElement[bool]:
    return col(GrantRow.id).in_(select(AccessTokenRow.grant_id).where(AccessTokenRow.token_hash == token_hash))


def add_access_token(session: Session, token: AccessTokenRow) -> None:
    """The one before it stays, for calls that are under way. Older ones go, so that a grant's rows are bounded."""
    earlier = select(AccessTokenRow).where(AccessTokenRow.grant_id == token.grant_id)
    for row in session.exec(earlier.order_by(col(AccessTokenRow.expires_ms).desc())).all()[1:]:
        session.delete(row)
    session.add(token)


def end_grants(session: Session, *conditions: ColumnElement[bool]) -> int:
    """Deletes the grants and their tokens, and returns how many grants there were."""
    # Locked first, so that a refresh that is under way cannot leave a token behind.
    grants = session.exec(select(GrantRow.id).where(*conditions).with_for_update()).all()
    session.exec(delete(AccessTokenRow).where(col(AccessTokenRow.grant_id).in_(grants)))
    session.exec(delete(GrantRow).where(col(GrantRow.id).in_(grants)))
    return len(grants)


def delete_expired_grants_and_clients(session: Session, now_ms: int) -> None:
    expired = select(GrantRow.id).where(GrantRow.expires_ms <= now_ms).limit(_EXPIRED_AT_A_TIME)
    end_grants(session, col(GrantRow.id).in_(expired))
    session.exec(delete(ClientRow).where(col(ClientRow.expires_ms) <= now_ms))
