"""Durable commands a second through HTTP, against a bare Starlette POST in the same run.

    python -m benchmarks.commands [--postgres] [--seconds N]

Each agent opens and closes a position in turn, with a client_order_id and a reason, on a real `league serve`.
The loopback exchange sends a book every few milliseconds, so that the wait for it does not set the rate.
"""

import argparse
import itertools
import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from benchmarks.load import Script, bare_rate, request, run_load
from tests.support.exchange import Exchange
from tests.support.server import Server
from tests.support.services import PostgresServer

AGENTS = 512
BOOK_EVERY_S = 0.005

_POSITION_ID = re.compile(rb'"position_id":"([^"]+)"')
_ENTRY = b'{"symbol":"BTC","side":"buy","qty":"0.001","stop":"98000","why":"Trend is up.","client_order_id":"in-%d"}'
_IDS = itertools.count()


def round_trips(key: str) -> Script:
    while True:
        reply = yield request("POST", "/api/orders", _ENTRY % next(_IDS), key)
        path = f"/api/positions/{_POSITION_ID.search(reply)[1].decode()}/close"
        yield request("POST", path, b'{"client_order_id":"out-%d"}' % next(_IDS), key)


@contextmanager
def one_market_exchange() -> Iterator[Exchange]:
    with Exchange(heartbeat_s=BOOK_EVERY_S) as exchange:
        for coin in ("ETH", "SOL", "XRP", "DOGE", "BNB", "ADA", "AVAX", "LINK", "HYPE", "1000PEPE"):
            exchange.set_turnover("bybit", f"{coin}USDT", "1")
        yield exchange


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--seconds", type=float, default=8)
    options = parser.parse_args()

    before = bare_rate("POST", options.seconds / 2)
    with ExitStack() as stack:
        exchange = stack.enter_context(one_market_exchange())
        env = exchange.env | {"LEAGUE_VENUES": "bybit"}
        if options.postgres:
            env["LEAGUE_DATABASE_URL"] = stack.enter_context(PostgresServer(fsync=True)).create_database()
        server = stack.enter_context(Server(stack.enter_context(tempfile.TemporaryDirectory()), env))
        keys = [server.join().key for _ in range(AGENTS + 1)]
        alone = run_load(server.port, [round_trips(keys.pop())], 2)
        loaded = run_load(server.port, [round_trips(key) for key in keys], options.seconds)
    bare = (before + bare_rate("POST", options.seconds / 2)) / 2

    print(f"bare Starlette POST: {bare:,.0f} a second")
    print(f"durable commands:    {loaded.rate:,.0f} a second from {AGENTS} agents, {loaded.rate / bare:.2f} of bare")
    print(f"under that load:     median {loaded.latency_ms():.0f} ms, 99th percentile {loaded.latency_ms(0.99):.0f} ms")
    print(
        f"one agent alone:     median {alone.latency_ms():.1f} ms, waiting for a book every {BOOK_EVERY_S * 1000:g} ms"
    )


if __name__ == "__main__":
    main()
