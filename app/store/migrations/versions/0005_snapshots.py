"""Snapshots and the bars that they were made from."""

import sqlalchemy as sa
from alembic import op

from app.store.tables import Int64

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "snapshots",
        sa.Column("cycle_ms", Int64, autoincrement=False, nullable=False),
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("cycle_ms"),
    )
    op.create_index("ix_snapshots_id", "snapshots", ["id"])
    op.create_table(
        "snapshot_bars",
        sa.Column("cycle_ms", Int64, nullable=False),
        sa.Column("market", sa.String(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("cycle_ms", "market"),
    )
