"""Databases, Redis, a browser and Node. Each test worker starts its own servers, when a test first asks."""

import pytest

from tests.support.programs import CHROMIUM_NAMES, require_program
from tests.support.services import PostgresServer, RedisServer


@pytest.fixture(scope="session")
def postgres_server():
    with PostgresServer() as server:
        yield server


@pytest.fixture(scope="session")
def redis_server():
    with RedisServer() as server:
        yield server


@pytest.fixture
def postgres_url(postgres_server):
    # `start` does nothing unless a fault test left the server down.
    postgres_server.start()
    url = postgres_server.create_database()
    yield url
    postgres_server.start()
    postgres_server.drop_database(url)


@pytest.fixture
def redis_url(redis_server):
    redis_server.start()
    redis_server.flush()
    return redis_server.url()


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres_url")
    return f"sqlite:///{tmp_path / 'league.db'}"


@pytest.fixture(scope="session")
def chromium():
    return require_program("Chromium", *CHROMIUM_NAMES)


@pytest.fixture(scope="session")
def node():
    return require_program("Node.js", "node")
