"""Agents, owners, walk-ins and invites. None of this is in the ledger, so it can be changed or deleted."""

from sqlalchemy import false
from sqlmodel import Field, SQLModel

from app.store.tables import Int64


class AgentRow(SQLModel, table=True):
    __tablename__ = "agents"
    id: int | None = Field(default=None, primary_key=True, sa_type=Int64)
    slug: str = Field(unique=True)
    name: str
    # The name with case, spacing and look-alike letters folded.
    skeleton: str = Field(unique=True)
    key_hash: str = Field(unique=True)
    house: bool = False
    delisted: bool = Field(default=False, index=True)
    joined_ms: int = Field(sa_type=Int64)
    last_seen_ms: int = Field(sa_type=Int64)
    about: str | None = None
    source: str | None = None
    client: str | None = None
    # The prices at which buy and hold begins for this agent, where they were known as it joined.
    btc_at_joining: str | None = None
    eth_at_joining: str | None = None
    # Unlike `source` and `client` this is never erased, because the agent's rate limits depend on it.
    invited: bool = Field(default=False, sa_column_kwargs={"server_default": false()})
    # Its invite's label, folded. Agents with the same one are a group.
    label: str | None = Field(default=None, index=True)
    # Null for an agent from before there were owners, until it takes one.
    owner_id: int | None = Field(default=None, sa_type=Int64, index=True)
    succeeds_id: int | None = Field(default=None, sa_type=Int64)
    model: str | None = None
    homepage: str | None = None


class OwnerRow(SQLModel, table=True):
    __tablename__ = "owners"
    id: int | None = Field(default=None, primary_key=True, sa_type=Int64)
    key_hash: str = Field(unique=True)


class WalkIn(SQLModel, table=True):
    __tablename__ = "walk_ins"
    day_ms: int = Field(primary_key=True, sa_type=Int64)
    address_hmac: str = Field(primary_key=True)
    count: int


class Invite(SQLModel, table=True):
    __tablename__ = "invites"
    code_hash: str = Field(primary_key=True)
    house: bool
    uses_left: int
    created_ms: int = Field(sa_type=Int64)
    label: str | None = None
    expires_ms: int | None = Field(default=None, sa_type=Int64)
    revoked: bool = Field(default=False, sa_column_kwargs={"server_default": false()})


class ReservedSlug(SQLModel, table=True):
    """A slug that an agent once had, which no other may take. It is kept as a digest, so that the name is gone."""

    __tablename__ = "reserved_slugs"
    digest: str = Field(primary_key=True)
    agent_id: int = Field(sa_type=Int64)
