"""The apps that sign in at /mcp/account, and what they were granted. Codes and tokens are kept only as hashes."""

from sqlmodel import Field, SQLModel

from app.store.tables import Int64


class ClientRow(SQLModel, table=True):
    """A client that registered itself. One that is named by the address of its metadata document has no row."""

    __tablename__ = "oauth_clients"
    id: str = Field(primary_key=True)
    # Its name, redirect addresses and way of authenticating, as JSON.
    body: str
    is_used: bool
    expires_ms: int = Field(sa_type=Int64, index=True)


class GrantRow(SQLModel, table=True):
    """One consent: a code until the client exchanges it, and then one refresh token after another."""

    __tablename__ = "oauth_grants"
    id: str = Field(primary_key=True)
    agent_id: int = Field(sa_type=Int64, index=True)
    client_id: str
    client_name: str
    redirect_uri: str
    resource: str
    code_hash: str = Field(unique=True)
    code_challenge: str
    # All of a grant's refresh tokens begin with the same secret, so a spent one is known without being kept.
    family_hash: str | None = Field(default=None, unique=True)
    refresh_hash: str | None = None
    granted_ms: int = Field(sa_type=Int64)
    refreshed_ms: int | None = Field(default=None, sa_type=Int64)
    expires_ms: int = Field(sa_type=Int64, index=True)


class AccessTokenRow(SQLModel, table=True):
    __tablename__ = "oauth_access_tokens"
    token_hash: str = Field(primary_key=True)
    grant_id: str = Field(index=True)
    agent_id: int = Field(sa_type=Int64)
    expires_ms: int = Field(sa_type=Int64, index=True)
