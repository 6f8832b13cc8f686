"""The league's own one-minute bars and funding."""

import sqlalchemy as sa
from alembic import op

from app.store.tables import Int64

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.create_table(
        "price_days",
        sa.Column("market", sa.String(), nullable=False),
        sa.Column("day_ms", Int64, nullable=False),
        sa.Column("first_ms", Int64, nullable=False),
        sa.Column("last_ms", Int64, nullable=False),
        sa.Column("bars", sa.Integer(), nullable=False),
        sa.Column("imported", sa.Boolean(), nullable=False),
        sa.Column("label", sa.String(), nullable=False),
        sa.Column("instrument", sa.String(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("market", "day_ms"),
    )
    op.create_table(
        "price_fetches",
        sa.Column("market", sa.String(), nullable=False),
        sa.Column("from_ms", Int64, nullable=False),
        sa.Column("until_ms", Int64, nullable=False),
        sa.Column("rates_ms", Int64, nullable=False),
        sa.PrimaryKeyConstraint("market"),
    )
