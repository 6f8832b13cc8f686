"""Bars that are owed after an outage."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.create_table(
        "owed_bars",
        sa.Column("market", sa.String(), nullable=False),
        sa.Column("debts", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("market"),
    )
