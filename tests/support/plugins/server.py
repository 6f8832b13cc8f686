"""League servers that trade against the loopback exchange."""

import pytest

from tests.support import waiting
from tests.support.inprocess import InProcessServer, World
from tests.support.server import Server
from tests.support.templates import copy_postgres_template, copy_sqlite_template


@pytest.fixture(autouse=True)
def _begin_in_real_time():
    waiting.pass_time_in(None)


@pytest.fixture
def world():
    """Virtual time. A test that uses it, itself or through a fixture, has its `exchange` there too."""
    with World() as world:
        yield world


@pytest.fixture(params=["sqlite", "postgres"])
def store_url(request, tmp_path):
    """A database that has its tables. Runs the test once on SQLite and once on PostgreSQL."""
    if request.param == "sqlite":
        copy_sqlite_template(tmp_path / "league.db")
        yield f"sqlite:///{tmp_path / 'league.db'}"
        return
    postgres = request.getfixturevalue("postgres_server")
    postgres.start()
    url = copy_postgres_template(postgres)
    yield url
    postgres.start()
    postgres.drop_database(url)


@pytest.fixture
def server(tmp_path, world, exchange):
    """In this process, on SQLite."""
    with InProcessServer(tmp_path, exchange) as server:
        yield server


@pytest.fixture
def any_server(tmp_path, store_url, world, exchange):
    """In this process, on each database."""
    with InProcessServer(tmp_path, exchange, {"LEAGUE_DATABASE_URL": store_url}) as server:
        yield server


@pytest.fixture
def real_server(tmp_path, exchange):
    """In a process of its own, on SQLite."""
    with Server(tmp_path, exchange.env) as server:
        yield server


@pytest.fixture
def any_real_server(tmp_path, store_url, exchange):
    """In a process of its own, on each database."""
    with Server(tmp_path, exchange.env | {"LEAGUE_DATABASE_URL": store_url}) as server:
        yield server
