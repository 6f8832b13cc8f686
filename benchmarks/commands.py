"""Durable commands a second through HTTP, against a bare Starlette POST in the same run.

    python -m benchmarks.commands [sqlite] [postgres] [split] [mcp] [mcp-2026] [--agents N] [--rounds N]

Each agent opens and closes a position in turn, with a client_order_id and a reason, on a real `league serve`.
The loopback exchange sends a book as often as Bybit can. The bare route gets as many connections as there are agents.
"""

import argparse
import itertools
import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from prometheus_client.parser import text_string_to_metric_families

from benchmarks.load import Result, Script, against_bare, bare_rate, bare_server, request, run_load
from tests.support.exchange import Exchange
from tests.support.server import Server
from tests.support.services import PostgresServer, RedisServer
from tests.support.topology import Topology

BOOK_EVERY_S = 0.01
# Between rounds, when books would take processor time from the yardstick.
IDLE_BOOK_EVERY_S = 0.2
ROUND_S = 2
SETUPS = {
    "sqlite": "REST, SQLite",
    "postgres": "REST, PostgreSQL",
    "split": "REST, api and engine apart",
    "mcp": "MCP 2025-06-18, SQLite",
    "mcp-2026": "MCP 2026-07-28, SQLite",
}

_POSITION_ID = re.compile(rb'"position_id":"([^"]+)"')
_ENTRY = b'{"symbol":"BTC","side":"buy","qty":"0.001","stop":"98000","why":"Trend is up.","client_order_id":"in-%d"}'
_TOOL_CALL = b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{%s"name":"%s","arguments":%s}}'
_MCP_HEADERS = "Accept: application/json, text/event-stream\r\nMCP-Protocol-Version: %s\r\n"
# From 2026-07-28 there is no handshake, and each request says who is calling.
_META = (
    b'"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{},'
    b'"io.modelcontextprotocol/clientInfo":{"name":"benchmark","version":"1"}},'
)
_IDS = itertools.count()


def round_trips(key: str) -> Script:
    while True:
        reply = yield request("POST", "/api/orders", _ENTRY % next(_IDS), key)
        path = f"/api/positions/{_POSITION_ID.search(reply)[1].decode()}/close"
        yield request("POST", path, b'{"client_order_id":"out-%d"}' % next(_IDS), key)


def round_trips_over_mcp(key: str, revision: str = "2025-06-18") -> Script:
    def call(tool: bytes, arguments: bytes) -> bytes:
        meta, headers = b"", _MCP_HEADERS % revision
        if revision >= "2026":
            meta, headers = _META, f"{headers}Mcp-Method: tools/call\r\nMcp-Name: {tool.decode()}\r\n"
        return request("POST", "/mcp", _TOOL_CALL % (meta, tool, arguments), key, headers)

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
def served(setup: str, exchange: Exchange) -> Iterator[tuple[Server, Server]]:
    """The process that takes the calls, and the one that runs the engine."""
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        env = exchange.env | {"LEAGUE_VENUES": "bybit"}
        if setup in ("postgres", "split"):
            env["LEAGUE_DATABASE_URL"] = stack.enter_context(PostgresServer(fsync=True)).create_database()
        if setup == "split":
            env["LEAGUE_REDIS_URL"] = stack.enter_context(RedisServer()).url()
            topology = stack.enter_context(Topology(folder, env, apis=1, engines=1, jobs=0))
            yield topology.apis[0], topology.engines[0]
        else:
            server = stack.enter_context(Server(folder, env))
            yield server, server


def waits(engine: Server) -> tuple[float, float]:
    """The seconds that commands have spent waiting for the engine's decision, and how many commands that was."""
    families = text_string_to_metric_families(engine.http.get("/metrics").text)
    values = {sample.name: sample.value for family in families for sample in family.samples}
    return values["league_order_wait_seconds_sum"], values["league_order_wait_seconds_count"]


def measure(setup: str, agents: int, rounds: int) -> None:
    over_mcp = {"mcp": round_trips_over_mcp, "mcp-2026": partial(round_trips_over_mcp, revision="2026-07-28")}
    script = over_mcp.get(setup, round_trips)
    with one_market_exchange() as exchange, served(setup, exchange) as (server, engine), bare_server() as bare_port:
        keys = [server.join().key for _ in range(agents)]
        before = waits(engine)
        alone = run_load(server.port, [script(keys[0])], ROUND_S)
        waited_s, commands = (now - then for now, then in zip(waits(engine), before, strict=True))

        def load() -> Result:
            exchange.heartbeat_s = BOOK_EVERY_S
            return run_load(server.port, [script(key) for key in keys], ROUND_S)

        def bare() -> float:
            exchange.heartbeat_s = IDLE_BOOK_EVERY_S
            return bare_rate(bare_port, "POST", ROUND_S / 2, agents)

        loaded, ratio = against_bare(load, bare, rounds)
    print(f"{SETUPS[setup]}: {ratio}")
    print(f"    under that load: median {loaded.latency_ms():.0f} ms, 99th percentile {loaded.latency_ms(0.99):.0f} ms")
    print(
        f"    one agent alone: {1000 / alone.rate:.1f} ms, of which {1000 * waited_s / commands:.1f} waiting for a book"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("setups", nargs="*", help=f"any of {', '.join(SETUPS)}; by default all")
    parser.add_argument("--agents", type=int, default=512)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    if unknown := set(options.setups) - SETUPS.keys():
        parser.error(f"there is no setup {unknown.pop()!r}")
    for setup in options.setups or SETUPS:
        measure(setup, options.agents, options.rounds)


if __name__ == "__main__":
    main()
