"""What one address, doing its worst within the default limits, does to the orders of an agent elsewhere.

    python -m benchmarks.neighbours [--postgres] [--rounds N] [--seconds N] [LOAD ...]

In each round a new address sends a whole minute's allowance at once, with no key. Meanwhile another opens and closes a
position, an order every 50 ms. Quiet and loaded rounds take turns, because a shared machine's speed drifts.
"""

import argparse
import asyncio
import itertools
import multiprocessing
import statistics
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor

import uvloop

from benchmarks.commands import one_market_exchange
from benchmarks.load import request
from benchmarks.old_league import BUSY, VETERANS, seed_old_league
from benchmarks.population import empty_league
from tests.support.callers import BEHIND_PROXY, Place
from tests.support.server import ROOMY, Server, accepted

TRADES = 50_000
PAUSE_S = 0.05


def cycled(paths: list[str], count: int) -> list[str]:
    return list(itertools.islice(itertools.cycle(paths), count))


LEDGER = [f"/api/agents/{BUSY}/ledger"]
PAGES = [f"/agents/{slug}" for slug in VETERANS]
CANDLES = [f"/api/candles?symbol=BTC&interval={interval}&limit=500" for interval in ("1m", "5m", "1h")]
EXPORTS = [f"/api/export/trades?agent={BUSY}", f"/api/export/equity?agent={VETERANS[0]}"]
LISTS = [
    *(f"/api/agents/{BUSY}/{kind}?limit=100" for kind in ("orders", "trades", "ledger")),
    f"/api/agents/{VETERANS[0]}/scores?limit=100",
    f"/api/agents/{BUSY}",
    "/api/leaderboard?limit=100&search=veteran",
]
OTHER_PAGES = ["/", "/?q=veteran&sort=skill", f"/agents/{BUSY}/badge.svg"]
LOADS = {
    "ledgers-100": cycled(LEDGER, 100),
    "ledgers-300": cycled(LEDGER, 300),
    "pages": cycled(PAGES, 600),
    "candles": cycled(CANDLES, 600),
    "exports": cycled(EXPORTS, 10),
    "lists": cycled(LISTS, 600),
    "all": cycled(EXPORTS, 4) + cycled(LEDGER + CANDLES[:1] + LISTS, 596) + cycled(PAGES + OTHER_PAGES * 10, 600),
}


def flood(port: int, address: str, paths: list[str], seconds: float) -> Counter[str]:
    """Returns the replies' statuses. It hangs up on downloads after `seconds`, and waits for every other reply."""

    async def fetch(path: str, until_s: float) -> str:
        reader, writer = await asyncio.open_connection("127.0.0.1", port, limit=1 << 20)
        writer.write(request("GET", path, headers=f"X-Forwarded-For: {address}\r\nConnection: close\r\n"))
        status = (await reader.readline())[9:12].decode()
        while await reader.read(1 << 20) and time.monotonic() < until_s:
            pass
        writer.close()
        return status

    async def fetch_all() -> Counter[str]:
        return Counter(await asyncio.gather(*(fetch(path, time.monotonic() + seconds) for path in paths)))

    return uvloop.run(fetch_all())


def order_latencies_ms(server: Server, seconds: float) -> Iterator[float]:
    """By a new agent, so that it stays within its own limits. Any refusal, such as a 503, is an error."""
    trader, until_s = Place(server).join(), time.monotonic() + seconds
    for number in range(100):
        if time.monotonic() > until_s:
            return
        entered = trader.order(qty="0.001", why="Trend is up.", client_order_id=f"in-{number}")
        time.sleep(PAUSE_S)
        path = f"/api/positions/{accepted(entered)['position']['id']}/close"
        closed = trader.post(path, client_order_id=f"out-{number}")
        accepted(closed)
        time.sleep(PAUSE_S)
        yield from (reply.elapsed.total_seconds() * 1000 for reply in (entered, closed))


def compare(server: Server, paths: list[str], rounds: int, seconds: float) -> str:
    quiet: list[float] = []
    loaded: list[float] = []
    statuses: Counter[str] = Counter()
    # The exchange runs in this process, where making up its bars would hold up the orders.
    for path in CANDLES:
        Place(server).request("GET", path).raise_for_status()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as greedy:
        greedy.submit(flood, server.port, "", [], 0).result()
        for _ in range(rounds):
            quiet += order_latencies_ms(server, seconds / 3)
            flooding = greedy.submit(flood, server.port, Place(server).address, paths, seconds)
            loaded += order_latencies_ms(server, seconds)
            statuses += flooding.result()
    calm_ms, busy_ms = statistics.median(quiet), statistics.median(loaded)
    return (
        f"{busy_ms / calm_ms:.2f} times ({calm_ms:.1f} ms, then {busy_ms:.1f} ms; slowest {max(loaded):.0f} ms; "
        f"{len(loaded)} orders, none refused). The address got {dict(sorted(statuses.items()))}"
    )


def page_ms(server: Server) -> tuple[float, float]:
    """The median first and second view, each from an address of its own so that none is paced."""
    views = [[Place(server).request("GET", path).raise_for_status().elapsed for _ in range(2)] for path in PAGES[:40]]
    first, second = (statistics.median(each).total_seconds() * 1000 for each in zip(*views, strict=True))
    return first, second


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("loads", nargs="*", default=list(LOADS), help=", ".join(LOADS))
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=12)
    options = parser.parse_args()
    with one_market_exchange() as exchange:
        env = exchange.env | BEHIND_PROXY | dict.fromkeys(ROOMY)
        with empty_league(env, postgres=options.postgres) as (server, database):
            seed_old_league(database, TRADES)
            server.start()
            print("An agent's page: {:.1f} ms, and {:.1f} ms again".format(*page_ms(server)), flush=True)
            for name in options.loads:
                print(f"{name}: {compare(server, LOADS[name], options.rounds, options.seconds)}", flush=True)


if __name__ == "__main__":
    main()
