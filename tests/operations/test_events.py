from concurrent.futures import ThreadPoolExecutor, as_completed

import pytest

from tests.support.events import events_of, take_turns
from tests.support.inprocess import running_league
from tests.support.server import accepted, refused


@pytest.fixture(scope="module")
def league(tmp_path_factory):
    with running_league(tmp_path_factory.mktemp("events")) as server:
        yield server


def test_events_tell_a_trade_in_the_shapes_of_the_replies(any_server):
    trader = any_server.join()
    waiting = trader.enter(symbol="ETH", price="2900", stop="2800", qty="0.1", client_order_id="a")["order"]
    cancelled = accepted(trader.delete(f"/api/orders/{waiting['id']}"))["order"]
    entered = trader.enter(client_order_id="b", why="Range break")
    position = entered["position"]
    accepted(trader.patch(f"/api/positions/{position['id']}", stop="99000", why="Tighter", client_order_id="c"))
    closed = trader.close(position, why="Done")

    events = events_of(trader)

    assert [event["seq"] for event in events] == [1, 2, 3, 4, 5, 6, 7]
    assert [(event["type"], event["data"]) for event in events] == [
        ("account.opened", {"capital": "2000", "rulebook": closed["trade"]["rulebook"], "prices": "live"}),
        ("order.waiting", {"order": waiting}),
        ("order.cancelled", {"order": cancelled}),
        ("order.filled", {"order": entered["order"], "risk": position["risk"], "profit": None}),
        (
            "position.amended",
            {"position_id": position["id"], "venue": "bybit", "symbol": "BTCUSDT", "stop": "99000", "target": None}
            | {"client_order_id": "c", "why": "Tighter", "why_withheld": False, "unwatched": None, "breakeven": False}
            | {"targets": [], "target_fractions": [], "target_qtys": []}
            | dict.fromkeys(("breakeven_at", "trail_pct", "trail_from", "max_hold")),
        ),
        ("order.filled", {"order": closed["order"], "risk": None, "profit": events[5]["data"]["profit"]}),
        ("trade.finished", {"trade": closed["trade"]}),
    ]
    assert events[-1]["at"] == closed["trade"]["closed_at"]


def test_pages_join_up_by_either_cursor(league):
    trader = league.join()
    take_turns(trader, 2)
    first = accepted(trader.get("/api/events", limit=4))
    second = accepted(trader.get("/api/events", after=first["last_seq"], limit=3))

    assert [event["seq"] for event in first["events"] + second["events"]] == [1, 2, 3, 4, 5, 6, 7]
    assert (first["next"], second["next"], second["last_seq"]) == ("4", None, 7)
    assert accepted(trader.get("/api/events", after=0, cursor=first["next"])) == second
    assert accepted(trader.get("/api/events", after=7, wait="0.05")) == {"events": [], "next": None, "last_seq": 7}


@pytest.mark.parametrize(
    ("field", "value"), [("after", 2), ("after", -1), ("after", "1.5"), ("after", "9" * 30), ("wait", "soon")]
)
def test_a_bad_field_is_named(league, field, value):
    assert refused(league.join().get("/api/events", **{field: value}), 422, "invalid_request")["field"] == field


def test_an_agent_sees_only_its_own_events(league):
    busy, quiet = league.join(), league.join()
    take_turns(busy, 1)
    assert [event["type"] for event in events_of(quiet)] == ["account.opened"]
    refused(league.http.get("/api/events"), 401, "unauthorized")


def fill_every_place(pool, trader):
    """Eight long polls, which are known to be waiting because a ninth has been refused."""
    polls = [pool.submit(trader.get, "/api/events", after=1, wait=600) for _ in range(9)]
    ninth = next(as_completed(polls))
    assert "8 long polls" in refused(ninth.result(), 429, "rate_limited")["message"]
    return [poll for poll in polls if poll is not ninth]


def test_long_polls_are_bounded_and_woken(league):
    trader = league.join()
    with ThreadPoolExecutor(9) as pool:
        polls = fill_every_place(pool, trader)
        assert len(events_of(trader)) == 1
        order = trader.enter()["order"]
        assert [accepted(poll.result())["events"][0]["data"]["order"] for poll in polls] == [order] * 8
    assert accepted(trader.get("/api/events", after=2, wait="0.01"))["events"] == []


def test_a_key_replaced_during_the_wait_gets_no_event(league):
    trader = league.join()
    with ThreadPoolExecutor(9) as pool:
        polls = fill_every_place(pool, trader)
        trader.key = accepted(trader.post("/api/me/key"))["key"]
        trader.enter()
        assert [poll.result().status_code for poll in polls] == [401] * 8


def test_long_polls_are_answered_when_the_server_stops(server):
    with ThreadPoolExecutor(9) as pool:
        polls = fill_every_place(pool, server.join())
        assert server.stop() == 0
        assert [accepted(poll.result())["events"] for poll in polls] == [[]] * 8
