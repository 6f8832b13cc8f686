"""Midnight prices, each agent's first night as a Candidate, and what reviews are made from."""

import sqlalchemy as sa
from alembic import op

from app.store.tables import Int64

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    op.create_table(
        "midnight_prices",
        sa.Column("market", sa.String(), nullable=False),
        sa.Column("at_ms", Int64, nullable=False),
        sa.Column("price", sa.String(), nullable=False),
        sa.Column("split_ms", Int64, nullable=False),
        sa.Column("night_id", Int64, nullable=True),
        sa.PrimaryKeyConstraint("market", "at_ms"),
    )
    op.create_table(
        "candidates",
        sa.Column("agent_id", Int64, autoincrement=False, nullable=False),
        sa.Column("since_ms", Int64, nullable=False),
        sa.PrimaryKeyConstraint("agent_id"),
    )
    op.execute(
        """
        INSERT INTO candidates (agent_id, since_ms)
        SELECT scores.agent_id, min(nights.cutoff_ms) FROM scores JOIN nights ON nights.id = scores.night_id
        WHERE nights.state = 'published' AND scores.body LIKE '%"Candidate"%' GROUP BY scores.agent_id
        """
    )
    op.create_table(
        "reviews",
        sa.Column("agent_id", Int64, autoincrement=False, nullable=False),
        sa.Column("version", Int64, nullable=False),
        sa.Column("seq", Int64, nullable=False),
        sa.Column("open_trades", sa.String(), nullable=False),
        sa.Column("totals", sa.String(), nullable=True),
        sa.PrimaryKeyConstraint("agent_id"),
    )
    op.create_table(
        "trade_facts",
        sa.Column("agent_id", Int64, nullable=False),
        sa.Column("seq", Int64, nullable=False),
        sa.Column("market", sa.String(), nullable=False),
        sa.Column("side", sa.String(), nullable=False),
        sa.Column("strategy", sa.String(), nullable=True),
        sa.Column("exposure", sa.Float(), nullable=True),
        sa.Column("due_ms", Int64, nullable=True),
        sa.Column("tries", sa.Integer(), nullable=False),
        sa.Column("body", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("agent_id", "seq"),
    )
    op.create_index("ix_trade_facts_due_ms", "trade_facts", ["due_ms"])
