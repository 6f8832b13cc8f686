"""The size on disk of 90 days of 80 markets, and the cost of reading them.

    python -m benchmarks.price_history [--postgres] [--recording DIR]

Prices are simulated. With a recording, its markets' days are repeated instead, until there are as many.
The size is that by which the whole database grows, so it includes indexes and partly empty pages.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from itertools import cycle
from pathlib import Path

from msgspec.structs import replace
from sqlalchemy import text

from app.engine.times import DAY_MS, floor_ms
from app.market.recording import read_recording
from app.market.series import Series
from app.market.simulated_markets import SimulatedMarkets
from app.store.db.database import Database
from app.store.queries.price_history import history_coverage, load_history, save_series
from benchmarks.population import empty_league

DAYS, MARKETS = 90, 80
MOST_BYTES = 24
START_MS = 20_000 * DAY_MS
SYMBOLS = [f"SIM{number}USDT" for number in range(MARKETS)]


def simulated_days() -> Iterator[Series]:
    timeline = SimulatedMarkets(1, START_MS, (("bybit", symbol) for symbol in SYMBOLS))
    for day_ms in range(START_MS, START_MS + DAYS * DAY_MS, DAY_MS):
        yield from timeline.between(day_ms, day_ms + DAY_MS).series.values()


def recorded_days(folder: Path) -> Iterator[Series]:
    recording = read_recording(folder)
    whole_days = range(floor_ms(recording.start_ms - 1, DAY_MS) + DAY_MS, floor_ms(recording.end_ms, DAY_MS), DAY_MS)
    for day, from_ms in zip(range(DAYS), cycle(whole_days)):
        for symbol, series in zip(SYMBOLS, cycle(recording.series.values())):
            moved = series.between(from_ms, from_ms + DAY_MS).shifted(START_MS + day * DAY_MS - from_ms)
            yield replace(moved, instrument=replace(moved.instrument, symbol=symbol))


def size_bytes(database: Database) -> int:
    pages = "SELECT page_count * page_size FROM pragma_page_count(), pragma_page_size()"
    with database.reading() as session:
        query = pages if database.is_sqlite else "SELECT pg_database_size(current_database())"
        return int(session.connection().execute(text(query)).scalar_one())


def processor_ms(work: Callable[[], object], times: int = 20) -> float:
    began_s = time.process_time()
    for _ in range(times):
        work()
    return (time.process_time() - began_s) * 1000 / times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--recording", type=Path)
    options = parser.parse_args()
    with empty_league({}, postgres=options.postgres) as (_, database):
        empty, bars = size_bytes(database), 0
        with database.writing() as session:
            for series in recorded_days(options.recording) if options.recording else simulated_days():
                save_series(session, series, "prices")
                bars += len(series)
        grown = size_bytes(database) - empty
        print(f"{bars:,} bars take {grown / 1e6:.1f} MB: {grown / bars:.1f} bytes a bar, of at most {MOST_BYTES}")
        month = [f"bybit:{symbol}" for symbol in SYMBOLS[:4]], START_MS, START_MS + 30 * DAY_MS
        with database.reading() as session:
            print(f"Loading a month of four markets: {processor_ms(lambda: load_history(session, *month)):.1f} ms")
            print(f"Listing what is covered: {processor_ms(lambda: history_coverage(session), 5):.1f} ms")
    if grown > MOST_BYTES * bars:
        raise SystemExit(1)


if __name__ == "__main__":
    main()
