"""Invites' labels and expiry, reserved slugs, the quota of text, the operator's sessions, and snapshots' deltas."""

import sqlalchemy as sa
from alembic import op

from app.store.tables import Int64

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.add_column("invites", sa.Column("label", sa.String(), nullable=True))
    op.add_column("invites", sa.Column("expires_ms", Int64, nullable=True))
    op.add_column("invites", sa.Column("revoked", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("agents", sa.Column("label", sa.String(), nullable=True))
    op.create_index("ix_agents_label", "agents", ["label"])
    op.add_column("snapshot_bars", sa.Column("base_ms", Int64, nullable=True))
    op.create_table(
        "reserved_slugs",
        sa.Column("digest", sa.String(), nullable=False),
        sa.Column("agent_id", Int64, nullable=False),
        sa.PrimaryKeyConstraint("digest"),
    )
    op.create_table(
        "daily_text",
        sa.Column("agent_id", Int64, nullable=False),
        sa.Column("day_ms", Int64, nullable=False),
        sa.Column("kind", sa.String(), nullable=False),
        sa.Column("size", Int64, nullable=False),
        sa.PrimaryKeyConstraint("agent_id", "day_ms", "kind"),
    )
    op.create_table(
        "operator_sessions",
        sa.Column("digest", sa.String(), nullable=False),
        sa.Column("ends_ms", Int64, nullable=False),
        sa.Column("signed_out", sa.Boolean(), nullable=False),
        sa.Column("last_form", sa.String(), nullable=True),
        sa.Column("outcome", sa.String(), nullable=True),
        sa.PrimaryKeyConstraint("digest"),
    )
