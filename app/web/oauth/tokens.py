"""Issuing codes and tokens. Each function is one transaction, so a secret is spent once, whichever process gets it."""

import secrets

from mcp.shared.auth import OAuthToken
from sqlalchemy import ColumnElement
from sqlmodel import Session, col

from app.access.keys import secret_hash
from app.access.owners import lock_agent_with_key
from app.engine.times import DAY_MS, HOUR_MS, MINUTE_MS
from app.store.queries.grants import add_access_token, end_grants, find_grant, grants_of
from app.store.tables.oauth import AccessTokenRow, GrantRow
from app.web.oauth.clients import Client, note_use
from app.web.oauth.discovery import SCOPE

CODE_LIFE_MS = 10 * MINUTE_MS
ACCESS_LIFE_MS = HOUR_MS
REFRESH_LIFE_MS = 90 * DAY_MS
MOST_GRANTS = 20

# The prefix, and the 22 characters that all of a grant's refresh tokens share.
_FAMILY_CHARS = 26


def issue_code(
    session: Session, key: str, client: Client, redirect_uri: str, resource: str, code_challenge: str, now_ms: int
) -> str:
    """Records the consent of whoever holds the agent's key."""
    agent = lock_agent_with_key(session, key)
    by_last_use = sorted(grants_of(session, [agent], now_ms), key=lambda each: -(each.refreshed_ms or each.granted_ms))
    end_grants(session, col(GrantRow.id).in_([each.id for each in by_last_use[MOST_GRANTS - 1 :]]))
    code = f"slc_{secrets.token_urlsafe(32)}"
    grant = GrantRow(
        id=f"grant_{secrets.token_hex(8)}",
        agent_id=agent,
        client_id=client.id,
        client_name=client.name,
        redirect_uri=redirect_uri,
        resource=resource,
        code_hash=secret_hash(code),
        code_challenge=code_challenge,
        granted_ms=now_ms,
        expires_ms=now_ms + CODE_LIFE_MS,
    )
    session.add(grant)
    return code


def with_code(code: str) -> ColumnElement[bool]:
    return col(GrantRow.code_hash) == secret_hash(code)


def with_refresh_token(token: str) -> ColumnElement[bool]:
    """Also matches a refresh token that has been spent."""
    return col(GrantRow.family_hash) == secret_hash(token[:_FAMILY_CHARS])


def spend_code(session: Session, code: str, now_ms: int) -> OAuthToken | None:
    if (grant := find_grant(session, with_code(code), now_ms, lock=True)) is None:
        return None
    return _spend(session, grant, grant.family_hash is None, f"slr_{secrets.token_urlsafe(16)}", now_ms)


def spend_refresh_token(session: Session, token: str, now_ms: int) -> OAuthToken | None:
    if (grant := find_grant(session, with_refresh_token(token), now_ms, lock=True)) is None:
        return None
    return _spend(session, grant, grant.refresh_hash == secret_hash(token), token[:_FAMILY_CHARS], now_ms)


def _spend(session: Session, grant: GrantRow, is_unspent: bool, family: str, now_ms: int) -> OAuthToken | None:
    """A secret that comes a second time has been copied. Nobody can tell who is the thief, so the grant ends."""
    if not is_unspent:
        end_grants(session, col(GrantRow.id) == grant.id)
        return None
    access, refresh = f"sla_{secrets.token_urlsafe(32)}", family + secrets.token_urlsafe(32)
    grant.family_hash, grant.refresh_hash = secret_hash(family), secret_hash(refresh)
    grant.refreshed_ms, grant.expires_ms = now_ms, now_ms + REFRESH_LIFE_MS
    row = AccessTokenRow(
        token_hash=secret_hash(access), grant_id=grant.id, agent_id=grant.agent_id, expires_ms=now_ms + ACCESS_LIFE_MS
    )
    add_access_token(session, row)
    note_use(session, grant.client_id, now_ms)
    return OAuthToken(access_token=access, expires_in=ACCESS_LIFE_MS // 1000, scope=SCOPE, refresh_token=refresh)
