"""An open store, without a server."""

from contextlib import closing

import pytest

from app.settings import Settings
from app.store.opening import open_store


@pytest.fixture
def database(store_url, tmp_path):
    """Runs the test once on SQLite and once on PostgreSQL."""
    with closing(open_store(Settings(database_url=store_url), tmp_path)) as database:
        yield database
