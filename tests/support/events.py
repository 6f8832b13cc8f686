"""Making an agent's events, and reading them by poll and by socket."""

import json

from websockets.sync.client import connect

from tests.support.server import accepted


def take_turns(trader, count):
    """Opens and closes a position so many times, which makes three events each time."""
    for _ in range(count):
        trader.close(trader.enter()["position"])


def events_of(trader):
    return accepted(trader.get("/api/events", limit=500))["events"]


def open_stream(server, headers, query="", **options):
    url = f"ws://127.0.0.1:{server.port}/api/stream?{query}"
    return connect(url, additional_headers=headers, proxy=None, open_timeout=40, close_timeout=1, **options)


def read_events(socket, count):
    return [json.loads(socket.recv(40)) for _ in range(count)]
