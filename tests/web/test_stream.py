import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from app.access.last_seen import LastSeen
from app.clock import Clock
from app.runtime import ledger_waiter as heads
from app.runtime.league import League
from app.settings import Settings
from app.web import stream
from tests.support.events import block, events_of, open_stream, read_events, store_of, take_turns
from tests.support.inprocess import running_league
from tests.support.server import accepted, refused, wait_for


@pytest.fixture(scope="module")
def league(tmp_path_factory):
    with running_league(tmp_path_factory.mktemp("stream")) as server:
        yield server
        assert "Exception in ASGI" not in server.log


def denial(server, headers, query=""):
    """The refused handshake's status, code and headers, or None if the socket opened."""
    try:
        with open_stream(server, headers, query):
            return None
    except InvalidStatus as error:
        return error.response.status_code, json.loads(error.response.body)["error"]["code"], error.response.headers


def closing_code(socket):
    with pytest.raises(ConnectionClosed) as closed:
        socket.recv(40)
    return closed.value.rcvd.code


def test_reconnects_and_a_kill_leave_no_gap_and_no_duplicate(any_server):
    trader, seen = any_server.join(), []

    def follow(count):
        with open_stream(any_server, trader.headers, f"after={len(seen)}") as socket:
            seen.extend(read_events(socket, count))

    with ThreadPoolExecutor(1) as pool:
        trading = pool.submit(take_turns, trader, 10)
        for _ in range(7):
            follow(4)
        trading.result()
    with open_stream(any_server, trader.headers, "after=28") as socket:
        seen.extend(read_events(socket, 1))
        any_server.restart()
    take_turns(trader, 1)
    follow(5)

    assert [event["seq"] for event in seen] == list(range(1, 35))
    assert seen == events_of(trader)


def test_a_socket_carries_only_its_own_agents_events(league):
    trader, stranger = league.join(), league.join()
    with open_stream(league, trader.headers) as socket:
        take_turns(stranger, 1)
        socket.send("ping")
        assert socket.ping().wait(40)
        take_turns(trader, 1)
        assert read_events(socket, 4) == events_of(trader)


def test_refusals_come_before_the_upgrade(league):
    trader = league.join()
    assert denial(league, {})[:2] == (401, "unauthorized")
    assert denial(league, {"Authorization": "Bearer wrong"})[:2] == (401, "unauthorized")
    for query in ("after=2", "after=x", "aftr=1"):
        assert denial(league, trader.headers, query)[:2] == (422, "invalid_request")
    refused(trader.get("/api/stream"), 426, "invalid_request")


def test_an_agents_sockets_are_bounded(league):
    trader = league.join()
    with ExitStack() as stack:
        for _ in range(8):
            stack.enter_context(open_stream(league, trader.headers))
        status, code, headers = denial(league, trader.headers)
        assert (status, code, headers["retry-after"]) == (429, "rate_limited", "5")
        assert denial(league, league.join().headers) is None
    wait_for(lambda: denial(league, trader.headers) is None, "a free place")


@pytest.mark.parametrize("trades_on", [True, False])
def test_replacing_the_key_ends_the_socket(league, trades_on):
    trader = league.join()
    with open_stream(league, trader.headers, "after=1") as socket:
        trader.key = accepted(trader.post("/api/me/key"))["key"]
        if trades_on:
            trader.enter()
        assert closing_code(socket) == 4401


def test_a_client_that_keeps_talking_is_closed(league):
    with open_stream(league, league.join().headers, "after=1") as socket:
        for _ in range(121):
            socket.send("hello")
        assert closing_code(socket) == 1008


def test_a_socket_does_not_hold_up_a_stop(server):
    with open_stream(server, server.join().headers, "after=1") as socket:
        assert server.stop() == 0
        assert closing_code(socket) == 1012
    assert "graceful shutdown exceeded" not in server.log


def test_a_block_ends_the_socket(league):
    trader = league.join()
    with open_stream(league, trader.headers, "after=1") as socket:
        block(league, trader)
        assert closing_code(socket) == 4403
    assert denial(league, trader.headers)[:2] == (403, "blocked")


def test_events_on_a_socket_draw_on_no_allowance(league):
    trader = league.join()
    with open_stream(league, trader.headers) as socket:
        before = trader.get("/api/me").headers
        position = trader.enter()["position"]
        trader.close(position)
        read_events(socket, 4)
        after = trader.get("/api/me").headers
    # The entry and this look; a close has its own allowance, and a new minute only gives some back.
    assert int(after["ratelimit-remaining"]) >= int(before["ratelimit-remaining"]) - 2


@pytest.fixture
def unnudged(league):
    """The same league as a second process would see it if every nudge were lost."""
    gateway = SimpleNamespace(subscribe=lambda _: None)
    with store_of(league) as database:
        yield League(Settings(), b"secret", None, None, Clock(), database, (), gateway, None, None)


def converse(league, trader, send):
    incoming = asyncio.Queue()
    incoming.put_nowait({"type": "websocket.connect"})
    headers = [(b"host", b"league"), (b"authorization", trader.headers["Authorization"].encode())]
    scope = {"type": "websocket", "scheme": "ws", "headers": headers, "query_string": b""}
    return asyncio.create_task(stream.stream_routes(league)[0].app(scope, incoming.get, send))


@pytest.mark.anyio
async def test_a_lost_nudge_loses_no_event_and_an_open_socket_is_seen(league, unnudged, monkeypatch):
    monkeypatch.setattr(heads, "RECHECK_S", 0.01)
    trader, sent, seen = league.join(), asyncio.Queue(), asyncio.Queue()
    unnudged.singleton(LastSeen).note = seen.put_nowait
    conversation = converse(unnudged, trader, sent.put)
    # On opening, with the first event, and then with nothing to send.
    for _ in range(3):
        await seen.get()
    await asyncio.to_thread(trader.enter)
    _, *frames = [await sent.get() for _ in range(3)]
    assert [json.loads(frame["text"])["seq"] for frame in frames] == [1, 2]
    unnudged.closing.set()
    await conversation


@pytest.mark.anyio
async def test_a_reader_that_takes_nothing_is_dropped(league, unnudged, monkeypatch):
    monkeypatch.setattr(stream, "LONGEST_STALL_S", 0.05)
    trader, sent = league.join(), []
    take_turns(trader, 1)

    async def send(message):
        sent.append((message["type"], message.get("code")))
        if message["type"] == "websocket.send":
            await asyncio.Event().wait()

    await converse(unnudged, trader, send)
    assert sent == [("websocket.accept", None), ("websocket.send", None), ("websocket.close", 1013)]
    unnudged.closing.set()
