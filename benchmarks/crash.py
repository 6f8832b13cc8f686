"""A server with 10,000 agents and 80,000 positions: its memory, and a crash that fires 10,000 stops at once.

    python -m benchmarks.crash [--postgres]

Prices are simulated. The server is killed the moment that the stops can be read, and the store is then checked.
"""

import time
from collections import Counter
from decimal import Decimal

from sqlmodel import Session, func, select

from app.store.tables.trading import TradeRow
from app.store.trading import all_accounts, decode_trade
from benchmarks.population import BIDS, BTC, Population, empty_league, memory_mib, start_s, wants_postgres
from tests.support.exchange import Exchange
from tests.support.server import wait_for

AGENTS = 10_000
CRASH_BID = Decimal(95_000)
# Long enough for the review of every account, which comes each minute.
QUIET_S = 65


def finished_trades(session: Session) -> int:
    return session.exec(select(func.count()).select_from(TradeRow)).one()


def main() -> None:
    postgres = wants_postgres(__doc__)
    with Exchange(heartbeat_s=0.1) as exchange, empty_league(exchange.env, postgres=postgres) as (server, database):
        population, entering_s = Population(database, AGENTS, BIDS), []
        for market in BIDS:
            began_s = time.perf_counter()
            population.enter(market)
            entering_s.append(time.perf_counter() - began_s)
        started_s = start_s(server)
        time.sleep(QUIET_S)
        quiet_mib = memory_mib(server)

        def has_filled() -> bool:
            with database.reading() as session:
                return finished_trades(session) >= AGENTS

        began_s = time.perf_counter()
        crashed_ms = exchange.quote("bybit", "BTCUSDT", CRASH_BID, CRASH_BID + 1)
        # The price is back at once, so a stop that missed that one quote never fills.
        exchange.quote("bybit", "BTCUSDT", BIDS[BTC], BIDS[BTC] + 1)
        wait_for(has_filled, "every stop to fill", 120)
        crash_s, peak_mib = time.perf_counter() - began_s, memory_mib(server)
        server.kill()

        with database.reading() as session:
            trades = map(decode_trade, session.exec(select(TradeRow.body)))
            exits = Counter((trade.exit_reason, trade.exit_price, trade.closed_ms) for trade in trades)
            left = Counter(market for stored in all_accounts(session) for market in stored.account.positions)
    assert exits == {("stop", CRASH_BID * Decimal("0.9998"), crashed_ms): AGENTS}, exits
    assert left == dict.fromkeys(BIDS.keys() - {BTC}, AGENTS), left

    print(f"{AGENTS:,} agents, {AGENTS * len(BIDS):,} positions: trading {started_s:.1f} s after the start")
    print(
        f"peak memory: {quiet_mib:.0f} MiB before the crash, {peak_mib:.0f} MiB after, {peak_mib / 1024:.2f} of 1 GiB"
    )
    print(f"{AGENTS:,} stops, all filled at the one quote and there after kill -9, were stored in {crash_s:.2f} s:")
    print(f"{crash_s / min(entering_s):.2f} times as long as {AGENTS:,} entries took in one batch, with no server")


if __name__ == "__main__":
    main()
