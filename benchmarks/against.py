"""This checkout against another one, such as the last release, in alternating rounds.

    python -m benchmarks.against commands CHECKOUT [--agents N] [--rounds N] [--postgres]
    python -m benchmarks.against nightly CHECKOUT [--agents N] [--trades N] [--rounds N]

`commands` compares the rates under the load of `benchmarks.commands`. `nightly` compares the processor time of
`league nightly`: each checkout seeds the store of `benchmarks.nightly` with its own code, and ours also gets midnight
prices. Both checkouts run on this one's packages.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from decimal import Decimal
from pathlib import Path

from app.engine.times import DAY_MS, floor_ms
from app.scoring.timing import MidnightPrice
from app.settings import Settings
from app.store.opening import open_store
from app.store.queries.midnight_prices import save_midnight_prices
from benchmarks.commands import BOOK_EVERY_S, IDLE_BOOK_EVERY_S, ROUND_S, one_market_exchange, round_trips
from benchmarks.load import run_load
from benchmarks.nightly import DAYS
from tests.support.server import ROOT, BaseServer
from tests.support.services import PostgresServer

_SEED = "import sys, pathlib, benchmarks.nightly as n; n.seed(pathlib.Path(sys.argv[1]), *map(int, sys.argv[2:]))"
_MARKETS = ("bybit:SOLUSDT", *(f"bybit:C{number}USDT" for number in range(79)))


def python_in(checkout: Path, *arguments: object, env: dict[str, str] | None = None) -> subprocess.Popen[bytes]:
    paths = {"PYTHONPATH": f"{checkout}:{checkout / 'client'}", "OPENBLAS_NUM_THREADS": "1"}
    env = os.environ | paths | (env or {})
    return subprocess.Popen([sys.executable, *map(str, arguments)], cwd=checkout, env=env, stdout=subprocess.DEVNULL)


class CheckoutServer(BaseServer):
    def __init__(self, checkout: Path, folder: str, env: dict[str, str]) -> None:
        super().__init__(folder, env)
        self._checkout, self.log = checkout, "see above"

    def start(self) -> "CheckoutServer":
        command = ("-m", "app.cli", "serve", "--port", self.port, "--data-dir", self.data_dir)
        self._process = python_in(self._checkout, *command, env=self.env)
        self.wait_trading()
        return self

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()


@contextmanager
def rounds_of_commands(checkout: Path, given: argparse.Namespace) -> Iterator[Callable[[], float]]:
    with ExitStack() as stack:
        exchange = stack.enter_context(one_market_exchange())
        env = exchange.env | {"LEAGUE_VENUES": "bybit"}
        if given.postgres:
            env["LEAGUE_DATABASE_URL"] = stack.enter_context(PostgresServer(fsync=True)).create_database()
        server = stack.enter_context(CheckoutServer(checkout, stack.enter_context(tempfile.TemporaryDirectory()), env))
        keys = [server.join().key for _ in range(given.agents or 512)]

        def rate() -> float:
            exchange.heartbeat_s = BOOK_EVERY_S
            result = run_load(server.port, [round_trips(key) for key in keys], ROUND_S)
            exchange.heartbeat_s = IDLE_BOOK_EVERY_S
            # Replies come in whole batches, so counting them in a short round would be coarse.
            return len(keys) / statistics.mean(result.latencies_s)

        exchange.heartbeat_s = IDLE_BOOK_EVERY_S
        yield rate


@contextmanager
def nights(checkout: Path, given: argparse.Namespace) -> Iterator[Callable[[], float]]:
    now_ms = time.time_ns() // 1_000_000
    with tempfile.TemporaryDirectory() as folder:
        processor_s(checkout, "-c", _SEED, folder, given.agents or 10_000, given.trades, now_ms)
        if checkout == ROOT:
            add_midnight_prices(Path(folder), now_ms)
        yield lambda: processor_s(checkout, "-m", "app.cli", "nightly", "--data-dir", folder)


def processor_s(checkout: Path, *arguments: object) -> float:
    with python_in(checkout, *arguments) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{process.args} failed in {checkout}")
    return usage.ru_utime + usage.ru_stime


def add_midnight_prices(data_dir: Path, now_ms: int) -> None:
    prices = [
        MidnightPrice(market, floor_ms(now_ms, DAY_MS) - age * DAY_MS, Decimal(200 - age + age % 7))
        for market in _MARKETS
        for age in range(DAYS + 1)
    ]
    with closing(open_store(Settings(), data_dir)) as database, database.writing() as session:
        save_midnight_prices(session, prices)


# How each is measured, its unit, and its usual number of rounds.
PARTS = {"commands": (rounds_of_commands, "commands a second", 15), "nightly": (nights, "s of processor time", 3)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--agents", type=int)
    parser.add_argument("--trades", type=int, default=200_000)
    parser.add_argument("--rounds", type=int)
    parser.add_argument("--postgres", action="store_true")
    given = parser.parse_args()
    prepare, unit, rounds = PARTS[given.part]
    with prepare(ROOT, given) as measure_ours, prepare(given.checkout.resolve(), given) as measure_theirs:
        pairs = [(measure_ours(), measure_theirs()) for _ in range(given.rounds or rounds)]
    ratios = [ours / theirs for ours, theirs in pairs]
    ours, theirs = map(statistics.median, zip(*pairs, strict=True))
    spread = f"{min(ratios):.2f} to {max(ratios):.2f} over {len(ratios)} rounds"
    print(f"{statistics.median(ratios):.2f} of the other's ({spread}; {ours:,.1f} and {theirs:,.1f} {unit})")


if __name__ == "__main__":
    main()
