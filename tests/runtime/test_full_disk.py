import resource
import time
from contextlib import ExitStack

import psycopg
import pytest

from tests.support.server import Server, wait_for


def assert_steadily_not_ready(server):
    wait_for(lambda: "a commit failed" in server.http.get("/readyz").text, "a failed commit")
    # Several times the pause before a reload.
    until_s = time.monotonic() + 2
    while time.monotonic() < until_s:
        assert server.http.get("/readyz").status_code == 503
        time.sleep(0.03)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux can limit another process's files")
def test_room_for_small_writes_does_not_make_it_ready(real_server):
    trader = real_server.join()
    unlimited = resource.RLIM_INFINITY
    size = (real_server.data_dir / "league.db-wal").stat().st_size
    resource.prlimit(real_server.process.pid, resource.RLIMIT_FSIZE, (size, unlimited))
    wait_for(lambda: "A commit failed" in real_server.log)
    size = (real_server.data_dir / "league.db-wal").stat().st_size
    resource.prlimit(real_server.process.pid, resource.RLIMIT_FSIZE, (size + 100_000, unlimited))
    assert_steadily_not_ready(real_server)
    resource.prlimit(real_server.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    real_server.wait_trading()
    assert trader.enter()["position"]


def test_the_api_role_is_not_ready_while_the_engines_commits_fail(tmp_path, exchange, postgres_url, redis_url):
    env = exchange.env | {"LEAGUE_DATABASE_URL": postgres_url, "LEAGUE_REDIS_URL": redis_url}
    with ExitStack() as stack:
        _, api = (stack.enter_context(Server(tmp_path, env, "--role", role)) for role in ("engine", "api"))
        connection = stack.enter_context(psycopg.connect(postgres_url, autocommit=True))
        connection.execute("ALTER TABLE markets ADD CONSTRAINT disk_full CHECK (false) NOT VALID")
        assert_steadily_not_ready(api)
        connection.execute("ALTER TABLE markets DROP CONSTRAINT disk_full")
        api.wait_trading()
        assert api.join().enter()["position"]
