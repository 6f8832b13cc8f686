"""Which agents were invited, and finding an agent's orders by status without reading them all."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("agents", sa.Column("invited", sa.Boolean(), nullable=False, server_default=sa.false()))
    # Who used an invite was not recorded until now, so everyone who could have used one counts as invited.
    # A day allows for the operator's clock, which dated the invite, being ahead of the server's.
    op.execute(
        "UPDATE agents SET invited = true"
        " WHERE house OR joined_ms >= (SELECT min(created_ms) - 86400000 FROM invites WHERE NOT invites.house)"
    )
    op.create_index("ix_orders_agent_status", "orders", ["agent_id", "status", "seq"])
