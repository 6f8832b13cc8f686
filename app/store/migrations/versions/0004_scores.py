"""Equity marks and nightly scores."""

import sqlalchemy as sa
from alembic import op

from app.store.tables import Int64

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "mark_times",
        sa.Column("at_ms", Int64, autoincrement=False, nullable=False),
        sa.Column("btc", sa.String(), nullable=True),
        sa.Column("eth", sa.String(), nullable=True),
        sa.PrimaryKeyConstraint("at_ms"),
    )
    op.create_table(
        "marks",
        sa.Column("agent_id", Int64, nullable=False),
        sa.Column("at_ms", Int64, nullable=False),
        sa.Column("equity", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("agent_id", "at_ms"),
    )
    op.create_table(
        "nights",
        sa.Column("id", Int64, nullable=False),
        sa.Column("state", sa.String(), nullable=False),
        sa.Column("cutoff_ms", Int64, nullable=False),
        sa.Column("scheduled", sa.Boolean(), nullable=False),
        sa.Column("rulebook", sa.String(), nullable=False),
        sa.Column("btc", sa.String(), nullable=True),
        sa.Column("eth", sa.String(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "scores",
        sa.Column("agent_id", Int64, nullable=False),
        sa.Column("night_id", Int64, nullable=False),
        sa.Column("body", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("agent_id", "night_id"),
    )
    op.create_table(
        "standings",
        sa.Column("night_id", Int64, nullable=False),
        sa.Column("agent_id", Int64, nullable=False),
        sa.Column("place", sa.Integer(), nullable=True),
        sa.Column("body", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("night_id", "agent_id"),
    )
