"""The share of a core that 2,000 trailing stops add in one market whose every quote is a new high.

    python -m benchmarks.trails [RECORDING]

The quotes come as often as Bybit can send them and, with a recording as for `benchmarks.stream`, at the times at which
the top of its BTC book changed. Their prices are made up. The work includes the writer's commits to SQLite.
"""

import argparse
import asyncio
import json
import time
from collections.abc import Sequence
from decimal import Decimal
from itertools import groupby
from pathlib import Path

from app.clock import Clock
from app.concurrency import end
from app.engine.commands import PlanTerms
from app.engine.prices import Quote
from app.runtime.writer import Writer
from app.store.db.database import Database
from app.store.db.ownership import raise_epoch
from app.store.queries.trading import find_account
from benchmarks.population import BTC, IDENTITY, Population, empty_league
from benchmarks.stream import as_subscribed, recorded_frames

AGENTS = 2000
ROUNDS = 3
BID, TICK = Decimal(100_000), Decimal("0.1")
_COMMIT_EVERY_MS = 100
_FASTEST_MS = range(0, 30_000, 10)


def trail_of(agent: int) -> PlanTerms:
    return PlanTerms(trail_pct=1 + Decimal(agent) / AGENTS)


async def share_of_a_core(database: Database, times_ms: Sequence[int]) -> tuple[float, Decimal]:
    """Also returns the last bid. Each round goes on from the time and the price at which the one before ended."""
    writer = Writer(database, IDENTITY, Clock())
    await writer.start(await database.write(raise_epoch))
    engine, committing = writer.engine, asyncio.create_task(writer.run())
    market = engine.state.markets[BTC]
    market.accept(market.quote, market.seen_ms)
    await writer.flush()
    start_ms, bid = market.seen_ms + 1, market.quote.bid

    began_s = time.process_time()
    for _, batch in groupby(times_ms, key=lambda at_ms: at_ms // _COMMIT_EVERY_MS):
        for at_ms in batch:
            bid += TICK
            engine.on_quote(Quote(BTC, start_ms + at_ms, bid, bid + TICK), start_ms + at_ms)
        await writer.flush()
    taken_s = time.process_time() - began_s
    await end(committing)
    return taken_s * 1000 / times_ms[-1], bid


def recorded_times_ms(path: Path) -> list[int]:
    messages = (message for message in map(json.loads, recorded_frames(path)) if "topic" in message)
    stamps = [each["ts"] for each in as_subscribed(messages) if each["topic"] == "orderbook.1.BTCUSDT"]
    return [stamp - stamps[0] for stamp in stamps]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", type=Path, nargs="?")
    path = parser.parse_args().recording
    streams = [_FASTEST_MS] if path is None else [recorded_times_ms(path), _FASTEST_MS]
    with empty_league({}, postgres=False) as (_, fixed), empty_league({}, postgres=False) as (_, trailing):
        Population(fixed, AGENTS, {BTC: BID}).enter(BTC)
        Population(trailing, AGENTS, {BTC: BID}).enter(BTC, trail_of)
        for times_ms in streams:
            rounds = [
                [asyncio.run(share_of_a_core(each, times_ms)) for each in (fixed, trailing)] for _ in range(ROUNDS)
            ]
            (without, _), (with_trails, bid) = (min(column) for column in zip(*rounds, strict=True))
            with trailing.reading() as session:
                stored = find_account(session, AGENTS).account.positions[BTC]
            assert stored.stop >= bid * Decimal("0.98"), "the stored stops did not follow"
            rate, added = len(times_ms) * 1000 / times_ms[-1], with_trails - without
            print(f"{rate:.0f} new highs a second: {without:.1%} of a core with fixed stops; trails add {added:.1%}")


if __name__ == "__main__":
    main()
