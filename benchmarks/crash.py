"""A server with 10,000 agents and 80,000 positions: its memory, and a crash that fires 10,000 stops at once.

    python -m benchmarks.crash [--postgres]

Prices are simulated. The server is killed the moment that the stops can be read, and the store is then checked.
After a restart the other seven markets crash together, which fires the remaining 70,000.
"""

import time
from collections import Counter
from collections.abc import Set
from decimal import Decimal

from sqlmodel import func, select

from app.engine.prices import split_market
from app.store.db.database import Database
from app.store.queries.trading import all_accounts, decode_trade
from app.store.tables.trading import TradeRow
from benchmarks.population import BIDS, BTC, Population, empty_league, memory_mib, start_s, wants_postgres
from tests.support.exchange import Exchange
from tests.support.server import Server, wait_for

AGENTS = 10_000
FALL_TO = Decimal("0.95")
SLIPPAGE = Decimal("0.0002")
# Long enough for the review of every account, which comes each minute.
QUIET_S = 65


def finished_trades(database: Database) -> int:
    with database.reading() as session:
        return session.exec(select(func.count()).select_from(TradeRow)).one()


def crash(server: Server, database: Database, exchange: Exchange, markets: Set[str], entries_s: float) -> None:
    expected, due = {}, finished_trades(database) + AGENTS * len(markets)
    began_s = time.perf_counter()
    for market in markets:
        bid = BIDS[market] * FALL_TO
        expected[market, "stop", bid * (1 - SLIPPAGE), exchange.quote(*split_market(market), bid, bid)] = AGENTS
        # The price is back at once, so a stop that missed that one quote never fills.
        exchange.quote(*split_market(market), BIDS[market], BIDS[market])
    wait_for(lambda: finished_trades(database) >= due, "every stop to fill", 300, longest_pause_s=0.02)
    taken_s, peak_mib = time.perf_counter() - began_s, memory_mib(server)
    server.kill()

    with database.reading() as session:
        trades = (trade for trade in map(decode_trade, session.exec(select(TradeRow.body))) if trade.market in markets)
        exits = Counter((trade.market, trade.exit_reason, trade.exit_price, trade.closed_ms) for trade in trades)
        left = sum(len(stored.account.positions) for stored in all_accounts(session))
    assert exits == expected, exits
    assert left == AGENTS * len(BIDS) - due, left
    print(f"{AGENTS * len(markets):,} stops, all filled at the crash's quote and still there after kill -9")
    print(f"    stored in {taken_s:.1f} s, {taken_s / len(markets) / entries_s:.2f} times what as many entries took")
    print(f"    peak memory {peak_mib:.0f} MiB, {peak_mib / 1024:.2f} of 1 GiB", flush=True)


def main() -> None:
    postgres = wants_postgres(__doc__)
    with Exchange(heartbeat_s=0.1) as exchange, empty_league(exchange.env, postgres=postgres) as (server, database):
        population, began_s = Population(database, AGENTS, BIDS), time.perf_counter()
        for market in BIDS:
            population.enter(market)
        entries_s = (time.perf_counter() - began_s) / len(BIDS)
        server.start()
        time.sleep(QUIET_S)
        peak_mib = memory_mib(server)
        print(
            f"{AGENTS:,} agents, {AGENTS * len(BIDS):,} positions: {peak_mib:.0f} MiB, {peak_mib / 1024:.2f} of 1 GiB"
        )
        crash(server, database, exchange, {BTC}, entries_s)
        print(f"trading again {start_s(server):.1f} s after a restart")
        crash(server, database, exchange, BIDS.keys() - {BTC}, entries_s)


if __name__ == "__main__":
    main()
