"""Migrations, and what a store refuses to become."""

from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from msgspec.structs import replace
from sqlalchemy import text

from app.clock import Clock
from app.settings import Settings, SetupError
from app.store.db.database import Database
from app.store.db.database import database_url as store_url
from app.store.db.schema import migrate
from app.store.identity import LIVE_PRICES, Identity, Prices, claim_identity
from app.store.opening import open_existing_store, open_store, read_secret
from app.store.queries.nights import latest_night, sole_scorer
from app.store.tables import all_tables
from tests.support.rig import RULES


def test_the_migrations_build_exactly_the_tables(database):
    with database.reading() as session:
        assert compare_metadata(MigrationContext.configure(session.connection()), all_tables()) == []


def test_a_store_from_a_newer_release_is_refused(database):
    with database.writing() as session:
        session.exec(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(SetupError, match="newer release"):
        migrate(database)


@pytest.mark.parametrize(
    ("other", "said"),
    [
        (Identity(RULES, Prices("simulated", "simulated prices")), "never share a store"),
        (Identity(replace(RULES, name="mine"), LIVE_PRICES), "runs the rulebook 'open'"),
        (Identity(replace(RULES, capital=RULES.capital * 2), LIVE_PRICES), "version above 2"),
        (Identity(replace(RULES, version=3, venues={}), LIVE_PRICES), "drops bybit, hyperliquid"),
    ],
)
def test_a_store_keeps_its_prices_and_its_rulebook(database, other, said):
    with database.writing() as session:
        claim_identity(session, Identity(RULES, LIVE_PRICES), Clock().now_ms())
        with pytest.raises(SetupError, match=said):
            claim_identity(session, other, Clock().now_ms())
        claim_identity(session, Identity(replace(RULES, version=3, cycle_ms=1), LIVE_PRICES), Clock().now_ms())


def test_a_mistyped_folder_is_not_made_into_a_league(tmp_path):
    with pytest.raises(SetupError, match="no league"):
        open_existing_store(Settings(), tmp_path / "typo")
    assert not (tmp_path / "typo").exists()


@pytest.mark.parametrize("url", ["mysql://a:hunter2@127.0.0.1/b", "nonsense", "postgresql://a:hunter2@127.0.0.1:1/b"])
def test_a_bad_database_address_is_explained_without_its_password(tmp_path, url):
    with pytest.raises(SetupError) as caught:
        open_store(Settings(database_url=url), tmp_path)
    assert "hunter2" not in str(caught.value)


def test_the_secret_is_made_once_and_kept_private(tmp_path):
    assert read_secret(Settings(), tmp_path) == read_secret(Settings(), tmp_path) != b""
    assert [(path.name, path.stat().st_mode & 0o777) for path in tmp_path.iterdir()] == [("secret", 0o600)]


def test_a_migration_does_not_wait_for_the_scorings_lock(postgres_url, tmp_path):
    url = store_url(Settings(database_url=postgres_url), tmp_path)
    impatient = url.update_query_dict({"options": "-c lock_timeout=2000"})
    with closing(Database(impatient)) as database, sole_scorer(database):
        migrate(database)
        with database.reading() as session:
            assert latest_night(session) is None
