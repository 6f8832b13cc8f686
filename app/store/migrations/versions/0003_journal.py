"""Notes, decisions and their transcripts."""

import sqlalchemy as sa
from alembic import op

from app.store.tables import Int64

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "decisions",
        sa.Column("id", Int64, nullable=False),
        sa.Column("agent_id", Int64, nullable=False),
        sa.Column("at_ms", Int64, nullable=False),
        sa.Column("id_digest", sa.String(), nullable=True),
        sa.Column("action", sa.String(), nullable=True),
        sa.Column("reasoning", sa.String(), nullable=True),
        sa.Column("withheld", sa.String(), nullable=True),
        sa.Column("confidence", sa.Float(), nullable=True),
        sa.Column("strategy", sa.String(), nullable=True),
        sa.Column("snapshot_id", sa.String(), nullable=True),
        sa.Column("model", sa.String(), nullable=True),
        sa.Column("input_tokens", Int64, nullable=True),
        sa.Column("output_tokens", Int64, nullable=True),
        sa.Column("latency_ms", Int64, nullable=True),
        sa.Column("cost", sa.String(), nullable=True),
        sa.Column("total_cost", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_decisions_agent", "decisions", ["agent_id", "id"], unique=False)
    op.create_index("ix_decisions_repeat", "decisions", ["agent_id", "id_digest"], unique=False)
    op.create_index("ix_decisions_time", "decisions", ["agent_id", "at_ms", "id"], unique=False)
    op.create_table(
        "notes",
        sa.Column("id", Int64, nullable=False),
        sa.Column("agent_id", Int64, nullable=False),
        sa.Column("at_ms", Int64, nullable=False),
        sa.Column("id_digest", sa.String(), nullable=True),
        sa.Column("text", sa.String(), nullable=False),
        sa.Column("private", sa.Boolean(), nullable=False),
        sa.Column("withheld", sa.String(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_notes_agent", "notes", ["agent_id", "id"], unique=False)
    op.create_index("ix_notes_repeat", "notes", ["agent_id", "id_digest"], unique=False)
    op.create_table(
        "transcripts",
        sa.Column("decision_id", Int64, autoincrement=False, nullable=False),
        sa.Column("prompt", sa.String(), nullable=True),
        sa.Column("prompt_withheld", sa.String(), nullable=True),
        sa.Column("raw_reply", sa.String(), nullable=True),
        sa.Column("raw_reply_withheld", sa.String(), nullable=True),
        sa.PrimaryKeyConstraint("decision_id"),
    )
