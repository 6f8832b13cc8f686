"""Start-up time and order latency in two leagues that differ only in that one has ten times the history.

    python -m benchmarks.growth [--postgres]

Start-up runs from the fork of a process that has imported the server until every market trades, so the imports, which
are the same for both, do not water the ratio down. The leagues take turns, and each figure is a median.
"""

import statistics
from contextlib import ExitStack

from sqlmodel import func, select

from app.store.tables.trading import LedgerRow
from benchmarks.commands import one_market_exchange, round_trips
from benchmarks.load import run_load
from benchmarks.population import BIDS, BTC, Population, empty_league, key_of, start_s, wants_postgres
from tests.support.server import Server

AGENTS = 500
TRADES_EACH = (40, 400)
TURNS = 5
AT_ONCE = 64
SECONDS = 2


def measure(server: Server) -> dict[str, float]:
    started_ms = start_s(server) * 1000
    first, *others = (round_trips(key_of(1 + number)) for number in range(AT_ONCE + 1))
    alone, together = run_load(server.port, [first], SECONDS), run_load(server.port, others, SECONDS)
    server.stop()
    return {
        "start-up": started_ms,
        "order latency, one agent": alone.latency_ms(),
        f"order latency, {AT_ONCE} agents": together.latency_ms(),
    }


def main() -> None:
    postgres = wants_postgres(__doc__)
    with ExitStack() as stack:
        exchange, servers = stack.enter_context(one_market_exchange()), []
        for trades in TRADES_EACH:
            server, database = stack.enter_context(empty_league(exchange.env, postgres=postgres))
            population = Population(database, AGENTS, {BTC: BIDS[BTC]})
            for _ in range(trades):
                population.go_round(BTC)
            with database.reading() as session:
                entries = session.exec(select(func.count()).select_from(LedgerRow)).one()
            print(f"{AGENTS} agents, {AGENTS * trades:,} trades, {entries:,} ledger entries", flush=True)
            servers.append(server)
        turns = [[measure(server) for server in servers] for _ in range(TURNS)]
    for name in turns[0][0]:
        young, old = (statistics.median(each[name] for each in league) for league in zip(*turns, strict=True))
        print(f"{name}: {young:,.1f} ms, and {old:,.1f} ms with ten times the history: {old / young:.2f} times")


if __name__ == "__main__":
    main()
