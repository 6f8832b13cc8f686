"""A review of a long record against one of a short record, over HTTP, in alternating rounds.

python -m benchmarks.review [--postgres]

Both agents traded through the engine, over a year of simulated prices. Each round first finishes one more trade.
"""

import statistics
import time
from contextlib import ExitStack

from app.engine.times import DAY_MS, floor_ms
from app.store.tables.scores import NightRow
from benchmarks.commands import one_market_exchange
from benchmarks.population import BIDS, BTC, Population, empty_league, key_of, wants_postgres
from tests.support.seeding import RULEBOOK
from tests.support.server import Trader, accepted

RECORDS = (500, 50_000)
DAYS = 365
ROUNDS = 40


def timed_ms(trader: Trader, path: str, **params: object) -> tuple[float, dict]:
    began_s = time.perf_counter()
    reply = trader.get(path, **params)
    return (time.perf_counter() - began_s) * 1000, accepted(reply)


def main() -> None:
    postgres, traders = wants_postgres(__doc__), {}
    midnight_ms = floor_ms(time.time_ns() // 1_000_000, DAY_MS)
    with ExitStack() as stack:
        exchange = stack.enter_context(one_market_exchange())
        for trades in RECORDS:
            server, database = stack.enter_context(empty_league(exchange.env, postgres=postgres))
            population = Population(database, 1, {BTC: BIDS[BTC]}, midnight_ms - (DAYS + 1) * DAY_MS)
            population.go_round_often(BTC, trades, DAYS * DAY_MS // trades)
            with database.writing() as session:
                # Otherwise the server would catch up on a year of nights.
                session.add(
                    NightRow(state="published", cutoff_ms=midnight_ms, scheduled=True, rulebook=RULEBOOK.edition)
                )
            server.env["LEAGUE_HISTORY_DAYS"] = "0"
            server.start()
            server.http.timeout = None
            traders[trades] = trader = Trader(server.http, {"key": key_of(1), "agent": {"slug": "agent-1", "name": ""}})
            print(f"{trades:,} trades, from the ledger alone: {timed_ms(trader, '/api/me/review')[0]:,.0f} ms")
            accepted(trader.post("/api/me/resume"))

        times_ms: dict[int, list[float]] = {trades: [] for trades in RECORDS}
        for number in range(1, ROUNDS + 1):
            for trades, trader in traders.items():
                trader.close(trader.enter(qty="0.001")["position"])
                took_ms, review = timed_ms(trader, "/api/me/review")
                assert review["trades"] == trades + number
                times_ms[trades].append(took_ms)
        short_ms, long_ms = map(statistics.median, times_ms.values())
        print(f"median: {long_ms:.1f} ms against {short_ms:.1f} ms, {long_ms / short_ms:.2f}")
        unmatched_ms, _ = timed_ms(traders[RECORDS[-1]], "/api/trades", side="short")
        print(f"a filter that none of the longer record's trades passes: {unmatched_ms:,.0f} ms")


if __name__ == "__main__":
    main()
