"""Practice runs."""

import sqlalchemy as sa
from alembic import op

from app.store.tables import Int64

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    op.create_table(
        "practice_runs",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("agent_id", Int64, nullable=False),
        sa.Column("token", sa.String(), nullable=False),
        sa.Column("key_hash", sa.String(), nullable=False),
        sa.Column("label", sa.String(), nullable=True),
        sa.Column("setup", sa.String(), nullable=False),
        sa.Column("history_ms", Int64, nullable=False),
        sa.Column("started_ms", Int64, nullable=False),
        sa.Column("changed_ms", Int64, nullable=False),
        sa.Column("version", Int64, nullable=False),
        sa.Column("now_ms", Int64, nullable=False),
        sa.Column("has_ended", sa.Boolean(), nullable=False),
        sa.Column("result", sa.String(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("token"),
        sa.UniqueConstraint("key_hash"),
    )
    op.create_index("ix_practice_runs_agent_id", "practice_runs", ["agent_id"])
    op.create_table(
        "practice_steps",
        sa.Column("run_id", sa.String(), nullable=False),
        sa.Column("version", Int64, nullable=False),
        sa.Column("is_image", sa.Boolean(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("run_id", "version"),
    )
