"""Durable commands a second through HTTP, against a bare Starlette POST in the same run.

    python -m benchmarks.commands [sqlite] [postgres] [split] [mcp] [--seconds N] [--agents N]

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
from tests.support.services import PostgresServer, RedisServer
from tests.support.topology import Topology

BOOK_EVERY_S = 0.005
SETUPS = {
    "sqlite": "REST, SQLite",
    "postgres": "REST, PostgreSQL",
    "split": "REST, api and engine apart",
    "mcp": "MCP, SQLite",
}

_POSITION_ID = re.compile(rb'"position_id":"([^"]+)"')
_ENTRY = b'{"symbol":"BTC","side":"buy","qty":"0.001","stop":"98000","why":"Trend is up.","client_order_id":"in-%d"}'
_TOOL_CALL = b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"%s","arguments":%s}}'
_MCP_HEADERS = "Accept: application/json, text/event-stream\r\nMCP-Protocol-Version: 2025-06-18\r\n"
_IDS = itertools.count()


def round_trips(key: str) -> Script:
    while True:
        reply = yield request("POST", "/api/orders", _ENTRY % next(_IDS), key)
        path = f"/api/positions/{_POSITION_ID.search(reply)[1].decode()}/close"
        yield request("POST", path, b'{"client_order_id":"out-%d"}' % next(_IDS), key)


def round_trips_over_mcp(key: str) -> Script:
    def call(tool: bytes, arguments: bytes) -> bytes:
        return request("POST", "/mcp", _TOOL_CALL % (tool, arguments), key, _MCP_HEADERS)

    while True:
        # A refusal is a 200 too, but it has no position's id.
        reply = yield call(b"place_order", _ENTRY % next(_IDS))
        exit_ = b'{"position_id":"%s","client_order_id":"out-%d"}' % (_POSITION_ID.search(reply)[1], next(_IDS))
        reply = yield call(b"close_position", exit_)
        assert _POSITION_ID.search(reply), reply


@contextmanager
def one_market_exchange() -> Iterator[Exchange]:
    with Exchange(heartbeat_s=BOOK_EVERY_S) as exchange:
        for coin in ("ETH", "SOL", "XRP", "DOGE", "BNB", "ADA", "AVAX", "LINK", "HYPE", "1000PEPE"):
            exchange.set_turnover("bybit", f"{coin}USDT", "1")
        yield exchange


@contextmanager
def served(setup: str) -> Iterator[Server]:
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        env = stack.enter_context(one_market_exchange()).env | {"LEAGUE_VENUES": "bybit"}
        if setup in ("postgres", "split"):
            env["LEAGUE_DATABASE_URL"] = stack.enter_context(PostgresServer(fsync=True)).create_database()
        if setup == "split":
            env["LEAGUE_REDIS_URL"] = stack.enter_context(RedisServer()).url()
            yield stack.enter_context(Topology(folder, env, apis=1, engines=1, jobs=0)).apis[0]
        else:
            yield stack.enter_context(Server(folder, env))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("setups", nargs="*", help=f"any of {', '.join(SETUPS)}; by default all")
    parser.add_argument("--seconds", type=float, default=8)
    parser.add_argument("--agents", type=int, default=512)
    options = parser.parse_args()
    if unknown := set(options.setups) - SETUPS.keys():
        parser.error(f"there is no setup {unknown.pop()!r}")

    print(f"{options.agents} agents. A lone agent's time is mostly its wait for a book, sent every {BOOK_EVERY_S} s.")
    before = bare_rate("POST", options.seconds / 2)
    for setup in options.setups or SETUPS:
        script = round_trips_over_mcp if setup == "mcp" else round_trips
        with served(setup) as server:
            keys = [server.join().key for _ in range(options.agents + 1)]
            alone = run_load(server.port, [script(keys.pop())], 2)
            loaded = run_load(server.port, [script(key) for key in keys], options.seconds)
        after = bare_rate("POST", options.seconds / 2)
        bare, before = (before + after) / 2, after
        print(
            f"{SETUPS[setup]:27} {loaded.rate / bare:.2f} of bare ({loaded.rate:,.0f} and {bare:,.0f} a second); "
            f"median {loaded.latency_ms():.0f} ms, 99th percentile {loaded.latency_ms(0.99):.0f} ms; "
            f"a lone agent {alone.latency_ms():.1f} ms"
        )


if __name__ == "__main__":
    main()
