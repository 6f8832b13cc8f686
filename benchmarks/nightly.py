"""A whole night: its memory, how its time grows with the trades, and what it does to orders beside it.

    python -m benchmarks.nightly [--agents N] [--trades N]

A SQLite store is seeded with simulated trades over 90 days. One agent in five is active, with an open position and a
week of changing marks, and the rest never trade. `league nightly` runs on it beside a real server that is taking
orders, and then on a store with a quarter of the trades.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from decimal import Decimal
from pathlib import Path

from app.engine.accounts import opened
from app.engine.codec import encode
from app.engine.fills import taker_fill
from app.engine.markets import SavedMarket
from app.engine.orders import Order, Position
from app.engine.prices import Instrument, Quote
from app.engine.times import DAY_MS, HOUR_MS, floor_ms
from app.scoring.trades import Trade
from app.settings import Settings
from app.store.queries.marks import Basket, finish_mark, write_equities
from app.store.tables.league import MarketRow
from app.store.tables.scores import NightRow
from benchmarks.commands import one_market_exchange, round_trips
from benchmarks.load import Result, repeating, request, run_load
from tests.support.seeding import RISK, RULEBOOK, new_store, seed_agent
from tests.support.server import ROOT, Server

DAYS = 90
ACTIVE_EVERY = 5
TRADERS = 4
BTC = Instrument("bybit", "BTCUSDT", Decimal("0.1"), Decimal("0.001"), Decimal("0.001"), Decimal(5))
MARKET = BTC.market


def position_since(at_ms: int) -> Position:
    qty, quote = Decimal("0.001"), Quote(MARKET, at_ms, Decimal(100_000), Decimal(100_000))
    order = Order("", MARKET, "buy", "market", "entry", "filled", qty, at_ms, stop=Decimal(90_000), position_id="pos")
    return opened(order, taker_fill(1, qty, quote, RULEBOOK.costs(MARKET), at_ms), RISK, RULEBOOK.edition)


def seed(data_dir: Path, agents: int, trades: int, now_ms: int) -> None:
    chance, midnight_ms = random.Random(1), floor_ms(now_ms, DAY_MS)
    start_ms, position, active = midnight_ms - DAYS * DAY_MS, position_since(now_ms - 1000), []

    def trade() -> Trade:
        closed_ms = chance.randrange(start_ms + DAY_MS, midnight_ms)
        return Trade.from_r(closed_ms - HOUR_MS, closed_ms, Decimal(chance.randint(-1000, 1000)) / 1000)

    with closing(new_store(Settings(), data_dir)) as database, database.writing() as session:
        market = SavedMarket(BTC, True, Quote(MARKET, now_ms, Decimal(100_000), Decimal(100_000)), now_ms)
        session.add(MarketRow(market=MARKET, state=encode(market).decode(), funded_ms=now_ms))
        for number in range(agents):
            if number % ACTIVE_EVERY:
                seed_agent(session, f"Idle {number}", start_ms)
            else:
                past = [trade() for _ in range(trades * ACTIVE_EVERY // agents)]
                active.append(seed_agent(session, f"Active {number}", start_ms, past, positions=[position]))
        for at_ms in range(start_ms + HOUR_MS, midnight_ms + 1, HOUR_MS):
            if at_ms > midnight_ms - 7 * DAY_MS:
                write_equities(session, at_ms, {agent: Decimal(chance.randint(1900, 2100)) for agent in active})
            finish_mark(session, at_ms, Basket(Decimal(100_000), Decimal(3000)))
        # Otherwise the run would catch up on every night.
        session.add(NightRow(state="published", cutoff_ms=midnight_ms, scheduled=True, rulebook=RULEBOOK.edition))


def run_night(data_dir: Path) -> tuple[float, float]:
    """Seconds of processor time, and peak memory in MiB."""
    command = [sys.executable, "-m", "app.cli", "nightly", "--data-dir", str(data_dir)]
    with subprocess.Popen(command, cwd=ROOT) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError("league nightly failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", type=int, default=10_000)
    parser.add_argument("--trades", type=int, default=200_000)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder, one_market_exchange() as exchange:
        now_ms = time.time_ns() // 1_000_000
        seed(Path(folder, "data"), options.agents, options.trades, now_ms)
        with Server(folder, exchange.env | {"LEAGUE_VENUES": "bybit"}) as server, ThreadPoolExecutor(1) as pool:

            def trade(seconds: float) -> Result:
                return run_load(server.port, [round_trips(server.join().key) for _ in range(TRADERS)], seconds)

            quiet, beside = trade(5), Result(0)
            night = pool.submit(run_night, server.data_dir)
            while not night.done():
                beside.latencies_s += trade(5).latencies_s
            quiet.latencies_s += trade(5).latencies_s
            board = run_load(server.port, [repeating(request("GET", "/api/leaderboard"))], 4)
        seed(Path(folder, "fewer"), options.agents, options.trades // 4, now_ms)
        fewer_s, _ = run_night(Path(folder, "fewer"))

    seconds, mebibytes = night.result()
    print(f"{options.agents:,} agents, {options.trades:,} trades: {seconds:.1f} s of processor, {mebibytes:.0f} MiB")
    print(f"four times the trades take {seconds / fewer_s:.2f} times as long")
    for name, share in (("median", 0.5), ("99th percentile", 0.99), ("worst", 1)):
        alone_ms, beside_ms = quiet.latency_ms(share), beside.latency_ms(share)
        print(f"order, {name}: {beside_ms:.1f} ms beside it, {alone_ms:.1f} ms without, {beside_ms / alone_ms:.2f}")
    print(f"leaderboard: median {board.latency_ms():.1f} ms, worst {board.latency_ms(1):.0f} ms")


if __name__ == "__main__":
    main()
