"""How each decision's model call went, with running totals."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.add_column("decisions", sa.Column("call", sa.String(), nullable=True))
    for name in ("total_calls", "total_failed", "total_unreadable"):
        op.add_column("decisions", sa.Column(name, sa.Integer(), nullable=False, server_default="0"))
