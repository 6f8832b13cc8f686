"""The processor time of `league nightly`, against that of another checkout, in alternating rounds.

python -m benchmarks.nightly_against CHECKOUT [--agents N] [--trades N] [--rounds N]

Each checkout seeds the store of `benchmarks.nightly` with its own code. Ours also gets midnight prices.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from decimal import Decimal
from pathlib import Path

from app.engine.times import DAY_MS, floor_ms
from app.scoring.timing import MidnightPrice
from app.settings import Settings
from app.store.opening import open_store
from app.store.queries.midnight_prices import save_midnight_prices
from benchmarks.nightly import DAYS
from tests.support.server import ROOT

_SEED = "import sys, pathlib, benchmarks.nightly as n; n.seed(pathlib.Path(sys.argv[1]), *map(int, sys.argv[2:]))"
_MARKETS = ("bybit:SOLUSDT", *(f"bybit:C{number}USDT" for number in range(79)))


def processor_s(checkout: Path, *arguments: object) -> float:
    env = os.environ | {"PYTHONPATH": f"{checkout}:{checkout / 'client'}", "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, cwd=checkout, env=env, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed in {checkout}")
    return usage.ru_utime + usage.ru_stime


def add_midnight_prices(data_dir: Path, now_ms: int) -> None:
    prices = [
        MidnightPrice(market, floor_ms(now_ms, DAY_MS) - age * DAY_MS, Decimal(200 - age + age % 7))
        for market in _MARKETS
        for age in range(DAYS + 1)
    ]
    with closing(open_store(Settings(), data_dir)) as database, database.writing() as session:
        save_midnight_prices(session, prices)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--agents", type=int, default=10_000)
    parser.add_argument("--trades", type=int, default=200_000)
    parser.add_argument("--rounds", type=int, default=3)
    given, now_ms = parser.parse_args(), time.time_ns() // 1_000_000
    with tempfile.TemporaryDirectory() as folder:
        stores = {given.checkout.resolve(): Path(folder, "theirs"), ROOT: Path(folder, "ours")}
        for checkout, data_dir in stores.items():
            processor_s(checkout, "-c", _SEED, data_dir, given.agents, given.trades, now_ms)
        add_midnight_prices(stores[ROOT], now_ms)
        for _ in range(given.rounds):
            theirs_s, ours_s = (
                processor_s(checkout, "-m", "app.cli", "nightly", "--data-dir", data_dir)
                for checkout, data_dir in stores.items()
            )
            print(f"{ours_s:.1f} s against {theirs_s:.1f} s: {ours_s / theirs_s:.2f}", flush=True)


if __name__ == "__main__":
    main()
