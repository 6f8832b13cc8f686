import psycopg
import pytest
import redis

from tests.support.programs import require_program


@pytest.mark.parametrize("_attempt", [1, 2])
def test_each_test_gets_empty_stores(postgres_url, redis_url, _attempt):
    with psycopg.connect(postgres_url) as connection, redis.Redis.from_url(redis_url) as client:
        connection.execute("CREATE TABLE marks (n int)")
        assert client.incr("visits") == 1


def test_postgres_keeps_its_address_and_commits_through_a_crash(postgres_server, postgres_url):
    with psycopg.connect(postgres_url) as connection:
        connection.execute("CREATE TABLE marks AS SELECT 7 AS n")
    postgres_server.stop(crash=True)
    with pytest.raises(psycopg.OperationalError):
        psycopg.connect(postgres_url)
    postgres_server.start()
    with psycopg.connect(postgres_url) as connection:
        assert connection.execute("SELECT n FROM marks").fetchall() == [(7,)]


def test_redis_comes_back_empty(redis_server, redis_url):
    with redis.Redis.from_url(redis_url) as client:
        client.set("visits", 5)
    redis_server.restart()
    with redis.Redis.from_url(redis_url) as client:
        assert client.get("visits") is None


@pytest.mark.parametrize(("ci", "outcome"), [("", pytest.skip.Exception), ("true", pytest.fail.Exception)])
def test_a_missing_program_skips_but_fails_ci(monkeypatch, tmp_path, ci, outcome):
    monkeypatch.setenv("CI", ci)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(outcome, match="Redis is not installed"):
        require_program("Redis", "redis-server")
