"""Finding the delisted agents without reading every agent."""

from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.create_index("ix_agents_delisted", "agents", ["delisted"])
