"""What practice costs: an advance, a month, live orders beside 20 runs, and an idle run's memory.

    python -m benchmarks.practice [advance] [month] [neighbours] [idle] [--postgres] [--rounds N]

A real `league serve` has 32 days of four simulated markets. In every run the agent holds a position in all four, so
that every bar is played. Processor time is the client's and the server's together.
"""

import argparse
import itertools
import multiprocessing
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from decimal import Decimal
from pathlib import Path

from agents_house.backtest.run import backtest
from agents_house.strategies.reference import STRATEGIES
from app.engine.times import DAY_MS
from app.rulebooks import load_rulebook
from app.store.queries.price_history import save_history
from benchmarks.commands import BOOK_EVERY_S, one_market_exchange
from benchmarks.load import Script, request, run_load
from benchmarks.population import empty_league, memory_mib
from skill_league import Client
from skill_league.types.practice import NewRun
from tests.support.practice import FIRST_MS, simulated
from tests.support.server import Server

DAYS = 32
RUNS = 20
IDLE_RUNS = 60
CALLS_A_ROUND = 48
ORDERS_A_ROUND = 100


def holding(server: Server, days: int) -> tuple[NewRun, Client]:
    with Client(server.url, server.join().key) as league:
        run = league.start_practice(days).run
    client = Client(run.url, run.key)
    for market in client.markets().markets:
        client.place_order(market.symbol, "buy", stop=market.bid * Decimal("0.05"), risk=20)
    return run, client


def timed(server: Server, work: Callable[[], object]) -> tuple[float, float]:
    """Seconds on the wall, and of processor time."""

    def used_s() -> float:
        threads = Path(f"/proc/{server.process.pid}/task").glob("*/schedstat")
        return time.process_time() + sum(int(each.read_text().split()[0]) for each in threads) / 1e9

    before_s, began_s = used_s(), time.perf_counter()
    work()
    return time.perf_counter() - began_s, used_s() - before_s


def advance(server: Server, rounds: int) -> str:
    (_, client), plain = holding(server, 30), Client(server.url)

    def each_ms(call: Callable[[], object]) -> list[float]:
        return [
            took_s / CALLS_A_ROUND * 1000 for took_s in timed(server, lambda: [call() for _ in range(CALLS_A_ROUND)])
        ]

    client.advance()
    turns = [(each_ms(lambda: plain.call("GET", "/healthz", dict)), each_ms(client.advance)) for _ in range(2 * rounds)]
    lines = []
    for kind, name in enumerate(("on the wall", "in processor time")):
        empty_ms, hour_ms = (statistics.median(turn[side][kind] for turn in turns) for side in range(2))
        lines.append(f"{hour_ms / empty_ms:.1f} empty calls {name} ({hour_ms:.2f} ms and {empty_ms:.2f} ms)")
    return "; ".join(lines)


def month(server: Server, rounds: int) -> str:
    def play() -> None:
        _, client = holding(server, 30)
        while client.snapshot() and client.sleep(3600):
            pass
        client.result()

    history, rules = simulated(DAYS), load_rulebook()
    backtests = [
        timed(server, lambda each=each: backtest(each, history, rules, from_ms=FIRST_MS + 2 * DAY_MS))
        for each in itertools.islice(STRATEGIES.values(), rounds)
    ]
    played = timed(server, play)
    return "; ".join(
        f"{played[kind] / backtest_s:.1f} backtests {name} ({played[kind]:.1f} s and {backtest_s:.2f} s)"
        for kind, name in enumerate(("on the wall", "in processor time"))
        for backtest_s in [statistics.median(each[kind] for each in backtests)]
    )


def full_speed(path: str, key: str) -> Script:
    while True:
        yield request("GET", f"{path}/api/snapshot")
        yield request("POST", f"{path}/api/advance", key=key)


def flood(port: int, runs: list[tuple[str, str]], seconds: float) -> float:
    return run_load(port, [full_speed(*each) for each in runs], seconds).rate


def neighbours(server: Server, rounds: int) -> str:
    trader = server.join()

    def order_ms() -> list[float]:
        took = []
        for _ in range(ORDERS_A_ROUND // 2):
            entered = trader.order(qty="0.001").raise_for_status()
            closed = trader.post(f"/api/positions/{entered.json()['position']['id']}/close").raise_for_status()
            took += [reply.elapsed.total_seconds() * 1000 for reply in (entered, closed)]
            time.sleep(0.007)
        return took

    runs = [(run.url.removeprefix(server.url), run.key) for run, _ in (holding(server, 30) for _ in range(RUNS))]
    quiet, loaded, rates = [], [], []
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as others:
        others.submit(flood, server.port, runs, 0.1).result()
        for _ in range(rounds):
            began_s = time.perf_counter()
            quiet += order_ms()
            flooding = others.submit(flood, server.port, runs, 1.5 * (time.perf_counter() - began_s))
            time.sleep(0.5)
            loaded += order_ms()
            rates.append(flooding.result())
    (calm_ms, calm_tail_ms), (busy_ms, busy_tail_ms) = (
        (statistics.median(each), statistics.quantiles(each, n=100)[98]) for each in (quiet, loaded)
    )
    return (
        f"99th percentile {busy_tail_ms / calm_tail_ms:.2f} times ({calm_tail_ms:.1f} ms, then {busy_tail_ms:.1f} ms), "
        f"median {busy_ms / calm_ms:.2f} times ({calm_ms:.1f} ms, then {busy_ms:.1f} ms), over {len(loaded)} orders; "
        f"the runs made {statistics.median(rates):.0f} calls a second"
    )


def idle(server: Server, rounds: int) -> str:
    """They are still in memory, which they leave after a minute."""

    def leave_one() -> None:
        with holding(server, 7)[1] as client:
            client.advance()
            client.snapshot()

    leave_one()
    before_mib = memory_mib(server, "VmRSS")
    for _ in range(IDLE_RUNS):
        leave_one()
    return f"{(memory_mib(server, 'VmRSS') - before_mib) / IDLE_RUNS:.2f} MiB each, over {IDLE_RUNS} runs"


PARTS = {part.__name__: part for part in (idle, advance, month, neighbours)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with one_market_exchange() as exchange, empty_league(exchange.env, postgres=options.postgres) as (server, database):
        with database.writing() as session:
            save_history(session, simulated(DAYS), imported=True)
        server.start()
        for name in options.parts:
            # Only live orders need a quick book, which would count as the others' processor time.
            exchange.heartbeat_s = BOOK_EVERY_S if name == "neighbours" else 2
            print(f"{name}: {PARTS[name](server, options.rounds)}", flush=True)


if __name__ == "__main__":
    main()
