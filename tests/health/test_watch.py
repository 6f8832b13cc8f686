"""/statusz, the alert and `league admin status`, as troubles come and go."""

import json
import shutil
from contextlib import ExitStack
from dataclasses import replace
from types import SimpleNamespace

import pytest

from app.engine.times import DAY_MS
from app.health.alerts import AlertFailed, send_alert
from app.health.checks import check_jobs
from app.health.watch import Watch, advance
from app.leaderboard.nightly.child import ScoringFailed
from app.rulebooks import load_rulebook
from app.settings import Settings
from app.store.db.database import StoreError
from app.store.identity import write_fact
from app.store.queries.operator.health import Reading
from tests.support.callers import admin
from tests.support.events import store_of
from tests.support.exchange import Exchange
from tests.support.inprocess import InProcessServer, World
from tests.support.receiver import Receiver
from tests.support.templates import copy_postgres_template


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def watched(request, tmp_path_factory):
    url = copy_postgres_template(request.getfixturevalue("postgres_server")) if request.param == "postgres" else None
    with ExitStack() as stack:
        receiver, world = stack.enter_context(Receiver()), stack.enter_context(World(timer_ms=1000))
        exchange = stack.enter_context(Exchange(heartbeat_s=5, markets=1, world=world))
        env = {"LEAGUE_DATABASE_URL": url, "LEAGUE_ALERT_URL": receiver.url, "LEAGUE_MIN_FREE_MB": "1"}
        server = stack.enter_context(InProcessServer(tmp_path_factory.mktemp("watched"), exchange, env))
        server.receiver = receiver
        yield server


@pytest.fixture
def server(watched):
    watched.receiver.requests.clear()
    watched.world.advance(10)
    return watched


def live(server, seconds):
    """Most of the time is skipped, in steps too short for a feed to count as lost."""
    for _ in range(seconds // 5):
        server.world.jump(4)
        server.world.advance(1)


def reasons(server):
    reply = server.http.get("/statusz")
    assert reply.status_code == (503 if reply.json()["reasons"] else 200)
    return reply.json()["reasons"]


def alerts(server):
    return [json.loads(each.body)["content"].partition("\n")[2] for each in server.receiver.requests]


def test_a_lost_venue_is_told_once_after_a_minute_and_once_as_it_ends_across_a_restart(server):
    server.exchange.refuse("bybit")
    live(server, 55)
    assert (reasons(server), alerts(server)) == ([], [])
    live(server, 20)
    (reason,) = reasons(server)
    assert reason.startswith("Feed bybit: No market has a fresh book.")
    assert server.http.get("/readyz").status_code == 200
    status = server.run("admin", "status")
    assert (status.returncode, "Feed bybit\tTROUBLE" in status.stdout) == (1, True)

    server.kill()
    server.start(until="ready")
    live(server, 15)
    assert reasons(server) == [reason]
    # A second process, which sees the same.
    server.world.run(Watch(server.league).look)
    server.exchange.restore("bybit")
    live(server, 50)
    started, ended = alerts(server)
    assert (started, reasons(server)) == (f"Trouble. {reason}", [])
    assert ended.startswith("Resolved. Feed bybit")
    assert "Feed bybit\tok" in admin(server, "status")
    assert "hush-hush" not in server.log


def test_a_lost_database_is_told_and_a_refused_message_is_sent_again(server, monkeypatch):
    async def fail(*_, **__):
        raise StoreError("gone")

    with monkeypatch.context() as broken:
        for method in ("read", "write"):
            broken.setattr(server.database, method, fail)
        server.receiver.status = 503
        live(server, 70)
        assert reasons(server) == ["Database: It does not answer."]
    server.receiver.status = 204
    refused = len(alerts(server))
    live(server, 45)
    started, ended = alerts(server)[refused:]
    assert (refused > 0, started, ended[:18]) == (True, "Trouble. Database: It does not answer.", "Resolved. Database")


def test_a_missed_night_and_a_disk_that_will_soon_be_full(server, monkeypatch):
    def fail(*_, **__):
        raise ScoringFailed("planted")

    server.join()
    with monkeypatch.context() as broken:
        broken.setattr("app.leaderboard.nightly.child.score_midnight", fail)
        broken.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=3 * 10**9))
        server.kill()
        server.world.jump_to("2026-03-05T00:29:30Z")
        now_ms = server.world.now_ms()
        with store_of(server) as database, database.writing() as session:
            write_fact(session, "store_sizes", json.dumps([[now_ms - 2 * DAY_MS, 10**9], [now_ms, 2 * 10**9]]))
        server.start()
        live(server, 75)
        assert reasons(server) == ["Disk: Free room is low."]
        live(server, 30)
        assert reasons(server)[0].startswith("Last night: The night of 2026-03-05 00:00 UTC has not been scored.")
        assert "It grows by 500.0 MB a day. That leaves room for 6 days." in alerts(server)[0]
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=4 * 10**9))
    assert server.run("nightly").returncode == 0
    live(server, 30)
    assert (reasons(server), alerts(server)[2].count("Resolved")) == ([], 2)


def test_a_jobs_worker_that_has_gone_is_missed(server):
    async def readings(seconds_later):
        clock = SimpleNamespace(now_ms=lambda: server.world.now_ms() + seconds_later * 1000)
        return [each.is_bad for each in await check_jobs(replace(server.league, clock=clock))]

    assert [server.world.run(readings, seconds) for seconds in (29, 61)] == [[False], [True]]


def test_status_says_when_no_server_has_reported(server):
    assert "accepted" in admin(server, "try-alert")
    assert alerts(server) == ["This is a test. Nothing needs you."]
    server.kill()
    server.world.jump(300)
    assert "no server has reported since" in admin(server, "status", exit_code=1)


def test_a_trouble_that_only_one_of_two_processes_has_is_told_once_and_lasts_as_long():
    bad, good = [Reading("Disk", "Low.", is_bad=True)], [Reading("Disk", "Fine.")]
    known, told = {}, []
    for at_s in range(0, 300, 5):
        has_it = at_s % 10 == 0 and at_s <= 180
        known, lines = advance(known, bad if has_it else good, {"Disk": 0} if has_it else {}, at_s * 1000)
        told += [(at_s, line) for line in lines]
    assert told == [(60, "Trouble. Disk: Low."), (200, "Resolved. Disk is well again, after 3 min.")]


def test_a_message_has_the_form_that_each_service_documents():
    with Receiver() as receiver:
        settings = Settings(alert_url=receiver.url, public_url="https://league.example.org")
        send_alert(settings, load_rulebook(), "<!channel> & @everyone " + "字" * 2000)
        receiver.status = 404
        with pytest.raises(AlertFailed, match="HTTP 404") as refused:
            send_alert(settings, load_rulebook(), "Lost.")
    request = receiver.requests[0]
    body = json.loads(request.body)
    assert (refused.value.is_final, request.headers["Content-Type"]) == (True, "application/json")
    assert body["text"].startswith("Skill League, https://league.example.org\n&lt;!channel&gt; &amp; @everyone")
    assert (len(body["content"].encode()) <= 2000, body["allowed_mentions"]) == (True, {"parse": []})
    assert (request.headers["X-Template"], request.headers["X-Message"]) == ("yes", "{{.content}}")
