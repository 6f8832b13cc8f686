"""Who counts as invited in an older store, and the cost of listing orders by status."""

from contextlib import closing

import pytest
from alembic import command
from sqlalchemy import text

from app.engine.times import DAY_MS
from app.jobs.retention import forget
from app.settings import Settings
from app.store.db.bulk import insert_rows
from app.store.db.database import Database
from app.store.db.database import database_url as store_url
from app.store.db.schema import alembic_config, migrate
from app.store.queries.agents import agents_by_key_hash
from app.store.queries.trading import orders_before
from app.store.tables.trading import OrderRow

OLD_AGENT = text(
    "INSERT INTO agents (slug, name, skeleton, key_hash, house, delisted, joined_ms, last_seen_ms)"
    " VALUES (:name, :name, :name, :name, :house, false, :at_ms, :at_ms)"
)


def test_whoever_could_have_used_an_invite_in_an_older_store_stays_invited(database_url, tmp_path):
    with closing(Database(store_url(Settings(database_url=database_url), tmp_path))) as database:
        with database.writing() as session:
            connection = session.connection()
            command.upgrade(alembic_config(connection), "0008")
            invites = f"('a', true, 0, 0), ('b', false, 0, {10 * DAY_MS})"
            connection.execute(text(f"INSERT INTO invites (code_hash, house, uses_left, created_ms) VALUES {invites}"))
            for name, house, day in (("house", True, 1), ("early", False, 2), ("late", False, 11)):
                connection.execute(OLD_AGENT, {"name": name, "house": house, "at_ms": day * DAY_MS})
        migrate(database)
        with database.writing() as session:
            forget(session, 1000 * DAY_MS)
            found = agents_by_key_hash(session, ["house", "early", "late"])
    assert {name: each.is_vouched_for for name, each in found.items()} == {"house": True, "early": False, "late": True}


@pytest.mark.parametrize(
    ("stored", "wanted"), [("filled", "waiting"), ("filled", "cancelled"), ("cancelled", "filled")]
)
def test_listing_by_status_does_not_read_the_other_orders(tmp_path, stored, wanted):
    with closing(Database(store_url(Settings(), tmp_path))) as database:
        migrate(database)
        with database.writing() as session:
            insert_rows(session, OrderRow, [(1, seq, stored, "") for seq in range(20_000)])
            hundreds_of_steps = []
            session.connection().connection.set_progress_handler(lambda: hundreds_of_steps.append(1), 100)
            assert orders_before(session, 1, None, 50, wanted) == orders_before(session, 1, 19_000, 50, wanted) == []
            assert len(hundreds_of_steps) < 10
