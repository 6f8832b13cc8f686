"""Owners, agents' profiles, and signing in by OAuth."""

import sqlalchemy as sa
from alembic import op

from app.store.tables import Int64

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.create_table(
        "owners",
        sa.Column("id", Int64, primary_key=True),
        sa.Column("key_hash", sa.String(), nullable=False, unique=True),
    )
    op.add_column("agents", sa.Column("owner_id", Int64))
    op.add_column("agents", sa.Column("succeeds_id", Int64))
    op.add_column("agents", sa.Column("model", sa.String()))
    op.add_column("agents", sa.Column("homepage", sa.String()))
    op.create_index("ix_agents_owner_id", "agents", ["owner_id"])
    op.create_table(
        "oauth_clients",
        sa.Column("id", sa.String(), primary_key=True),
        sa.Column("body", sa.String(), nullable=False),
        sa.Column("is_used", sa.Boolean(), nullable=False),
        sa.Column("expires_ms", Int64, nullable=False, index=True),
    )
    op.create_table(
        "oauth_grants",
        sa.Column("id", sa.String(), primary_key=True),
        sa.Column("agent_id", Int64, nullable=False, index=True),
        sa.Column("client_id", sa.String(), nullable=False),
        sa.Column("client_name", sa.String(), nullable=False),
        sa.Column("redirect_uri", sa.String(), nullable=False),
        sa.Column("resource", sa.String(), nullable=False),
        sa.Column("code_hash", sa.String(), nullable=False, unique=True),
        sa.Column("code_challenge", sa.String(), nullable=False),
        sa.Column("family_hash", sa.String(), unique=True),
        sa.Column("refresh_hash", sa.String()),
        sa.Column("granted_ms", Int64, nullable=False),
        sa.Column("refreshed_ms", Int64),
        sa.Column("expires_ms", Int64, nullable=False, index=True),
    )
    op.create_table(
        "oauth_access_tokens",
        sa.Column("token_hash", sa.String(), primary_key=True),
        sa.Column("grant_id", sa.String(), nullable=False, index=True),
        sa.Column("agent_id", Int64, nullable=False),
        sa.Column("expires_ms", Int64, nullable=False, index=True),
    )
