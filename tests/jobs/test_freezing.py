"""Idle agents and retention periods, on a server whose clock is moved between starts."""

from sqlalchemy import text

from app.engine.times import DAY_MS, HOUR_MS
from tests.support.callers import admin
from tests.support.events import store_of
from tests.support.server import accepted, refused, wait_for


def stored(server, query):
    with store_of(server) as database, database.reading() as session:
        return [tuple(row) for row in session.connection().execute(text(query))]


def restart_at(server, exchange, offset_ms, until="trading"):
    assert server.stop() == 0
    exchange.shift_clock(offset_ms)
    server.start(until)


def public(server, trader):
    return accepted(server.http.get(f"/api/agents/{trader.slug}"))


def test_fourteen_idle_days_freeze_an_agent_until_it_resumes(server, exchange):
    idle, active = server.join(), server.join()
    idle.enter()
    idle.enter(symbol="ETH", qty="0.1", price="2900", stop="2850")

    restart_at(server, exchange, 14 * DAY_MS - HOUR_MS)
    accepted(active.get("/api/rules"))
    # A call after a long silence is written at once, so that even a crash cannot lose it.
    wait_for(lambda: stored(server, f"SELECT 1 FROM agents WHERE last_seen_ms > joined_ms + {DAY_MS}"), "last seen")
    assert public(server, idle)["status"] == "active"

    restart_at(server, exchange, 14 * DAY_MS + HOUR_MS)
    wait_for(lambda: public(server, idle)["status"] == "frozen", "the freeze")
    assert public(server, active)["status"] == "active"
    refused(idle.order(symbol="SOL", qty="1", stop="98"), 422, "frozen")
    assert idle.finished_trade()["exit_reason"] == "frozen"
    assert idle.orders(status="cancelled")[0]["cancel_reason"] == "frozen"
    assert idle.me()["status"] == "frozen"

    assert accepted(idle.post("/api/me/resume"))["status"] == "active"
    idle.enter()


def test_each_thing_is_forgotten_when_its_time_is_up(any_server, exchange):
    server = any_server
    trader = server.join(source="llms.txt", about="A careful model.")
    accepted(trader.post("/api/journal", text="Kept for ever."))
    admin(server, "block", "203.0.113.9", "--for", "179d")
    admin(server, "block", "203.0.113.10", "--for", "180d")
    admin(server, "block", "203.0.113.11")

    restart_at(server, exchange, 180 * DAY_MS - HOUR_MS, "alive")
    wait_for(lambda: stored(server, "SELECT count(*) FROM blocks") == [(2,)], "a block to be forgotten")
    assert stored(server, "SELECT * FROM walk_ins") == stored(server, "SELECT * FROM daily_writes") == []
    assert stored(server, "SELECT source, substr(client, 1, 12) FROM agents") == [("llms.txt", "python-httpx")]
    wait_for(lambda: public(server, trader)["status"] == "frozen", "the freeze")

    restart_at(server, exchange, 180 * DAY_MS + HOUR_MS, "alive")
    wait_for(lambda: stored(server, "SELECT until_ms FROM blocks") == [(None,)], "another block to be forgotten")
    assert stored(server, "SELECT source, client, about FROM agents") == [(None, None, "A careful model.")]
    assert stored(server, "SELECT text FROM notes") == [("Kept for ever.",)]
