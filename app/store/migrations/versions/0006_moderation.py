"""Blocks, daily writes and hidden texts."""

import sqlalchemy as sa
from alembic import op

from app.store.tables import Int64

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "blocks",
        sa.Column("subject", sa.String(), nullable=False),
        sa.Column("automatic", sa.Boolean(), nullable=False),
        sa.Column("since_ms", Int64, nullable=False),
        sa.Column("until_ms", Int64, nullable=True),
        sa.Column("reason", sa.String(), nullable=True),
        sa.PrimaryKeyConstraint("subject", "automatic"),
    )
    op.create_table(
        "daily_writes",
        sa.Column("agent_id", Int64, nullable=False),
        sa.Column("day_ms", Int64, nullable=False),
        sa.Column("count", Int64, nullable=False),
        sa.PrimaryKeyConstraint("agent_id", "day_ms"),
    )
    op.create_table(
        "hidden_values",
        sa.Column("agent_id", Int64, nullable=False),
        sa.Column("place", sa.String(), nullable=False),
        sa.Column("row_key", sa.String(), nullable=False),
        sa.Column("text", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("agent_id", "place", "row_key"),
    )
