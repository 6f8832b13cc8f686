"""Finding the commands that name a decision."""

import sqlalchemy as sa
from alembic import op

revision = "0017"
down_revision = "0016"


def upgrade() -> None:
    names_one = sa.text("decision_id IS NOT NULL")
    columns = ["agent_id", "decision_id"]
    op.create_index("ix_remarks_decision", "remarks", columns, sqlite_where=names_one, postgresql_where=names_one)
