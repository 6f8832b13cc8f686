"""Daily totals of visits to the public site."""

import sqlalchemy as sa
from alembic import op

from app.store.tables import Int64

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "visits",
        sa.Column("day_ms", Int64, nullable=False),
        sa.Column("aspect", sa.String(), nullable=False),
        sa.Column("value", sa.String(), nullable=False),
        sa.Column("views", Int64, nullable=False),
        sa.PrimaryKeyConstraint("day_ms", "aspect", "value"),
    )
