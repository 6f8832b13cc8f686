"""League servers that trade against the loopback exchange."""

import pytest

from tests.support.server import Server


@pytest.fixture
def server(tmp_path, exchange):
    """On SQLite."""
    with Server(tmp_path, exchange.env) as server:
        yield server


@pytest.fixture
def any_server(tmp_path, exchange, database_url):
    """Runs the test once on SQLite and once on PostgreSQL."""
    with Server(tmp_path, exchange.env | {"LEAGUE_DATABASE_URL": database_url}) as server:
        yield server
