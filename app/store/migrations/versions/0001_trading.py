"""The ledger, its read tables, agents and markets."""

import sqlalchemy as sa
from alembic import op

from app.store.tables import Int64

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "accounts",
        sa.Column("agent_id", Int64, autoincrement=False, nullable=False),
        sa.Column("seq", Int64, nullable=False),
        sa.Column("hash", sa.String(), nullable=False),
        sa.Column("state", sa.String(), nullable=False),
        sa.Column("day_ms", Int64, nullable=False),
        sa.Column("day_equity", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("agent_id"),
    )
    op.create_table(
        "agents",
        sa.Column("id", Int64, nullable=False),
        sa.Column("slug", sa.String(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("skeleton", sa.String(), nullable=False),
        sa.Column("key_hash", sa.String(), nullable=False),
        sa.Column("house", sa.Boolean(), nullable=False),
        sa.Column("delisted", sa.Boolean(), nullable=False),
        sa.Column("joined_ms", Int64, nullable=False),
        sa.Column("last_seen_ms", Int64, nullable=False),
        sa.Column("about", sa.String(), nullable=True),
        sa.Column("source", sa.String(), nullable=True),
        sa.Column("client", sa.String(), nullable=True),
        sa.Column("btc_at_joining", sa.String(), nullable=True),
        sa.Column("eth_at_joining", sa.String(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("key_hash"),
        sa.UniqueConstraint("skeleton"),
        sa.UniqueConstraint("slug"),
    )
    op.create_table(
        "facts",
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("value", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "fundings",
        sa.Column("market", sa.String(), nullable=False),
        sa.Column("settled_ms", Int64, nullable=False),
        sa.Column("agent_id", Int64, nullable=False),
        sa.PrimaryKeyConstraint("market", "settled_ms", "agent_id"),
    )
    op.create_table(
        "gaps",
        sa.Column("market", sa.String(), nullable=False),
        sa.Column("from_ms", Int64, nullable=False),
        sa.Column("to_ms", Int64, nullable=False),
        sa.Column("reason", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("market", "from_ms"),
    )
    op.create_table(
        "holdings",
        sa.Column("market", sa.String(), nullable=False),
        sa.Column("to_ms", Int64, nullable=False),
        sa.Column("position_id", sa.String(), nullable=False),
        sa.Column("agent_id", Int64, nullable=False),
        sa.Column("from_ms", Int64, nullable=False),
        sa.Column("qty", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("market", "to_ms", "position_id"),
    )
    op.create_table(
        "invites",
        sa.Column("code_hash", sa.String(), nullable=False),
        sa.Column("house", sa.Boolean(), nullable=False),
        sa.Column("uses_left", sa.Integer(), nullable=False),
        sa.Column("created_ms", Int64, nullable=False),
        sa.PrimaryKeyConstraint("code_hash"),
    )
    op.create_table(
        "ledger",
        sa.Column("agent_id", Int64, nullable=False),
        sa.Column("seq", Int64, nullable=False),
        sa.Column("hash", sa.String(), nullable=False),
        sa.Column("text", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("agent_id", "seq"),
    )
    op.create_table(
        "markets",
        sa.Column("market", sa.String(), nullable=False),
        sa.Column("state", sa.String(), nullable=False),
        sa.Column("funded_ms", Int64, nullable=False),
        sa.PrimaryKeyConstraint("market"),
    )
    op.create_table(
        "orders",
        sa.Column("agent_id", Int64, nullable=False),
        sa.Column("seq", Int64, nullable=False),
        sa.Column("status", sa.String(), nullable=False),
        sa.Column("body", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("agent_id", "seq"),
    )
    op.create_table(
        "owner",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("epoch", Int64, nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "receipts",
        sa.Column("agent_id", Int64, nullable=False),
        sa.Column("id_digest", sa.String(), nullable=False),
        sa.Column("body", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("agent_id", "id_digest"),
    )
    op.create_table(
        "remarks",
        sa.Column("agent_id", Int64, nullable=False),
        sa.Column("digest", sa.String(), nullable=False),
        sa.Column("salt", sa.String(), nullable=False),
        sa.Column("why", sa.String(), nullable=True),
        sa.Column("withheld", sa.String(), nullable=True),
        sa.Column("strategy", sa.String(), nullable=True),
        sa.Column("client_order_id", sa.String(), nullable=True),
        sa.Column("decision_id", sa.String(), nullable=True),
        sa.PrimaryKeyConstraint("agent_id", "digest"),
    )
    op.create_table(
        "settlements",
        sa.Column("market", sa.String(), nullable=False),
        sa.Column("at_ms", Int64, nullable=False),
        sa.Column("rate", sa.String(), nullable=False),
        sa.Column("price", sa.String(), nullable=False),
        sa.Column("price_basis", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("market", "at_ms"),
    )
    op.create_table(
        "trades",
        sa.Column("agent_id", Int64, nullable=False),
        sa.Column("seq", Int64, nullable=False),
        sa.Column("finished_seq", Int64, nullable=False),
        sa.Column("opened_ms", Int64, nullable=False),
        sa.Column("closed_ms", Int64, nullable=False),
        sa.Column("pnl", sa.String(), nullable=False),
        sa.Column("risk", sa.String(), nullable=False),
        sa.Column("body", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("agent_id", "seq"),
    )
    op.create_index("ix_trades_agent_finished", "trades", ["agent_id", "finished_seq"], unique=False)
    op.create_index(op.f("ix_trades_closed_ms"), "trades", ["closed_ms"], unique=False)
    op.create_table(
        "walk_ins",
        sa.Column("day_ms", Int64, nullable=False),
        sa.Column("address_hmac", sa.String(), nullable=False),
        sa.Column("count", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("day_ms", "address_hmac"),
    )
    op.execute("INSERT INTO owner (id, epoch) VALUES (1, 0)")
